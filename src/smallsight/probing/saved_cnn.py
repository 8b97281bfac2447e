"""The network inside a CNN that smallsight trained. Nothing else in probing knows our models."""

import os
from pathlib import Path
from typing import Any, NamedTuple

from smallsight.data.preprocessing import Preprocessing
from smallsight.errors import InputError
from smallsight.models.base import Model
from smallsight.models.loading import load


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
    """

    module: Any
    preprocessing: Preprocessing
    grey: bool
    white: float | None


def saved_cnn(network: Any) -> SavedCNN | None:
    """Open a model file, a loaded model or a fitted estimator. Any other network gives None."""
    model = getattr(network, "model_", network)
    if isinstance(model, str | os.PathLike) and Path(model).is_file():
        model = load(model)
    if not isinstance(model, Model):
        return None
    if model.kind != "cnn":
        raise InputError(f"a {model.kind} model has no layers to probe; train a --method cnn")
    cnn: Any = model
    return SavedCNN(cnn.scorer.network, cnn.preprocessing, cnn.grey, cnn.white)
