"""Networks for small images, which score a patch at every pixel as the patch paper does."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby
from typing import Any

from smallsight.errors import ImageError
from smallsight.networks.base import TrainableNetwork
from smallsight.parallel import batches
from smallsight.patches.pyramid import Level, ScorePyramid
from smallsight.pixels import Array

LARGEST_PATCH = 128
LARGEST_SIDE = 256  # of an image; the scores of a larger one would fill the memory
BATCH_PIXELS = 1 << 13  # on a CPU; more would leave the cache


class DenseNetwork(TrainableNetwork):
    batch_values = 1 << 16

    def __init__(self, sizes: Sequence[int], channels: int, classes: int, **shared: Any) -> None:
        if not set(sizes) <= set(range(1, LARGEST_PATCH + 1)):
            raise ValueError("a patch size is out of range")
        super().__init__(sizes, channels, classes, **shared)
        self.smallest_side = self.sizes[-1]

    def prepare(self, image: Array) -> Array:
        height, width = image.shape[:2]
        if min(height, width) < self.smallest_side:
            raise ImageError(
                f"the image is {width}x{height} pixels, smaller than the model's patch size of "
                f"{self.smallest_side}; enlarge it, or train with smaller sizes"
            )
        if height * width > LARGEST_SIDE**2:
            raise ImageError(
                f"the image is {width}x{height} pixels, and this model is for small images, of up "
                f"to {LARGEST_SIDE}x{LARGEST_SIDE}; shrink it to the size of the training images"
            )
        return image

    def scan(self, images: Iterable[Array], sizes: Sequence[int]) -> Iterator[ScorePyramid]:
        budget = BATCH_PIXELS * (64 if self.device.type == "cuda" else 1)
        for (height, width), alike in groupby(images, key=lambda image: image.shape[:2]):
            is_one_patch = height == width == sizes[0]
            pixels = budget * (8 if is_one_patch else 1)
            for batch in batches(alike, max(pixels // (height * width), 1)):
                for scores in zip(*self.read(batch, sizes), strict=True):
                    yield list(map(Level.regular, sizes, scores, strict=True))
