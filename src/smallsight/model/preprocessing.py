"""What is done to every image before any backbone sees it."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from smallsight.data.depth import WhiteLevels, normalize
from smallsight.data.region import Region
from smallsight.pixels import Array, to_bytes_or_unit


@dataclass(frozen=True)
class ImagePreprocessing:
    """Scales the pixel values, and cuts out the region of interest if there is one."""

    white: WhiteLevels
    region: Region | None = None

    def __call__(self, image: Array, is_file: bool = False) -> Array:
        """Shape (H, W) or (H, W, 3), as bytes or as floats where white is 1."""
        if self.region is not None:
            inside = self.region.cut(np.atleast_3d(image))
            image = np.ascontiguousarray(inside if image.ndim == 3 else inside[..., 0])
        return to_bytes_or_unit(self.white.scaled(image, is_file))

    def to_onnx(self, image: Any) -> Any:
        """From a traced image (H, W, 1 or 3) to planes (1, 3, H, W) where white is 1."""
        inside = image if self.region is None else self.region.cut(image)
        unit: Any = normalize(inside, self.white.white_of(inside))
        return image.graph.Expand(unit.transpose(2, 0, 1)[None], [1, 3, 1, 1])

    def corner(self, height: Any, width: Any) -> tuple[Any, Any]:
        """Where the preprocessed image's top left corner lies in the original, as x and y."""
        return (0, 0) if self.region is None else self.region.corner(height, width)
