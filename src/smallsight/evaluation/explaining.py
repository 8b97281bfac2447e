"""Explaining images with a model."""

from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from typing import Any

from smallsight.data.images import OnError, Source, measure
from smallsight.errors import InputError
from smallsight.models.base import Model, PyramidModel
from smallsight.models.loading import as_patch_model
from smallsight.patches.explanation import Criteria, Explanation


def explain(
    model: Any, image: Source, label: Any = None, *, q: float = 0.5, rule: str = "stable"
) -> Explanation:
    """The smallest pieces of an image from which a patch model recognizes it.

    Parameters
    ----------
    model
        A fitted ``PatchClassifier``, a loaded patch model, or the path of one.
    label
        The class to explain; by default the predicted one.
    q
        The confidence above which a patch counts as recognizable, for cMIRCs.
    rule
        The MRP's size is the smallest from which all larger sizes are right too (``"stable"``),
        or the smallest that is right (``"literal"``, the paper's).

    Returns
    -------
    An explanation with ``mrp``, ``unrecognizable``, ``cmircs`` and ``confidence_by_size``.
    """
    scorer, criteria = as_patch_model(model), Criteria(q, rule)
    index = class_index(scorer, label)
    return next(scorer.explanations([measure(image, scorer.read)], criteria, [index]))


def explain_all(
    model: PyramidModel,
    images: Sequence[Source],
    labels: Iterable[int | None],
    criteria: Criteria,
    on_error: OnError | None = None,
) -> Iterator[tuple[int, Explanation]]:
    """Yield ``(index, explanation)`` in order. ``labels`` go with the usable images."""
    return model.stream(
        partial(model.explanations, criteria=criteria, labels=labels), images, on_error
    )


def class_index(model: Model, label: Any) -> int | None:
    names = [str(name) for name in model.classes_]
    if label is not None and str(label) not in names:
        raise InputError(f"the model has no class {label!r}; it has {', '.join(map(repr, names))}")
    return None if label is None else names.index(str(label))
