"""Scaling laws: a quantity measured at several sizes, and the line through its log-log plot."""

import math
from collections.abc import Sequence
from numbers import Integral
from typing import NamedTuple

import numpy as np

from smallsight.compiling import compiled
from smallsight.errors import ImageError, InputError
from smallsight.pixels import Array

Scales = Sequence[int] | Array
"""Two numbers are the smallest and the largest size to fit. Three or more are the sizes."""

# The 97.5% points of Student's t for 1, 2, ... degrees of freedom. SciPy is slow to import.
STUDENT_T = (12.706, 4.303, 3.182, 2.776, 2.571, 2.447, 2.365, 2.306)


class ScalingLaw(NamedTuple):
    """What a method of measuring a dimension finds. The arrays have one value for each size."""

    dimension: float
    sizes: Array
    measured: Array
    corrected: Array
    """``measured`` without the method's known biases. The line is fitted to these."""
    fitted: Array
    """Whether each size took part in the fit."""
    dimension_per_slope: float = 1.0
    """By how much the dimension changes when the slope changes by 1."""
    nuisance: Array | None = None
    """Shape (k, sizes): how the logarithms respond to each correction that was itself fitted."""
    limits: tuple[float, float] = (0.0, 3.0)
    """The least and the greatest dimension that is possible."""
    allowance: float = 0.0
    """The method's own error, which the scatter of the points does not show."""


class Line(NamedTuple):
    """A least-squares line."""

    slope: float
    intercept: float
    r_squared: float
    margin: float
    """Half the width of the slope's 95% interval; NaN where there are too few points to tell."""


def as_scales(scales: Scales | None) -> list[int] | None:
    """Check a choice of scales, and put it in order."""
    if scales is None:
        return None
    listed = list(scales) if np.ndim(scales) == 1 else []
    whole = all(isinstance(size, Integral) and int(size) >= 1 for size in listed)
    if not whole or len(listed) < 2 or len(set(listed)) < len(listed):
        raise InputError(
            "scales must be different whole numbers of pixels: the smallest and the largest, "
            f"such as (4, 64), or three or more sizes; got {scales!r}"
        )
    return sorted(map(int, listed))


def choose_sizes(usual: Sequence[int], scales: Scales, largest: int) -> tuple[Array, Array]:
    """The sizes to measure, and which of them to fit, for the user's choice of ``scales``.

    Parameters
    ----------
    usual
        The method's own sizes. A range picks among these.
    largest
        The largest size that the image allows.
    """
    chosen = as_scales(scales) or []
    if len(chosen) > 2:
        if chosen[-1] > largest:
            raise ImageError(f"a scale of {chosen[-1]} is too large; the most here is {largest}")
        return np.array(chosen), np.ones(len(chosen), bool)
    sizes = np.array(usual)
    fitted = (sizes >= chosen[0]) & (sizes <= chosen[1])
    if np.count_nonzero(fitted) < 2:
        raise ImageError(
            f"the scales from {chosen[0]} to {chosen[1]} hold fewer than two of this image's "
            f"sizes ({', '.join(map(str, usual))}); widen the range"
        )
    return sizes, fitted


def powers(base: int, smallest: int, largest: float) -> list[int]:
    """The powers of ``base`` from ``smallest`` to ``largest``.

    >>> powers(2, 2, 20)
    [2, 4, 8, 16]
    """
    sizes, size = [], 1
    while size <= largest:
        if size >= smallest:
            sizes.append(size)
        size *= base
    return sizes


def log_log_slope(sizes: Array, values: Array, fitted: Array) -> float:
    """The least-squares slope of log ``values`` against log ``sizes``, where ``fitted``."""
    *_, spread_x, covariation, _ = _log_moments(sizes, values, fitted)
    return covariation / spread_x


def fit_log_log(sizes: Array, values: Array, fitted: Array, nuisance: Array | None = None) -> Line:
    """Fit ``log values = intercept + slope * log sizes``, and judge the fit.

    Parameters
    ----------
    sizes, values, fitted
        Shape (n,). Only the points where ``fitted`` is True count; there must be two or more.
    nuisance
        Shape (k, n). Terms that were fitted to the same points and already taken out of them.
        They cost degrees of freedom, and widen the interval as far as they resemble the line.
    """
    count, mean_x, mean_y, spread_x, covariation, spread_y = _log_moments(sizes, values, fitted)
    slope = covariation / spread_x
    misfit = max(spread_y - slope * covariation, 0.0)
    r_squared = 1 - misfit / spread_y if spread_y > 1e-20 else 1.0

    freedom = count - 2
    if nuisance is not None:
        x, terms = np.log(sizes[fitted]) - mean_x, nuisance.T[fitted]
        terms -= terms.mean(axis=0)
        unexplained = x - terms @ np.linalg.lstsq(terms, x)[0]
        spread_x = float(unexplained @ unexplained)
        freedom -= len(nuisance)
    margin = math.nan
    if freedom >= 1:
        margin = student_t(freedom) * math.sqrt(misfit / freedom / spread_x)
    return Line(slope, mean_y - slope * mean_x, r_squared, margin)


@compiled
def _log_moments(
    sizes: Array, values: Array, fitted: Array
) -> tuple[int, float, float, float, float, float]:
    """The count, the means of the logarithms x and y, and their centred sums xx, xy and yy."""
    count, mean_x, mean_y, xx, xy, yy = 0, 0.0, 0.0, 0.0, 0.0, 0.0
    for index in range(len(sizes)):
        if fitted[index]:
            # Welford's update, which loses no precision on a nearly level line.
            step_x, step_y = math.log(sizes[index]) - mean_x, math.log(values[index]) - mean_y
            count += 1
            mean_x += step_x / count
            mean_y += step_y / count
            xx += step_x * step_x * (count - 1) / count
            xy += step_x * step_y * (count - 1) / count
            yy += step_y * step_y * (count - 1) / count
    return count, mean_x, mean_y, xx, xy, yy


def student_t(freedom: int) -> float:
    """The half-width of a 95% interval in standard errors, to three decimals."""
    if freedom <= len(STUDENT_T):
        return STUDENT_T[freedom - 1]
    return 1.96 + 2.372 / freedom + 2.823 / freedom**2 + 2.556 / freedom**3  # Fisher's series
