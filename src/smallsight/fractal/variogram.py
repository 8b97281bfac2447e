"""The dimension of a surface, from how fast its increments grow with distance."""

from math import log
from statistics import linear_regression

import numpy as np

from smallsight.compiling import compiled
from smallsight.fractal.kernels import f32
from smallsight.pixels import Array

MOST_LAGS = 5


def variogram_dimension(surface: Array, step: float) -> float:
    """3 - H, where the mean squared second difference grows as ``lag ** (2 * H)``.

    Second differences ignore a tilt, such as uneven lighting. Rounding to grey levels ``step``
    apart adds ``step ** 2 / 2`` to each mean (Sheppard's correction). That is taken off, and lags
    at which it is most of the mean are passed over.
    """
    side, rounding = min(surface.shape), step * step / 2
    scale = 1 / ((float(surface.max()) - float(surface.min())) or 1.0)
    rounding *= scale * scale
    lags: list[int] = []
    powers: list[float] = []
    lag = 1
    while 2 * lag < side and len(lags) < MOST_LAGS and (len(lags) < 2 or 16 * lag <= side):
        power = _second_differences(surface, lag, scale) - rounding
        if power > rounding + 1e-13:  # the constant is float32's own rounding
            lags.append(lag)
            powers.append(power)
        lag *= 2
    if len(lags) < 2:
        # Relief at the first lag alone is as rough as can be; none there is a smooth surface.
        return 3.0 if lags == [1] else 2.0
    slope = linear_regression(list(map(log, lags)), list(map(log, powers))).slope
    return min(max(3 - slope / 2, 2.0), 3.0)


@compiled
def grey_step(surface: Array) -> float:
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
    return 0.0 if least == none else float(np.int32(least).view(np.float32))


@compiled
def _second_differences(surface: Array, lag: int, scale: float) -> float:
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
