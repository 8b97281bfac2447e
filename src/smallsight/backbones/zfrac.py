"""The fractal paper's ZFrac vector, as a backbone. It is for study, and has no ONNX form."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from smallsight.backbones.base import Backbone, FeatureGrid
from smallsight.fractal.zfrac import zfrac
from smallsight.pixels import Array, require_side, resize, shrink_to_fit, to_grey, to_unit

LARGEST_SIDE = 512  # the first layer of the paper's network has 33 weights a pixel
SMALLEST_SIDE = 4


@dataclass(frozen=True)
class ZFracBackbone(Backbone):
    """One cell for each image, which is first resized to ``shape``: a height and a width."""

    shape: Sequence[int]
    smallest_side = SMALLEST_SIDE

    def __post_init__(self) -> None:
        if not SMALLEST_SIDE <= min(self.shape) <= max(self.shape) <= LARGEST_SIDE:
            raise ValueError("the input shape is out of range")

    def prepare(self, image: Array) -> Array:
        require_side(image, SMALLEST_SIDE, "ZFrac")
        plane = shrink_to_fit(to_grey(to_unit(image)), LARGEST_SIDE)
        return zfrac(resize(plane, *self.shape))

    def extract(self, prepared: Sequence[Array], every_size: bool) -> Iterator[list[FeatureGrid]]:
        yield [FeatureGrid(np.stack(prepared)[:, None])]

    def describe(self) -> str:
        return f"the paper's ZFrac+NN, at {self.shape[1]}x{self.shape[0]} pixels"
