"""Where the cells of a grid lie in an image. All but ``cores`` can be traced to ONNX."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from smallsight.pixels import Array


@dataclass(frozen=True)
class Lattice:
    """Patches of one size, in rows and columns. Cells are numbered row by row.

    Attributes
    ----------
    size
        The side of a patch, in pixels.
    rows, columns
        Shape (n, 2): each one's first pixel and the pixel after its last, cut to the image.
    """

    size: int
    rows: Array
    columns: Array

    def boxes(self, cells: Array) -> Array:
        """Left, top, right and bottom of these cells: shape (cells, 4)."""
        width = self.columns.shape[0]
        rows = np.take(self.rows, cells // width, axis=0)
        columns = np.take(self.columns, cells % width, axis=0)
        return np.stack([columns[:, 0], rows[:, 0], columns[:, 1], rows[:, 1]], axis=1)

    def cores(self) -> Array:
        """For every cell, the box of the pixels that are nearest to its centre: (cells, 4)."""
        rows, columns = _nearest_spans(self.rows), _nearest_spans(self.columns)
        return Lattice(self.size, rows, columns).boxes(np.arange(len(rows) * len(columns)))


@dataclass(frozen=True)
class Scatter:
    """Cells at any places and scales, each with some of its surroundings as its box.

    Attributes
    ----------
    centres, sides
        Shape (cells, 2): each cell's centre and its extent, as x and y in pixels.
    reach
        The side of a box, in cells.
    image_size
        Shape (2,): the image's width and height, as floats.
    """

    centres: Array
    sides: Array
    reach: Any
    image_size: Array

    def boxes(self, cells: Array) -> Array:
        """Left, top, right and bottom of these cells' boxes: shape (cells, 4)."""
        centres = np.take(self.centres, cells, axis=0)
        halves = np.take(self.sides, cells, axis=0) * self.reach / 2
        first = np.maximum(np.floor(centres - halves), 0)
        last = np.minimum(np.ceil(centres + halves), self.image_size)
        return np.concatenate([first, last], axis=1).astype(np.int64)

    def cores(self) -> Array:
        """For every cell, the box of its own pixels: shape (cells, 4)."""
        return np.hstack([self.centres - self.sides / 2, self.centres + self.sides / 2])


type Geometry = Lattice | Scatter


def spans(count: Any, size: int, stride: int, padding: int, side: Any, like: Array) -> Array:
    """The rows or columns of a ``Lattice``: shape (count, 2).

    The first patch starts ``padding`` pixels before the edge of an image that is ``side`` pixels
    long. ``like`` is any array of the image's, which says whether the result is traced.
    """
    starts = np.arange(count, like=like) * stride - padding
    return np.minimum(np.maximum(np.stack([starts, starts + size], axis=1), 0), side)


def _nearest_spans(patches: Array) -> Array:
    centres = patches.mean(axis=1)
    edges = np.concatenate([patches[:1, 0], (centres[:-1] + centres[1:]) / 2, patches[-1:, 1]])
    return np.column_stack([edges[:-1], edges[1:]])
