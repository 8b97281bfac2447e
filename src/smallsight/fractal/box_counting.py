"""Box counting: of a set of pixels, and Sarkar and Chaudhuri's differential kind of a surface."""

import math

import cv2
import numpy as np

from smallsight.compiling import compiled
from smallsight.errors import ImageError
from smallsight.fractal.kernels import halve_extremes
from smallsight.pixels import Array

THIN = 4  # a set narrower than this many pixels has no measurable width


def set_dimension(mask: Array) -> float:
    """The mean log2 of how many occupied boxes an occupied box of twice the side holds.

    The grid starts at the set's bounding box, and each pair of sizes is compared over whole boxes
    only, so part-filled boxes at the edge bias nothing. Single pixels are left out as a size,
    because they make any drawn shape read low. A size counts for more the more boxes it has, and
    for little where only one or two fit across the set.
    """
    left, top, width, height = cv2.boundingRect(mask.view(np.uint8))
    if width == 0:
        raise ImageError("the set is empty, so it has no dimension; some pixels must be True")
    cells = _bridge_corners(mask.view(np.uint8), top, left, height, width)
    across, along = sorted((height, width))
    if across < THIN and along >= THIN * across:
        children, parents = _profile_counts(cells.max(axis=0 if height < width else 1))
        across = along
    else:
        children, parents = _plane_counts(cells)
    if not parents:
        return 0.0
    total = weight = 0.0
    for level in range(min(1, len(parents) - 1), len(parents)):
        share = parents[level] ** 0.25 * (1 - 0.9 / (across >> level + 1)) ** 1.4
        total += share * math.log2(children[level] / parents[level])
        weight += share
    return total / weight


@compiled
def _bridge_corners(mask: Array, top: int, left: int, height: int, width: int) -> Array:
    """A crop of 0s and 1s, with a pixel added where two touch only at a corner.

    A slanted line would otherwise slip between small boxes, and miss more of them than of large.
    """
    cells = np.empty((height, width), np.uint8)
    for y in range(height):
        row, out = mask[top + y, left : left + width], cells[y]
        for x in range(width):
            out[x] = row[x] != 0
    for y in range(height - 1):
        row, out = mask[top + y, left : left + width], cells[y]
        below = mask[top + y + 1, left : left + width]
        for x in range(width - 1):
            out[x] |= (row[x + 1] != 0) & (below[x] != 0) & (below[x + 1] == 0)
        after = out[1:]
        for x in range(width - 1):
            after[x] |= (row[x] != 0) & (below[x + 1] != 0) & (below[x] == 0)
    return cells


def _plane_counts(cells: Array) -> tuple[list[int], list[int]]:
    children, parents = [], []
    while min(cells.shape) >= 2:
        cells, inside, occupied = _merge(cells)
        if occupied:
            children.append(inside)
            parents.append(occupied)
    return children, parents


def _profile_counts(profile: Array) -> tuple[list[int], list[int]]:
    children, parents = [], []
    while len(profile) >= 2:
        pairs = profile[: len(profile) // 2 * 2].reshape(-1, 2)
        profile = pairs.max(axis=1)
        children.append(int(pairs.sum()))
        parents.append(int(profile.sum()))
    return children, parents


@compiled
def _merge(cells: Array) -> tuple[Array, int, int]:
    """Which whole 2x2 blocks are occupied, the occupied cells in them, and their number."""
    merged = np.empty((cells.shape[0] // 2, cells.shape[1] // 2), np.uint8)
    for y in range(merged.shape[0]):
        top, bottom, out = cells[2 * y], cells[2 * y + 1], merged[y]
        for x in range(len(out)):
            out[x] = np.uint8(
                min(top[2 * x], np.uint8(1))
                + min(top[2 * x + 1], np.uint8(1))
                + min(bottom[2 * x], np.uint8(1))
                + min(bottom[2 * x + 1], np.uint8(1))
            )
    inside = occupied = 0
    for count in merged.ravel():
        inside += count
        occupied += count != 0
    return merged, inside, occupied


def differential_dimension(surface: Array) -> float:
    """Textbook differential box counting, for box sides 2, 4, ... up to half the shorter side.

    With M that side and G the range of brightness, boxes of side s are G s / M high, and a cell
    needs every box from the one with its darkest pixel to the one with its brightest. Where whole
    cells do not fill the image, their count is scaled up to its area.
    """
    side, floor = min(surface.shape), float(surface.min())
    relief = (float(surface.max()) - floor) or 1.0
    sizes = [1 << level for level in range(1, side.bit_length() - 1)]
    low = high = surface
    counts = []
    for size in sizes:
        low, high = halve_extremes(low, high)
        counts.append(_mean_boxes(low, high, floor, side / (relief * size), side / size) / size**2)
    return float(-np.polyfit(np.log(sizes), np.log(counts), 1)[0])


@compiled
def _mean_boxes(low: Array, high: Array, floor: float, scale: float, stack: float) -> float:
    # A value on the border of two boxes goes in the upper one, whatever its rounding error.
    last, nudge = np.ceil(stack) - 1, 1e-4
    least, greatest, total = low.ravel(), high.ravel(), 0.0
    for index in range(len(least)):
        upper = min(np.floor((greatest[index] - floor) * scale + nudge), last)
        lower = min(np.floor((least[index] - floor) * scale + nudge), last)
        total += upper - lower + 1
    return total / len(least)
