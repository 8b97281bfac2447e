"""Opening a saved model of any kind."""

from importlib import import_module
from typing import Any

import numpy as np

from smallsight.errors import InputError, require_extra
from smallsight.models.base import Model
from smallsight.models.file import read_model
from smallsight.outputs import PathLike

# Each kind is imported only when a file asks for it.
KINDS = {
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
    if kind == "patch":
        require_extra("torch", "torch", f"the patch model {path}")
    module, name = KINDS[kind]
    model_type: type[Model] = getattr(import_module(module), name)
    try:
        if not all(np.isfinite(tensor).all() for tensor in tensors.values()):
            raise ValueError("a tensor is not finite")
        settings = header["settings"] | {"network": network}
        return model_type.restore(np.array(header["classes"]), settings, tensors)
    except InputError:
        raise
    except (LookupError, TypeError, ValueError, RuntimeError) as error:
        raise InputError(f"{path} is damaged: its parts do not fit together") from error
