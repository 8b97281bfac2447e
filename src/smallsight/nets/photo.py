"""Scoring the patches of photos of any size, at their own resolution, a tile at a time."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import product
from typing import ClassVar

import cv2
import numpy as np
from torch import Tensor, nn

from smallsight.nets.scorer import Scorer
from smallsight.nets.trunks import ScratchTrunk
from smallsight.patches.pyramid import Level, ScorePyramid
from smallsight.pixels import Array

TILE = 768


class PhotoScorer(Scorer):
    """A head on each level of a trunk. Its patches lie ``trunk.strides`` apart."""

    name: ClassVar[str] = "photo"

    def __init__(self, trunk: ScratchTrunk, channels: int, classes: int) -> None:
        super().__init__(trunk.sizes, channels, classes)
        self.trunk = trunk
        self.heads = nn.ModuleList(nn.Linear(width, classes) for width in trunk.widths)

    def dense(self, images: Tensor, sizes: Sequence[int]) -> list[Tensor]:
        levels = zip(self.sizes, self.heads, self.trunk(images), strict=True)
        return [head(each.permute(0, 2, 3, 1)) for size, head, each in levels if size in sizes]

    def for_training(self, images: Tensor) -> Iterator[list[Tensor]]:
        yield [scores.flatten(1, 2) for scores in self.dense(images, self.sizes)]

    def filters(self) -> list[Tensor]:
        return self.trunk.filters()

    @property
    def margin(self) -> int:
        """How far the first of the largest patches hangs over the edge."""
        stride = self.trunk.strides[-1]
        return self.sizes[-1] // 2 // stride * stride

    def scan(self, images: Iterable[Array], sizes: Sequence[int]) -> Iterator[ScorePyramid]:
        return (self.scan_one(image, sizes) for image in images)

    def scan_one(self, image: Array, sizes: Sequence[int], tile: int = TILE) -> ScorePyramid:
        """The patches whose centres lie in the image, whose edge pixels are repeated outwards.

        So what a patch sees beyond the edge comes from its own part inside. Mirroring would do
        that too, but it turns a sliver of dark background into something like a crack.
        """
        size, stride, margin = self.sizes[-1], self.trunk.strides[-1], self.margin
        counts = [
            (2 * (max(side, stride) + margin) - size) // (2 * stride) + 1
            for side in image.shape[:2]
        ]
        below, beside = (
            (count - 1) * stride + size - margin - side
            for count, side in zip(counts, image.shape, strict=False)
        )
        padded = cv2.copyMakeBorder(image, margin, below, margin, beside, cv2.BORDER_REPLICATE)
        steps = [self.trunk.strides[self.sizes.index(each)] for each in sizes]
        grids = [
            np.empty(
                (*((side - each) // step + 1 for side in padded.shape[:2]), self.classes), "f4"
            )
            for each, step in zip(sizes, steps, strict=True)
        ]
        reach = max(tile // stride, 1) * stride
        for top, left in product(*(range(0, count * stride, reach) for count in counts)):
            span = reach - stride + size
            levels = self.read([padded[top : top + span, left : left + span]], sizes)
            for grid, step, (scores,) in zip(grids, steps, levels, strict=True):
                row, column = top // step, left // step
                grid[row : row + scores.shape[0], column : column + scores.shape[1]] = scores
        return [
            self._inside(*level, image.shape) for level in zip(sizes, steps, grids, strict=True)
        ]

    def _inside(self, size: int, stride: int, scores: Array, shape: tuple[int, ...]) -> Level:
        spans, kept = [], []
        for count, side in zip(scores.shape[:2], shape, strict=False):
            starts = np.arange(count) * stride - self.margin
            inside = np.flatnonzero(
                (2 * starts + size >= 0) & (2 * starts + size <= 2 * max(side, stride))
            )
            kept.append(slice(inside[0], inside[-1] + 1))
            spans.append((starts[inside, None] + (0, size)).clip(0, side))
        return Level(size, scores[tuple(kept)], *spans)
