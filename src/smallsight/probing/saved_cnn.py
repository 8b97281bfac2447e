"""The network inside a CNN that smallsight trained. Nothing else in probing knows our models."""

import os
from pathlib import Path
from typing import Any, NamedTuple

from smallsight.data.depth import INTEGERS
from smallsight.data.preprocessing import Preprocessing
from smallsight.data.region import Region
from smallsight.errors import InputError
from smallsight.model.loading import load
from smallsight.model.model import Model


class SavedCNN(NamedTuple):
    """A trained network, and how its images were prepared in training.

    Attributes
    ----------
    module
        The torch module. It takes normalized images of shape (N, C, H, W).
    preprocessing
        Their size, interpolation, mean and std.
    grey
        Whether colour was removed first.
    white
        The white level of its 16-bit training images, if it had any.
    region
        The part of each image that it sees, if not all.
    """

    module: Any
    preprocessing: Preprocessing
    grey: bool
    white: float | None
    region: Region | None


def saved_cnn(network: Any) -> SavedCNN | None:
    """Open a model file, a loaded model or a fitted estimator. Any other network gives None."""
    model = getattr(network, "model_", network)
    if isinstance(model, str | os.PathLike) and Path(model).is_file():
        model = load(model)
    if not isinstance(model, Model):
        return None
    if model.kind != "cnn":
        raise InputError(f"a {model.kind} model has no layers to probe; train a --method cnn")
    cnn: Any = model.branches[0].backbone
    levels = model.preprocessing.white
    white = levels.given or levels.by_type.get(INTEGERS)
    return SavedCNN(cnn.network, cnn.preprocessing, cnn.grey, white, model.preprocessing.region)
