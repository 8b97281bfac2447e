"""A model's class names, from the forms that they come in, and finding a class among them."""

import difflib
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from smallsight.errors import InputError

MOST_LISTED = 12  # in a message; of more classes, only the closest are named


def as_class_list(names: Any) -> list[Any]:
    """The names in the model's order. One that comes twice gets its index.

    ``names`` is a list, a dictionary from index to name, or one from name to index.

    >>> as_class_list({"1": "crane", "0": "cat", "2": "crane"})
    ['cat', 'crane (1)', 'crane (2)']
    >>> as_class_list({"dog": 1, "cat": 0})
    ['cat', 'dog']
    """
    if isinstance(names, Mapping):
        names = _in_order(names)
    if isinstance(names, str | bytes | set | frozenset) or not isinstance(names, Iterable):
        raise InputError(
            "classes must be a list of names in the model's order, or a dictionary of indices "
            f"and names; got a {type(names).__name__}"
        )
    plain = [_plain_name(name) for name in names]
    counts = Counter(map(str, plain))
    return [name if counts[str(name)] == 1 else f"{name} ({i})" for i, name in enumerate(plain)]


def classes_called(classes: Sequence[Any], label: Any) -> list[int]:
    """The classes that go by a name: exactly or, failing that, as one of their names.

    ImageNet's "tabby, tabby cat" goes by "tabby" and by "Tabby_cat".
    """
    names = [str(name) for name in classes]
    if str(label) in names:
        return [names.index(str(label))]
    wanted = _folded(str(label))
    return [
        index
        for index, name in enumerate(names)
        if wanted in _folded(name.removesuffix(f" ({index})")).split(", ")
    ]


def class_index(classes: Sequence[Any], label: Any) -> int:
    """The index of one class, given by its name or, where no name is a number, by its index."""
    names = [str(name) for name in classes]
    found = classes_called(classes, label)
    if len(found) == 1:
        return found[0]
    if found:
        choices = " or ".join(repr(names[index]) for index in found)
        raise InputError(f"several classes are called {label!r}; name {choices}")
    is_index = str(label).isdecimal() and not any(name.isdecimal() for name in names)
    if is_index and int(label) < len(names):
        return int(label)
    if len(names) <= MOST_LISTED:
        known = f"it has {', '.join(map(repr, names))}"
    elif names == [str(index) for index in range(len(names))]:
        known = f"its classes have no names, only the numbers 0 to {len(names) - 1}"
    else:
        known = f"the closest are {difflib.get_close_matches(str(label), names, 5, 0.3)}"
    raise InputError(f"the model has no class {label!r}; {known}")


def class_indices(classes: Sequence[Any], label: Any) -> list[int]:
    """The indices, in rising order, of a label that is one class or a list of them."""
    labels = label_parts(label)
    if not labels:
        raise InputError("label is an empty list; name at least one class")
    return sorted({class_index(classes, each) for each in labels})


def label_parts(label: Any) -> list[Any]:
    """The classes that a label names."""
    label = label.tolist() if hasattr(label, "tolist") else label
    return list(label) if isinstance(label, list | tuple | set | range) else [label]


def _in_order(names: Mapping[Any, Any]) -> list[Any]:
    indices = {str(index) for index in range(len(names))}
    by_value = {str(value): key for key, value in names.items()}
    by_key = {str(key): value for key, value in names.items()}
    # ImageFolder's class_to_idx may have numerals as its names.
    has_whole_values = all(isinstance(value, int) for value in names.values())
    for by_index in (by_value, by_key) if has_whole_values else (by_key, by_value):
        if set(by_index) == indices:
            return [by_index[str(index)] for index in range(len(names))]
    raise InputError(f"a dictionary of classes must number them from 0 to {len(names) - 1}")


def _plain_name(name: Any) -> Any:
    if isinstance(name, list | tuple):  # as ["n01440764", "tench"]
        return ", ".join(map(str, name))
    return name.item() if isinstance(name, np.generic) else name


def _folded(name: str) -> str:
    return name.lower().replace("_", " ")
