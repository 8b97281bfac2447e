"""Opening a saved model of any kind."""

import os
from importlib import import_module
from typing import Any

import numpy as np

from smallsight.errors import InputError, require_extra
from smallsight.models.base import Model, PyramidModel
from smallsight.models.file import read_model
from smallsight.models.policy import Policy
from smallsight.outputs import PathLike

# Each kind is imported only when a file asks for it.
KINDS = {
    "blend": ("smallsight.models.blend", "BlendModel"),
    "cnn": ("smallsight.models.cnn", "CNNModel"),
    "fractal": ("smallsight.models.fractal", "FractalModel"),
    "patch": ("smallsight.models.patch", "PatchModel"),
    "zfrac-nn": ("smallsight.models.zfrac_net", "ZFracNetModel"),
}


def load(path: PathLike, network: Any = None) -> Model:
    """Open a model, which has ``classes_``, ``predict``, ``predict_proba`` and ``save``.

    A file holds no code, so a patch model trained with your own ``network`` needs it again.
    """
    header, tensors = read_model(path)
    kind = str(header.get("kind"))
    if kind not in KINDS:
        raise InputError(f"{path} is a model of the unknown kind {kind!r}; upgrade smallsight")
    if kind in ("patch", "blend", "cnn"):
        require_extra("torch", "torch", f"the {kind} model {path}")
    module, name = KINDS[kind]
    model_type: type[Model] = getattr(import_module(module), name)
    try:
        if not all(np.isfinite(tensor).all() for tensor in tensors.values()):
            raise ValueError("a tensor is not finite")
        settings, classes = header["settings"] | {"network": network}, np.array(header["classes"])
        if classes.ndim != 1 or not 2 <= len(classes) == len(set(classes.tolist())):
            raise ValueError("the classes are not a list of different names")
        model = model_type.restore(classes, settings, tensors)
        if header["normal"] not in (None, *range(len(model.classes_))):
            raise ValueError("there is no such normal class")
        threshold, model.white, model.training_seconds = (
            None if header[key] is None else float(header[key])
            for key in ("threshold", "white", "training_seconds")
        )
        model.policy = Policy(header["normal"], threshold)
        return model
    except InputError:
        raise
    except (LookupError, TypeError, ValueError, RuntimeError, AttributeError) as error:
        raise InputError(f"{path} is damaged: its parts do not fit together") from error


def as_model(model: Any) -> Model:
    """The model itself, from a model, a fitted estimator or a path."""
    if isinstance(model, str | os.PathLike):
        return load(model)
    if isinstance(inner := getattr(model, "model_", model), Model):
        return inner
    raise InputError(
        f"expected a trained model or its path; this {type(model).__name__} holds none"
    )


def as_patch_model(model: Any) -> PyramidModel:
    if isinstance(found := as_model(model), PyramidModel):
        return found
    raise InputError(
        f"this needs a patch model, and a {found.kind} model scores whole images only; "
        "train one with --method patch, or PatchClassifier"
    )
