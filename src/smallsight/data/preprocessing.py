"""How images are made ready for a network that scores whole images."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from PIL import Image

from smallsight.errors import InputError, require_whole
from smallsight.pixels import Array, to_planes

LARGEST_SIDE = 4096


@dataclass(frozen=True)
class Preprocessing:
    """The whole image is resized, with no crop, and becomes ``(pixel - mean) / std``.

    Pixels run from 0 to 1. What is None is not known: the size then stays, and the channels too.
    """

    size: Sequence[int] | None = None
    """Height and width."""
    channels: int | None = None
    mean: Sequence[float] = (0.0,)
    std: Sequence[float] = (1.0,)
    interpolation: str = "bilinear"

    def overruled(self, size: Any = None, mean: Any = None, std: Any = None) -> Self:
        """With what the user has given, checked."""
        given: dict[str, Any] = {}
        if size is not None:
            sides = np.ravel(size).tolist()
            for side in sides:
                require_whole("size", side, 1)
            if len(sides) not in (1, 2) or max(sides) > LARGEST_SIDE:
                raise InputError(f"size is one or two sides of up to {LARGEST_SIDE}; got {size!r}")
            given["size"] = [sides[0], sides[-1]]
        for name, values in (("mean", mean), ("std", std)):
            if values is not None:
                given[name] = np.ravel(values).astype(float).tolist()
                if len(given[name]) not in (1, self.channels or 3):
                    raise InputError(f"{name} takes one value, or one a channel; got {values!r}")
        if not all(value > 0 for value in given.get("std", ())):
            raise InputError(f"std must be above 0; got {std!r}")
        return replace(self, **given)

    def resized(self, image: Array) -> Array:
        """Shape (H, W, channels), from 0 to 1. It takes bytes, or floats in that range."""
        planes = to_planes(image, 1 if image.ndim == 2 else self.channels or 3)
        if self.size is not None and planes.shape[:2] != tuple(self.size):
            # Pillow, since that is what timm and torchvision train their networks with.
            how, shape = Image.Resampling[self.interpolation.upper()], (self.size[1], self.size[0])
            each = (np.ascontiguousarray(plane) for plane in planes.transpose(2, 0, 1))
            planes = np.dstack([np.asarray(Image.fromarray(p).resize(shape, how)) for p in each])
            planes = planes.clip(0, 1, out=planes)
        return np.broadcast_to(planes, (*planes.shape[:2], self.channels or planes.shape[2]))

    def __call__(self, image: Array) -> Array:
        return (self.resized(image) - np.array(self.mean, "f4")) / np.array(self.std, "f4")
