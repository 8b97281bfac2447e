"""cMIRCs: recognizable patches none of whose sub-patches is (patch paper, section VI-B1).

A patch's sub-patches are those of the next smaller size that lie within it: nine, where sizes are
two pixels apart. A recognizable patch of the smallest size has none, and so is a cMIRC.
"""

from collections.abc import Iterable
from dataclasses import dataclass, field
from itertools import product

import numpy as np

from smallsight.patches.pyramid import Box, Level
from smallsight.pixels import Array


@dataclass(frozen=True)
class _Parts:
    """The level below another, and which of its rows and columns lie in each of the other's."""

    level: Level
    confidence: Array
    rows: Array
    columns: Array

    def best(self, values: Array) -> Array:
        """For each patch of the upper level, the greatest of its sub-patches' values."""
        return values[self.rows].max(axis=1)[:, self.columns].max(axis=2)


@dataclass(frozen=True)
class Cmirc(Box):
    size: int
    cell: tuple[int, int]
    """Its row and column among the patches of its size."""
    drop: float | None
    """Its confidence less that of its best sub-patch; None at the smallest size."""
    _parts: _Parts | None = field(repr=False, compare=False)

    @property
    def sub_patches(self) -> list[Box]:
        if (parts := self._parts) is None:
            return []
        cells = product(np.unique(parts.rows[self.cell[0]]), np.unique(parts.columns[self.cell[1]]))
        return [Box(*parts.level.place(*cell), float(parts.confidence[cell])) for cell in cells]


def find_cmircs(levels: Iterable[tuple[Level, Array, Array]]) -> list[Cmirc]:
    """From each level with its patches' confidences, and which of them are recognizable.

    They come smallest first, and the most confident first within a size. A confidence is NaN where
    the patch was not scored, and no patch around that one can then be called minimal.
    """
    found: list[Cmirc] = []
    below: tuple[Level, Array, Array] | None = None
    for level, confidence, recognized in levels:
        minimal = recognized
        parts = drops = None
        if below is not None and recognized.any():
            parts = _Parts(below[0], below[1], *sub_patches(level, below[0]))
            minimal = recognized & ~parts.best(below[2] | np.isnan(below[1]))
            drops = confidence - parts.best(parts.confidence)
        order = np.argsort(-confidence[minimal], kind="stable")
        for row, column in np.argwhere(minimal)[order].tolist():
            drop = None if drops is None else float(drops[row, column])
            box = (*level.place(row, column), float(confidence[row, column]))
            found.append(Cmirc(*box, level.size, (row, column), drop, parts))
        below = level, confidence, recognized
    return found


def without_shifts(cmircs: list[Cmirc]) -> list[Cmirc]:
    """Leaves out each that is one step from a more confident one of its size that is kept."""
    kept, taken = [], set[tuple[int, int, int]]()
    for each in cmircs:
        row, column = each.cell
        if (each.size, row, column) not in taken:
            kept.append(each)
            taken.update(
                product([each.size], range(row - 1, row + 2), range(column - 1, column + 2))
            )
    return kept


def without_overlaps(cmircs: list[Cmirc], most: int) -> list[Cmirc]:
    """The first few, without each that covers more than half of an earlier one that is kept."""
    kept: list[Cmirc] = []
    for each in cmircs:
        if all(2 * each.overlap(other) <= other.width * other.height for other in kept):
            kept.append(each)
        if len(kept) == most:
            break
    return kept


def sub_patches(level: Level, below: Level) -> tuple[Array, Array]:
    """For each row of a level, the rows of the level below that lie in it; and for each column."""
    return _within(level.rows, below.rows), _within(level.columns, below.columns)


def _within(outer: Array, inner: Array) -> Array:
    """A row of indices of the inner spans in each outer span, padded by repeating the last."""
    first = np.minimum(np.searchsorted(inner[:, 0], outer[:, 0]), len(inner) - 1)
    last = np.maximum(np.searchsorted(inner[:, 1], outer[:, 1], "right") - 1, first)
    return np.minimum(first[:, None] + np.arange((last - first).max() + 1), last[:, None])
