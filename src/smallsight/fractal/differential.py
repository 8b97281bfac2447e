"""Sarkar and Chaudhuri's differential box counting, for the dimension of a surface."""

import numpy as np

from smallsight.compiling import compiled
from smallsight.errors import ImageError
from smallsight.fractal.blocks import block_reduce, whole_boxes
from smallsight.fractal.kernels import halve_extremes
from smallsight.fractal.scaling import Scales, ScalingLaw, choose_sizes, log_log_slope, powers
from smallsight.pixels import Array


def differential_law(
    surface: Array, region: Array | None = None, scales: Scales | None = None
) -> ScalingLaw:
    """Count the boxes that cover a surface, for sides 2, 4, ... up to half the shorter side.

    With M that side and G the range of brightness, boxes of side s are G s / M high. A cell of
    s x s pixels needs every box from the one with its darkest pixel to the one with its brightest.
    Only whole cells are counted, and their count is scaled up to the whole area.

    Parameters
    ----------
    surface
        Heights of shape (H, W).
    region
        Booleans of the same shape. Only cells that lie wholly inside it are counted.
    """
    side, floor = min(surface.shape), float(surface.min())
    relief = (float(surface.max()) - floor) or 1.0
    area = surface.size if region is None else np.count_nonzero(region)
    usual = powers(2, 2, side / 2)
    sizes, fitted = choose_sizes(usual, (2, usual[-1]) if scales is None else scales, side)

    counts = np.full(len(sizes), np.nan)
    low, high, reached = surface, surface, 1
    for index, size in enumerate(sizes.tolist()):
        if size == 2 * reached:
            low, high = halve_extremes(low, high)
        else:
            cells = whole_boxes(surface, size)
            low, high = block_reduce(cells, size, np.minimum), block_reduce(cells, size, np.maximum)
        reached = size
        lows, highs = low.ravel(), high.ravel()
        if region is not None:
            inside = block_reduce(whole_boxes(region, size), size, np.logical_and)
            lows, highs = low[inside], high[inside]
        if len(lows):
            boxes = _mean_boxes(lows, highs, floor, side / (relief * size), side / size)
            counts[index] = boxes * area / size**2

    counted = ~np.isnan(counts)
    sizes, counts, fitted = sizes[counted], counts[counted], fitted[counted]
    if np.count_nonzero(fitted) < 2:
        raise ImageError("the region is too narrow to hold boxes of two sizes")
    return ScalingLaw(-log_log_slope(sizes, counts, fitted), sizes, counts, counts, fitted)


@compiled
def _mean_boxes(lows: Array, highs: Array, floor: float, scale: float, stack: float) -> float:
    """The mean number of boxes over a cell, where ``stack`` boxes span the range of brightness."""
    # A value on the border of two boxes goes in the upper one, whatever its rounding error.
    last, nudge = np.ceil(stack) - 1, 1e-4
    total = 0.0
    for index in range(len(lows)):
        upper = min(np.floor((highs[index] - floor) * scale + nudge), last)
        lower = min(np.floor((lows[index] - floor) * scale + nudge), last)
        total += upper - lower + 1
    return total / len(lows)
