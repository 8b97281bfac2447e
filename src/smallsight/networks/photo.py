"""Scoring the patches of photos of any size, at their own resolution, a tile at a time."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import product
from typing import TYPE_CHECKING, Any

import cv2
import numpy as np
from torch import Tensor, nn

from smallsight.backbones.base import FeatureGrid
from smallsight.networks.base import TrainableNetwork
from smallsight.networks.tracing import repeat_edges, trace
from smallsight.networks.trunks import ScratchTrunk
from smallsight.parts import Settings
from smallsight.patches.geometry import Lattice, spans
from smallsight.patches.pyramid import Level, ScorePyramid
from smallsight.pixels import Array

if TYPE_CHECKING:
    from smallsight.graph.builder import Graph

TILE = 768  # pixels; a larger tile repeats less at its edges, and leaves the cache sooner


class PhotoNetwork(TrainableNetwork):
    """A linear head on each level of a trunk that is trained from scratch.

    It scores the patches whose centres lie in the image, whose edge pixels are repeated outwards.
    So what a patch sees beyond the edge comes from its own part inside. Mirroring would do that
    too, but it turns a sliver of dark background into something like a crack.
    """

    title = "photo scorer"

    def __init__(self, sizes: Sequence[int], channels: int, classes: int, **shared: Any) -> None:
        super().__init__(sizes, channels, classes, **shared)
        self.trunk = ScratchTrunk(sizes[-1], channels)
        if self.trunk.sizes != self.sizes:
            raise ValueError("the sizes are not the trunk's")
        self.heads = nn.ModuleList(nn.Linear(width, classes) for width in self.trunk.widths)
        self.stride = self.trunk.strides[-1]
        self.padding = self.sizes[-1] // 2 // self.stride * self.stride
        """How far the first of the largest patches hangs over the edge."""

    def own_settings(self) -> Settings:
        return {"sizes": self.sizes}

    def dense(self, images: Tensor, sizes: Sequence[int]) -> list[Tensor]:
        levels = zip(self.sizes, self.heads, self.trunk(images), strict=True)
        return [head(each.permute(0, 2, 3, 1)) for size, head, each in levels if size in sizes]

    def filters(self) -> list[Tensor]:
        return self.trunk.filters()

    def scan(self, images: Iterable[Array], sizes: Sequence[int]) -> Iterator[ScorePyramid]:
        return (self.scan_one(image, sizes) for image in images)

    def scan_one(self, image: Array, sizes: Sequence[int], tile: int = TILE) -> ScorePyramid:
        height, width = image.shape[:2]
        below, beside = self._padded_end(height) - height, self._padded_end(width) - width
        border = self.padding, below, self.padding, beside
        padded = cv2.copyMakeBorder(image, *border, cv2.BORDER_REPLICATE)
        steps = [self._stride_of(size) for size in sizes]
        grids = []
        for size, step in zip(sizes, steps, strict=True):
            rows, columns = ((side - size) // step + 1 for side in padded.shape[:2])
            grids.append(np.empty((rows, columns, self.classes), np.float32))
        reach = max(tile // self.stride, 1) * self.stride
        span = reach - self.stride + self.sizes[-1]
        starts = (range(0, side - self.sizes[-1] + 1, reach) for side in padded.shape[:2])
        for top, left in product(*starts):
            levels = self.read([padded[top : top + span, left : left + span]], sizes)
            for grid, step, (scores,) in zip(grids, steps, levels, strict=True):
                row, column = top // step, left // step
                grid[row : row + scores.shape[0], column : column + scores.shape[1]] = scores
        inside = (self._inside(*level, height, width) for level in zip(sizes, grids, strict=True))
        return [Level(at.size, scores, at.rows, at.columns) for scores, at in inside]

    def to_onnx(self, graph: Graph, planes: Any) -> list[FeatureGrid]:
        height, width = planes.shape[2], planes.shape[3]
        padded = repeat_edges(planes, 2, -self.padding, self._padded_end(height))
        padded = repeat_edges(padded, 3, -self.padding, self._padded_end(width))
        levels = zip(self.sizes, trace(self, graph, padded), strict=True)
        return [FeatureGrid(*self._inside(*level, height, width)) for level in levels]

    def _stride_of(self, size: int) -> int:
        return self.trunk.strides[self.sizes.index(size)]

    def _last_cell(self, size: int, side: Any) -> Any:
        """Of the patches whose centres lie within a side. This can be traced."""
        stride = self._stride_of(size)
        return (2 * (np.maximum(side, stride) + self.padding) - size) // (2 * stride)

    def _padded_end(self, side: Any) -> Any:
        """Where the last of the largest patches ends, from the image's own first pixel."""
        largest = self.sizes[-1]
        return self._last_cell(largest, side) * self.stride + largest - self.padding

    def _inside(self, size: int, scores: Array, height: Any, width: Any) -> tuple[Array, Lattice]:
        """The patches of a padded image whose centres lie in the image itself."""
        stride = self._stride_of(size)
        first = max(-((size - 2 * self.padding) // (2 * stride)), 0)
        last_row, last_column = self._last_cell(size, height), self._last_cell(size, width)
        scores = scores[first : last_row + 1, first : last_column + 1]
        overhang = self.padding - first * stride
        rows = spans(scores.shape[0], size, stride, overhang, height, scores)
        columns = spans(scores.shape[1], size, stride, overhang, width, scores)
        return scores, Lattice(size, rows, columns)
