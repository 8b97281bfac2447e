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
    if kind in ("patch", "blend"):
        require_extra("torch", "torch", f"the patch model {path}")
    module, name = KINDS[kind]
    model_type: type[Model] = getattr(import_module(module), name)
    try:
        if not all(np.isfinite(tensor).all() for tensor in tensors.values()):
            raise ValueError("a tensor is not finite")
        settings = header["settings"] | {"network": network}
        model = model_type.restore(np.array(header["classes"]), settings, tensors)
        normal, threshold = header["normal"], header["threshold"]
        if normal not in (None, *range(len(model.classes_))):
            raise ValueError("there is no such normal class")
        model.policy = Policy(normal, None if threshold is None else float(threshold))
        model.white = None if header["white"] is None else float(header["white"])
        return model
    except InputError:
        raise
    except (LookupError, TypeError, ValueError, RuntimeError) as error:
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
        "explaining needs a patch model, and a fractal model scores whole images only; "
        "train one with --method patch, or PatchClassifier"
    )
