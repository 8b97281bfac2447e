"""smallsight's own models and their exported ONNX files, as models that score whole images."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, TypeGuard

import numpy as np

from smallsight.adapters.whole_image import WholeImageModel
from smallsight.models.base import Model
from smallsight.models.loading import load
from smallsight.outputs import PathLike
from smallsight.pixels import Array, at_depth, resize, to_bytes_or_unit

if TYPE_CHECKING:
    from smallsight.adapters.onnx_session import OnnxSession

OurModel = Model
"""The other modules name the class through this one."""

FRACTAL_COST = 1 / 16  # of a pixel, against a deep network's; it sets the default budget


def is_ours(source: object) -> TypeGuard[Model]:
    """Whether ``source`` is a trained smallsight model."""
    return isinstance(source, Model)


def load_ours(path: PathLike) -> Model:
    """The model in a file that ``train`` wrote."""
    return load(path)


def as_whole(model: Model | WholeImageModel) -> WholeImageModel:
    """Any opened model, as one that can be asked about crops."""
    if isinstance(model, WholeImageModel):
        return model
    size = getattr(getattr(model, "preprocessing", None), "size", None)
    return WholeImageModel(
        model.describe(),
        _Ours(model),
        size=size,
        classes=model.classes_.tolist(),
        read=partial(_read, model.white),
        cost=1 if size else FRACTAL_COST,
    )


def exported_as_whole(session: "OnnxSession") -> WholeImageModel:
    """A file that ``export`` wrote, as a model that can be asked about crops."""
    return WholeImageModel(session.path.name, _Exported(session), classes=session.classes)


def _read(white: float | None, image: Array) -> Array:
    return image if image.dtype == np.uint8 else to_bytes_or_unit(at_depth(image, white))


@dataclass(frozen=True)
class _Ours:
    """From crops to probabilities. Crops that are too small for the model are enlarged."""

    model: Model

    def __call__(self, crops: Sequence[Array]) -> Array:
        least = self.model.smallest_side
        enlarged = (resize(crop, *np.maximum(crop.shape[:2], least)) for crop in crops)
        return np.array(list(self.model.probabilities(map(self.model.prepare, enlarged))))


@dataclass(frozen=True)
class _Exported:
    """The graph holds its own preprocessing, and takes one image of shape (H, W, channels)."""

    session: "OnnxSession"

    def __call__(self, crops: Sequence[Array]) -> Array:
        name = next(each.name for each in self.session.outputs if "float" in each.type)
        return np.stack([self.session.run(np.atleast_3d(crop), [name])[0] for crop in crops])
