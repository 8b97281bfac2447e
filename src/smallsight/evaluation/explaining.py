"""Explaining images with a model."""

import os
from collections.abc import Iterator, Sequence
from itertools import tee
from typing import Any

from smallsight.data.images import OnError, Source, map_images, measure
from smallsight.errors import InputError
from smallsight.models.base import Model, PyramidModel
from smallsight.models.loading import load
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
    (pyramid,) = scorer.pyramids([measure(image, scorer.prepare)])
    return Explanation(pyramid, scorer.reading, criteria, index)


def explain_all(
    model: PyramidModel,
    images: Sequence[Source],
    classes: Sequence[int | None],
    criteria: Criteria,
    on_error: OnError | None = None,
) -> Iterator[tuple[int, Explanation]]:
    """Yield ``(index, explanation)`` in order, in memory that does not grow with the list."""
    places, inputs = tee(map_images(model.prepare, images, "Explaining", on_error))
    pyramids = model.pyramids(prepared for _, prepared in inputs)
    for pyramid, (index, _) in zip(pyramids, places, strict=True):
        yield index, Explanation(pyramid, model.reading, criteria, classes[index])


def as_patch_model(model: Any) -> PyramidModel:
    if isinstance(model, str | os.PathLike):
        model = load(model)
    model = getattr(model, "model_", model)
    if isinstance(model, PyramidModel):
        return model
    got = "a fractal model scores whole images only"
    if not isinstance(model, Model):
        got = f"this is a {type(model).__name__} that holds none"
    raise InputError(
        f"explaining needs a trained patch model, and {got}; "
        "train one with --method patch, or PatchClassifier"
    )


def class_index(model: Model, label: Any) -> int | None:
    names = [str(name) for name in model.classes_]
    if label is not None and str(label) not in names:
        raise InputError(f"the model has no class {label!r}; it has {', '.join(map(repr, names))}")
    return None if label is None else names.index(str(label))
