"""Scoring a trained model on labelled images."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from smallsight.data.dataset import Dataset
from smallsight.data.fingerprint import Fingerprint, fingerprint
from smallsight.data.groups import find_groups
from smallsight.data.images import OnError, map_images
from smallsight.data.layouts import read_test_data
from smallsight.errors import InputError
from smallsight.evaluation.assessment import assess, unseen_classes
from smallsight.model.loading import as_model
from smallsight.model.model import Model
from smallsight.patches.explanation import Criteria
from smallsight.pixels import Array
from smallsight.workflows.results import Evaluation
from smallsight.workflows.skipping import SkipLog


def evaluate(
    model: Any,
    data: Any,
    *,
    white: float | None = None,
    columns: Mapping[str, str] | None = None,
    q: float = 0.5,
    rule: str = "stable",
    on_error: OnError | None = None,
) -> Evaluation:
    """Score a trained model on labelled images, as ``smallsight evaluate`` does.

    A class that the model never saw counts as a defect, and is right when it is rejected.

    Parameters
    ----------
    model
        A model, a fitted estimator, the result of ``train``, or the path of a saved model.
    data
        A folder or a table, or a list of them.
    white
        The value of a white pixel, for images of another bit depth than the training images.
    columns
        A table's own headers for ``"path"``, ``"label"``, ``"group"`` or ``"mask"``.
    q, rule
        For the patch paper's statistics, as in ``explain``.
    on_error
        Is called with the ``ImageError`` of each image that is skipped. By default it is logged.

    Returns
    -------
    Evaluation
        With ``metrics``, ``table()``, ``as_dict()`` and ``write_report(path)``.
    """
    given = model
    model, skipped = as_model(model).with_white(white), SkipLog(on_error)
    criteria, labelled = Criteria(q, rule), read_for(model, data, columns)
    unseen_classes(labelled.labels, model.classes_.tolist(), model.decision.normal)
    labelled, groups, _ = group_images(labelled, skipped)
    result = Evaluation.of(assess(model, labelled, groups, skipped, criteria), skipped)
    result.method = (
        "Scored on the given images. That is fair only if the model was not trained on them."
    )
    result.name_sources(data, given)
    return result


def read_for(model: Model, data: Any, columns: Mapping[str, str] | None = None) -> Dataset:
    """Images to score a model on. Those that come without a label are of its normal class."""
    if isinstance(data, Dataset):
        return data
    normal = model.decision.normal
    return read_test_data(data, columns, None if normal is None else str(model.classes_[normal]))


def group_images(
    data: Dataset, on_error: OnError | None
) -> tuple[Dataset, Array, list[Fingerprint]]:
    """The images that can be read, the object that each shows, and their fingerprints."""
    found = dict(map_images(fingerprint, data.paths, "Reading images", on_error))
    if not found:
        raise InputError("there is no usable image")
    data, prints = data.take(found), list(found.values())
    labels = np.unique(data.labels, return_inverse=True)[1]
    return data, find_groups(prints, labels, data.groups, data.paths), prints
