"""From whatever names a model to one that can be asked."""

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from smallsight.adapters.ours import OurModel, exported_as_whole, is_ours, load_ours
from smallsight.adapters.whole_image import WholeImageModel
from smallsight.data.preprocessing import Preprocessing
from smallsight.errors import InputError, ShapeError, require_extra
from smallsight.pixels import Array, resize


def open_model(
    source: Any, classes: Sequence[Any] | None = None, **given: Any
) -> OurModel | WholeImageModel:
    """One of ours as it is, and any other wrapped. ``given`` is ``size``, ``mean`` and ``std``."""
    found = _open(getattr(source, "model_", source), given)
    if not isinstance(found, WholeImageModel):
        if classes is not None or any(value is not None for value in given.values()):
            raise InputError("a smallsight model has its own classes and preprocessing; give none")
    elif classes is not None:
        if isinstance(classes, str) or len(set(map(str, classes))) != len(classes):
            raise InputError("classes must be a list of different names, in the model's order")
        found.classes = list(classes)
    return found


def _open(source: Any, given: dict[str, Any]) -> OurModel | WholeImageModel:
    if isinstance(source, WholeImageModel) or is_ours(source):
        return source
    is_path = isinstance(source, str | os.PathLike)
    if is_path and Path(source).suffix.lower() == ".onnx":
        require_extra("onnxruntime", "onnx", "an ONNX model")
        from smallsight.adapters.onnx_file import OnnxFile
        from smallsight.adapters.onnx_session import OnnxSession

        session = OnnxSession(Path(source))
        if session.producer == "smallsight":
            return exported_as_whole(session)
        file = OnnxFile(session, given)
        return WholeImageModel(Path(source).name, file, file.preprocessing.size, file.classes)
    if str(source).startswith("timm:") if is_path else hasattr(source, "named_modules"):
        require_extra("torch", "torch", "a timm network")
        from smallsight.adapters.torch_module import TorchAdapter

        adapter = TorchAdapter(source, **given)
        size = adapter.preprocessing.size
        return WholeImageModel(adapter.name, adapter.scores, size, name_classes=adapter.class_names)
    if is_path:
        return load_ours(source)
    if not callable(source):
        raise InputError(
            "expected a trained model, its path, 'timm:NAME', a torch module or a function; "
            f"this {type(source).__name__} holds none"
        )
    way = Preprocessing().overruled(**given)
    return WholeImageModel(
        getattr(source, "__name__", "the function"), _Function(source, way), way.size
    )


@dataclass(frozen=True)
class _Function:
    """Gets one array (N, H, W) or (N, H, W, 3): bytes for an 8-bit image, or floats from 0 to 1."""

    function: Callable[[Array], Any]
    way: Preprocessing

    def __call__(self, crops: Sequence[Array]) -> Any:
        is_plain = (self.way.mean, self.way.std) == (Preprocessing.mean, Preprocessing.std)
        if is_plain:
            batch = np.stack([resize(crop, *(self.way.size or crop.shape[:2])) for crop in crops])
        else:
            batch = np.stack(list(map(self.way, crops)))
        try:
            return self.function(batch)
        except (ValueError, RuntimeError, IndexError, AssertionError) as error:
            raise ShapeError(
                f"the function cannot take a batch of shape {batch.shape}; if it needs images of "
                f"one size, give that size. It failed with: {error}"
            ) from error
