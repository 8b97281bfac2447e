"""The dimension of a surface, from how fast its increments grow with distance."""

import cv2
import numpy as np

from smallsight.compiling import compiled
from smallsight.errors import ImageError
from smallsight.fractal.kernels import f32
from smallsight.fractal.scaling import Scales, ScalingLaw, choose_sizes, log_log_slope, powers
from smallsight.pixels import Array

MOST_LAGS = 5  # more would reach lags that one image samples badly
LAGS_ACROSS = 16  # how many times a lag must fit across the image, beyond the first two lags
FLOAT32_NOISE = 1e-13  # what rounding alone adds to a mean square, as a share of the range squared


def variogram_law(
    surface: Array, region: Array | None = None, scales: Scales | None = None
) -> ScalingLaw:
    """Find D = 3 - H, where the mean squared second difference grows as ``lag ** (2 * H)``.

    Second differences ignore a tilt, such as uneven lighting. Rounding to grey levels a step apart
    adds ``step ** 2 / 2`` to each mean (Sheppard's correction). That is taken off, and lags at
    which it is most of the mean are left out of the fit.

    Parameters
    ----------
    surface
        Heights of shape (H, W). The means are given as shares of their range, squared.
    region
        Booleans of the same shape. A difference counts only if its three pixels are inside.
    """
    side = min(surface.shape)
    longest = (side - 1) // 2
    lags, wanted = powers(2, 1, longest), None
    if scales is not None:
        sizes, in_range = choose_sizes(lags, scales, longest)
        lags, wanted = sizes.tolist(), set(sizes[in_range].tolist())
    darkest, lightest, _, _ = cv2.minMaxLoc(surface)
    scale = 1 / ((lightest - darkest) or 1.0)
    rounding = (grey_step(surface, surface.dtype.kind == "u") * scale) ** 2 / 2

    means: list[float] = []
    usable: list[bool] = []
    for lag in lags:
        found = sum(usable)
        enough = found == MOST_LAGS or (found >= 2 and LAGS_ACROSS * lag > side)
        if wanted is None and enough:
            break
        if region is None:
            mean = _second_differences(surface, lag, scale)
        elif (mean := _second_differences_inside(surface, region, lag, scale)) < 0:
            break
        means.append(mean)
        usable.append(mean > 2 * rounding + FLOAT32_NOISE and (wanted is None or lag in wanted))
    if len(means) < 2 or (wanted is not None and len(wanted & set(lags[: len(means)])) < 2):
        raise ImageError("the region is too narrow to compare pixels at two distances")

    sizes, measured, fitted = np.array(lags[: len(means)]), np.array(means), np.array(usable)
    corrected = np.maximum(measured - rounding, 0)
    if sum(usable) >= 2:
        dimension = min(max(3 - log_log_slope(sizes, corrected, fitted) / 2, 2.0), 3.0)
    else:
        # Relief at a lag of one pixel alone is as rough as can be; none there is a smooth surface.
        dimension = 3.0 if usable[0] and lags[0] == 1 else 2.0
    return ScalingLaw(dimension, sizes, measured, corrected, fitted, 0.5, limits=(2.0, 3.0))


@compiled
def grey_step(surface: Array, whole_numbers: bool) -> float:
    """The smallest difference, other than 0, between neighbouring pixels; 0 if there is none."""
    none = np.int32(0x7FFFFFFF)
    least = none
    for y in range(surface.shape[0]):
        row = surface[y]
        for here, there in ((row[:-1], row[1:]), (row, surface[max(y - 1, 0)])):
            for x in range(len(here)):
                # Positive floats sort as their bits do, and a minimum of integers vectorizes.
                bits = f32(abs(f32(here[x]) - f32(there[x]))).view(np.int32)
                least = min(least, bits if bits else none)
        if whole_numbers and least == f32(1).view(np.int32):
            break  # none can be smaller
    return 0.0 if least == none else float(np.int32(least).view(np.float32))


@compiled
def _second_differences(surface: Array, lag: int, scale: float) -> float:
    """The mean squared second difference along rows and columns, after scaling by ``scale``."""
    height, width = surface.shape
    total = 0.0
    for y in range(height):
        row = surface[y]
        total += _squares(row[: -2 * lag], row[lag:-lag], row[2 * lag :], scale)
        if y + 2 * lag < height:
            total += _squares(row, surface[y + lag], surface[y + 2 * lag], scale)
    return total / (height * (width - 2 * lag) + width * (height - 2 * lag))


@compiled
def _squares(before: Array, middle: Array, after: Array, scale: float) -> float:
    total = f32(0)
    for x in range(len(middle)):
        bend = (f32(before[x]) + f32(after[x]) - f32(2) * f32(middle[x])) * f32(scale)
        total += bend * bend
    return float(total)


@compiled
def _second_differences_inside(surface: Array, region: Array, lag: int, scale: float) -> float:
    """The same over a region; -1 if no three pixels that far apart lie inside it."""
    height, width = surface.shape
    total, count = 0.0, 0
    for down, right in ((0, lag), (lag, 0)):
        for y in range(down, height - down):
            for x in range(right, width - right):
                if region[y - down, x - right] and region[y, x] and region[y + down, x + right]:
                    ends = f32(surface[y - down, x - right]) + f32(surface[y + down, x + right])
                    total += ((ends - 2.0 * surface[y, x]) * scale) ** 2
                    count += 1
    return total / count if count else -1.0
