"""Explaining images with any model."""

import os
from collections.abc import Mapping, Sequence
from typing import Any

from smallsight.adapters.opening import open_model
from smallsight.data.images import measure
from smallsight.errors import InputError
from smallsight.explaining.exhibits import exhibit
from smallsight.explaining.explained_set import ExplainedSet
from smallsight.explaining.explainer import Explainer
from smallsight.explaining.labelled import is_collection, labelled_images, list_images
from smallsight.explaining.tensors import as_source
from smallsight.outputs import PathLike
from smallsight.patches.explanation import Criteria, Explanation
from smallsight.pixels import Array

MOST_WITH_PICTURES = 200  # of a set; the pictures of an image take about 2 MB


def explain(
    model: Any,
    image: Any,
    label: Any = None,
    *,
    q: float = 0.5,
    rule: str = "stable",
    budget: int | None = None,
    ullman: bool = False,
    classes: Sequence[Any] | Mapping[Any, Any] | None = None,
    size: int | Sequence[int] | None = None,
    mean: float | Sequence[float] | None = None,
    std: float | Sequence[float] | None = None,
    transform: Any = None,
    output: str | int | None = None,
    scores: str | None = None,
    match: Mapping[str, Any] | None = None,
    columns: Mapping[str, str] | None = None,
) -> Explanation | ExplainedSet:
    """The smallest pieces of an image from which a model recognizes it.

    Parameters
    ----------
    model
        One of ours, fitted or loaded or its path; a torch module or ``torch.export`` program;
        ``"timm:NAME"``, ``"torchvision:NAME"`` or ``"hf-hub:OWNER/NAME"``; the path of an ONNX
        file; or a function from an array of images (N, H, W[, 3]) to scores (N, classes).
    image
        A file, an array (H, W[, 3]), a Pillow image or a tensor (C, H, W), not yet normalized.
        Or a folder of class folders or a table, whose images are each explained for their label.
    label
        The class to explain, or a list of classes that count as one; by default the predicted one.
    q
        The confidence above which a patch counts as recognizable.
    rule
        The MRP's size is the smallest from which all larger sizes are right too (``"stable"``),
        or the smallest that is right (``"literal"``, the paper's).
    budget
        The most crops that a model without patches is asked about; by default, by its input size.
    ullman
        Also look for Ullman's MIRCs, as ``mircs``, with a budget of their own.
    classes
        The class names, as a list or as a dictionary of indices and names.
    size, mean, std
        The size to which crops are resized, and the normalization of their pixels.
    transform
        In place of those three: a function from a Pillow image to the model's input, a Hugging
        Face image processor, or a torchvision weights object. It is applied to each crop.
    output
        The name or position of the class scores, where the model has several outputs.
    scores
        What they are: ``"logits"``, ``"probabilities"``, ``"sigmoids"`` or ``"multilabel-logits"``.
    match
        For a folder or table: the class, or list of classes, that each of its labels stands for.
    columns
        A table's own headers for ``"path"`` or ``"label"``.

    Returns
    -------
    Explanation
        With ``mrp``, ``proven``, ``cmircs``, ``confidence_by_size``, ``plot()`` and ``table()``.
    ExplainedSet
        For a folder or a table: the explanations, with their ``summary``.

    Raises
    ------
    InputError
        Where the model's preprocessing or the meaning of its output cannot be known.

    Examples
    --------
    >>> import numpy as np
    >>> def has_white(batch):  # the logit of the second class
    ...     return (batch > 200).sum(axis=(1, 2)) - 30.5
    >>> image = np.zeros((32, 32), np.uint8)
    >>> image[10:16, 20:26] = 255
    >>> found = explain(has_white, image)
    >>> found.mrp.width, found.proven
    (8, True)
    """
    criteria = Criteria(q, rule)
    if match and (label is not None or not is_collection(image)):
        raise InputError("match is for the labels of a folder or a table, and without label")
    preprocessing = {"transform": transform, "size": size, "mean": mean, "std": std}
    opened = open_model(model, classes, output=output, scores=scores, **preprocessing)
    explainer = Explainer(opened, label, criteria, budget, ullman)
    if is_collection(image):
        return _explain_set(explainer, image, match or {}, columns)

    def with_pictures(pixels: Array) -> Explanation:
        found = explainer.explain(pixels, is_file=isinstance(image, str | os.PathLike))
        found.exhibit = exhibit(pixels, found)
        return found

    for_network = opened is explainer.whole and explainer.whole.size is not None
    return measure(as_source(image, for_network), with_pictures)


def _explain_set(
    explainer: Explainer,
    source: PathLike,
    match: Mapping[str, Any],
    columns: Mapping[str, str] | None,
) -> ExplainedSet:
    if explainer.label is None:
        paths, explainer.labels = labelled_images([source], explainer, match, columns)
    else:
        paths = list_images([source], columns)
    explanations = [found for _, found in explainer.stream(paths)]
    for path, found in zip(paths[:MOST_WITH_PICTURES], explanations, strict=False):
        found.exhibit = exhibit(path, found)
    return ExplainedSet(paths, explanations, set(explainer.labels))
