"""The score pyramid: class scores for every patch of every size, and where each patch lies."""

from dataclasses import dataclass
from functools import lru_cache
from typing import Self

import numpy as np

from smallsight.pixels import Array


@dataclass(frozen=True)
class Box:
    """A patch, in pixels of the original, upright image."""

    left: int
    top: int
    width: int
    height: int
    confidence: float

    def as_dict(self) -> dict[str, float]:
        place = {"left": self.left, "top": self.top, "width": self.width, "height": self.height}
        return {**place, "confidence": round(self.confidence, 6)}

    def overlap(self, other: Box) -> int:
        """The number of pixels in both."""
        width = min(self.left + self.width, other.left + other.width) - max(self.left, other.left)
        height = min(self.top + self.height, other.top + other.height) - max(self.top, other.top)
        return max(width, 0) * max(height, 0)

    def crop(self, image: Array) -> Array:
        return image[self.top : self.top + self.height, self.left : self.left + self.width]


@dataclass(frozen=True)
class Level:
    """The patches of one size.

    ``scores`` has shape (rows, columns, classes). ``rows`` and ``columns`` have shape (n, 2), and
    hold each one's first pixel and the pixel after its last, in rising order.
    """

    size: int
    scores: Array
    rows: Array
    columns: Array

    @classmethod
    def regular(cls, size: int, scores: Array, stride: int = 1) -> Self:
        """Patches that start at the top left corner, ``stride`` pixels apart."""
        rows, columns = (_regular_spans(count, size, stride) for count in scores.shape[:2])
        return cls(size, scores, rows, columns)

    @property
    def is_dense(self) -> bool:
        """Whether there is a patch at every pixel."""
        return len(self.columns) == self.columns[-1, 1] - self.size + 1

    def place(self, row: int, column: int) -> tuple[int, int, int, int]:
        """Left, top, width and height."""
        (top, bottom), (left, right) = self.rows[row].tolist(), self.columns[column].tolist()
        return left, top, right - left, bottom - top

    def shifted(self, left: int, top: int) -> Level:
        """The same patches, in an image of which this level's is a part with that corner."""
        return Level(self.size, self.scores, self.rows + top, self.columns + left)

    def best_box(self, label: int, confidence: float) -> Box:
        """The patch with the highest score for a class."""
        row, column = divmod(int(self.scores[..., label].argmax()), self.scores.shape[1])
        return Box(*self.place(row, column), float(confidence))


@lru_cache(256)
def _regular_spans(count: int, size: int, stride: int) -> Array:
    spans = np.arange(count)[:, None] * stride + (0, size)
    spans.flags.writeable = False  # it is shared
    return spans


type ScorePyramid = list[Level]
"""The levels of one image, smallest patches first."""
