"""Generalized dimensions and the multifractal spectrum, by Chhabra and Jensen's direct method.

Each box of side s holds a share p of the image's mass. The sum of p ** q over the boxes grows as
s ** tau(q), and the generalized dimension is D(q) = tau(q) / (q - 1). A high order q stresses the
densest boxes, and a negative one the emptiest. With the weights mu = p ** q / sum(p ** q), alpha(q)
is the slope of sum(mu log p) against log s, and f(alpha) = q alpha - tau.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from smallsight.errors import ImageError, InputError
from smallsight.fractal.blocks import block_reduce, bounding_box, whole_boxes
from smallsight.fractal.result import Measurement
from smallsight.fractal.scaling import Scales, choose_sizes, fit_log_log, powers
from smallsight.fractal.specimen import Specimen, Threshold, prepare
from smallsight.pixels import Array

if TYPE_CHECKING:
    from matplotlib.figure import Figure

ORDERS = np.linspace(-5, 5, 21)
BOXES_ACROSS = 4  # of the largest size. With fewer, the boxes that are left out weigh too much
CHUNK = 1 << 16  # powers worked out at a time, so that they stay in cache


@dataclass(frozen=True, eq=False, repr=False)
class MultifractalSpectrum(Measurement):
    """What :func:`smallsight.multifractal_spectrum` returns. Arrays have a value for each order.

    Attributes
    ----------
    q
        The orders, from low to high.
    dimensions
        The generalized dimensions D(q): the box dimension at 0, the information dimension at 1
        and the correlation dimension at 2.
    margins
        Half the width of each dimension's 95% interval. NaN where only two sizes were fitted.
    r_squared
        How well each dimension's line fits.
    tau
        The mass exponents, (q - 1) D(q).
    alpha, f_alpha
        The spectrum: the points whose mass grows as size ** alpha have the dimension f_alpha.
    sizes
        The sides of the boxes that were fitted, in pixels.
    """

    q: Array
    dimensions: Array
    margins: Array
    r_squared: Array
    tau: Array
    alpha: Array
    f_alpha: Array
    sizes: Array

    @property
    def width(self) -> float:
        """The range of alpha. It is near 0 where one dimension describes the whole image."""
        return float(np.ptp(self.alpha))

    def summary(self) -> str:
        named = [
            f"D{order:.0f} = {dimension:.3f}"
            for order, dimension in zip(self.q, self.dimensions, strict=True)
            if order in (0, 1, 2)
        ]
        figures = ", ".join([*named, f"spectrum width {self.width:.3f}"])
        return f"{figures}, of {self.subject()} from {self.sizes[0]} to {self.sizes[-1]} px"

    def columns(self) -> dict[str, Array]:
        return {
            "q": self.q,
            "dimension": self.dimensions,
            "low": self.dimensions - self.margins,
            "high": self.dimensions + self.margins,
            "r_squared": self.r_squared,
            "tau": self.tau,
            "alpha": self.alpha,
            "f_alpha": self.f_alpha,
        }

    def as_dict(self) -> dict[str, Any]:
        """Plain values for JSON."""
        return {"width": self.width, "sizes": self.sizes.tolist(), "by_order": self.table()}

    def plot(self) -> Figure:
        """D(q) against q, beside f(alpha) against alpha."""
        from smallsight.plots.fractal import spectrum_figure

        return spectrum_figure(self.q, self.dimensions, self.margins, self.alpha, self.f_alpha)


def multifractal_spectrum(
    image: ArrayLike,
    q: ArrayLike | None = None,
    foreground: str = "auto",
    *,
    threshold: Threshold = "auto",
    region: ArrayLike | None = None,
    scales: Scales | None = None,
) -> MultifractalSpectrum:
    """The generalized dimensions D(q) and the spectrum f(alpha) of an image's or a volume's mass.

    Mass is the number of pixels of a set, or else the brightness, which must not be negative.

    Parameters
    ----------
    image, foreground, threshold, region
        As for :func:`smallsight.measure_dimension`. Only boxes wholly inside the region count.
    q
        The orders. By default -5 to 5, in steps of a half.
    scales
        The smallest and the largest box to fit, in pixels, or a list of three or more. By default
        the sides are 2, 4, 8, ... up to a quarter of the shortest side, or 3, 9, 27, ... where
        those divide the sides better.

    Returns
    -------
    MultifractalSpectrum
        The values at each order, with ``.table()`` and ``.plot()``.

    Examples
    --------
    >>> from functools import reduce
    >>> cascade = reduce(np.kron, [np.array([[0.4, 0.3], [0.2, 0.1]])] * 6)
    >>> multifractal_spectrum(cascade, q=[0, 1, 2]).dimensions.round(3).tolist()
    [2.0, 1.846, 1.737]
    """
    return fit_spectrum(prepare(image, foreground, threshold, region), q, scales)


def fit_spectrum(
    specimen: Specimen, q: ArrayLike | None = None, scales: Scales | None = None
) -> MultifractalSpectrum:
    """:func:`multifractal_spectrum`, for an image that is already prepared."""
    orders = _as_orders(q)
    mass, region = specimen.values, specimen.region
    if mass.min() < 0:
        raise ImageError(
            "a multifractal spectrum takes brightness as mass, so none may be negative"
        )
    if not mass.any():
        raise ImageError("the image is empty, so it has no multifractal spectrum")
    if specimen.is_set:  # so that the margin around a set does not move the grid
        bounds = bounding_box(mass)
        mass, region = mass[bounds], None if region is None else region[bounds]

    grids = list(_grids(mass, region, _box_sizes(mass.shape, scales)))
    enlarge = specimen.is_set and any(np.ptp(_masses(grid, False)) > 0 for grid in grids)
    sizes, log_sums, mean_logs = [], [], []
    for grid in grids:
        log_sum, mean_log = _moments(_masses(grid, enlarge), grid.coverage, orders)
        sizes.append(grid.size)
        log_sums.append(log_sum)
        mean_logs.append(mean_log)
    if len(sizes) < 2:
        raise ImageError("the image, its region or its set is too small for boxes of two sizes")

    alpha = np.polyfit(np.log(sizes), np.array(mean_logs), 1)[0]
    # Renyi's entropies, negated. At q = 1 their limit is Shannon's.
    is_one = np.isclose(orders, 1, rtol=0, atol=1e-6)
    entropies = np.where(is_one, mean_logs, log_sums / np.where(is_one, 1, orders - 1))
    every = np.ones(len(sizes), bool)
    lines = [fit_log_log(np.array(sizes), np.exp(entropy), every) for entropy in entropies.T]
    dimensions = np.array([line.slope for line in lines])
    tau = (orders - 1) * dimensions
    return MultifractalSpectrum(
        foreground=specimen.foreground,
        threshold=specimen.threshold,
        q=orders,
        dimensions=dimensions,
        margins=np.array([line.margin for line in lines]),
        r_squared=np.array([line.r_squared for line in lines]),
        tau=tau,
        alpha=alpha,
        f_alpha=orders * alpha - tau,
        sizes=np.array(sizes),
    )


def _as_orders(q: ArrayLike | None) -> Array:
    orders = np.atleast_1d(ORDERS if q is None else q)
    if orders.dtype.kind not in "iuf" or not orders.size or not np.isfinite(orders).all():
        raise InputError(f"q must be a list of numbers, such as [0, 1, 2]; got {q!r}")
    return np.unique(orders.astype(float))


def _box_sizes(shape: tuple[int, ...], scales: Scales | None) -> list[int]:
    """The sides to fit. An axis of one pixel, as a profile has, sets no limit."""
    sides = [side for side in shape if side > 1] or [1]
    shortest, common = min(sides), math.gcd(*sides)
    # A set that is built in thirds follows its law exactly only at powers of three.
    base = 3 if common % 27 == 0 and common % 32 != 0 else 2
    if scales is None:
        return powers(base, base, min(max(shortest / BOXES_ACROSS, base**2), shortest))
    sizes, fitted = choose_sizes(powers(base, 1, shortest), scales, shortest)
    return sizes[fitted].tolist()


class _Grid(NamedTuple):
    """The boxes of one size."""

    size: int
    masses: Array
    whole: Array
    """Which boxes lie wholly inside the region."""
    coverage: float
    """The share of the region that those cover."""


def _grids(mass: Array, region: Array | None, sizes: list[int]) -> Iterator[_Grid]:
    """The masses in whole boxes, at each size at which some have any.

    A box that is partly outside the image or the region would pass for a nearly empty one, and
    those decide the negative orders.
    """
    mass = np.squeeze(mass)
    region = None if region is None else region.reshape(mass.shape)
    area = mass.size if region is None else np.count_nonzero(region)
    sums, reached = mass, 1
    for size in sizes:
        if size % reached:
            sums, reached = mass, 1
        factor, reached = size // reached, size
        sums = block_reduce(whole_boxes(sums, factor), factor, np.add, np.float64)
        whole = np.ones(sums.shape, bool)
        if region is not None:
            whole = block_reduce(whole_boxes(region, size), size, np.logical_and)
        if sums.any(where=whole):
            yield _Grid(size, sums, whole, np.count_nonzero(whole) * size**mass.ndim / area)


def _masses(grid: _Grid, enlarge: bool) -> Array:
    """The masses of the whole boxes that have any, as a flat array.

    A box that only grazes a set holds a pixel or two at every size, and such boxes would make a
    plain curve look multifractal. With ``enlarge``, each takes the mean mass of itself and its
    neighbours, so that the set runs through its middle (Riedi's enlarged boxes).
    """
    occupied = grid.whole & (grid.masses > 0)
    if not enlarge:
        return grid.masses[occupied]
    from scipy.ndimage import uniform_filter

    around = uniform_filter(grid.masses * grid.whole, 3)[occupied]
    return around / uniform_filter(grid.whole, 3, float)[occupied]


def _moments(masses: Array, coverage: float, orders: Array) -> tuple[Array, Array]:
    """For each order, log(sum(p ** q)) and the mean of log p weighted by p ** q.

    The boxes cover only ``coverage`` of the image, and stand for the rest of it too.
    """
    total = masses.sum() / coverage
    # Sets and 8-bit images have few distinct masses, and each needs working out only once.
    distinct, repeats = np.unique(masses, return_counts=True)
    log_shares = np.log(distinct) - math.log(total)
    # Each sum is taken relative to its largest term, so that no power overflows.
    peaks = orders * np.where(orders > 0, log_shares[-1], log_shares[0])
    sums, weighted = np.zeros(len(orders)), np.zeros(len(orders))
    step = max(CHUNK // len(orders), 1)
    for start in range(0, len(distinct), step):
        logs, counts = log_shares[start : start + step], repeats[start : start + step]
        terms = np.exp(np.outer(orders, logs) - peaks[:, None])
        sums += terms @ counts.astype(float)
        weighted += terms @ (counts * logs)
    return np.log(sums / coverage) + peaks, weighted / sums
