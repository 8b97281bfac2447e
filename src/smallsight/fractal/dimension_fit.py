"""A fractal dimension, with the counts and the fit that it rests on."""

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from smallsight.fractal.result import Measurement
from smallsight.fractal.scaling import ScalingLaw, fit_log_log
from smallsight.fractal.specimen import Specimen
from smallsight.pixels import Array

if TYPE_CHECKING:
    from matplotlib.figure import Figure

METHOD_NAMES = {
    "boxes": "box counting",
    "grid": "box counting on a fixed grid",
    "variogram": "the variogram",
    "dbc": "differential box counting",
}


@dataclass(frozen=True, eq=False, repr=False)
class DimensionFit(Measurement):
    """What :func:`smallsight.measure_dimension` returns.

    Attributes
    ----------
    dimension
        The estimate, from the slope of log ``corrected`` against log ``sizes`` where ``fitted``.
    interval
        The slope's 95% interval, which for ``"boxes"`` includes that method's own error. It does
        not show how much the dimension varies between samples. None for too few sizes.
    r_squared
        The share of the logarithms' variance that the line explains. None without a line, as for
        a flat surface.
    method
        ``"boxes"``, ``"grid"``, ``"variogram"`` or ``"dbc"``.
    shape
        Of the image or volume that was measured, after cropping to the region of interest.
    sizes
        The boxes' sides, or the variogram's lags, in pixels.
    values
        At each size, the number of boxes, or the variogram's mean squared second difference.
    corrected
        ``values`` without the method's known biases.
    fitted
        Whether each size took part in the fit.
    slope, intercept
        Of the fitted line, in natural logarithms. NaN without a line.
    """

    dimension: float
    interval: tuple[float, float] | None
    r_squared: float | None
    method: str
    shape: tuple[int, ...]
    sizes: Array
    values: Array
    corrected: Array
    fitted: Array
    slope: float
    intercept: float

    @classmethod
    def from_law(cls, law: ScalingLaw, method: str, specimen: Specimen) -> DimensionFit:
        """Judge how well a straight line fits what ``method`` found in ``specimen``."""
        interval, r_squared, slope, intercept = None, None, math.nan, math.nan
        if np.count_nonzero(law.fitted) >= 2:
            fit = fit_log_log(law.sizes, law.corrected, law.fitted, law.nuisance)
            r_squared, slope, intercept = fit.r_squared, fit.slope, fit.intercept
            margin = math.hypot(fit.margin * law.dimension_per_slope, law.allowance)
            if not math.isnan(margin):
                least, greatest = law.limits
                interval = max(law.dimension - margin, least), min(law.dimension + margin, greatest)
        return cls(
            foreground=specimen.foreground if method in ("boxes", "grid") else None,
            threshold=specimen.threshold,
            dimension=law.dimension,
            interval=interval,
            r_squared=r_squared,
            method=method,
            shape=specimen.values.shape,
            sizes=law.sizes.copy(),
            values=law.measured,
            corrected=law.corrected,
            fitted=law.fitted.copy(),
            slope=slope,
            intercept=intercept,
        )

    @property
    def scales(self) -> tuple[int, int] | None:
        """The smallest and the largest size of the fit."""
        used = self.sizes[self.fitted].tolist()
        return (used[0], used[-1]) if len(used) >= 2 else None

    @property
    def line(self) -> Array:
        """The fitted line's value at each size."""
        return np.exp(self.intercept + self.slope * np.log(self.sizes))

    def __float__(self) -> float:
        return self.dimension

    def summary(self) -> str:
        text = f"Dimension {self.dimension:.3f}"
        if self.interval is not None:
            text += f" (95% interval {self.interval[0]:.3f} to {self.interval[1]:.3f})"
        text += f" of {self.subject()}, by {METHOD_NAMES[self.method]}"
        if self.scales is not None:
            text += f" from {self.scales[0]} to {self.scales[1]} px, R² = {self.r_squared:.4f}"
        return text

    def columns(self) -> dict[str, Array]:
        quantity = "variogram" if self.method == "variogram" else "count"
        return {
            "size": self.sizes,
            quantity: self.values,
            "corrected": self.corrected,
            "fitted": self.fitted,
        }

    def as_dict(self) -> dict[str, Any]:
        """Plain values for JSON."""
        return {
            "dimension": self.dimension,
            "interval": self.interval,
            "r_squared": self.r_squared,
            "method": self.method,
            "foreground": self.foreground,
            "threshold": self.threshold,
            "shape": self.shape,
            "scales": self.scales,
            "by_size": self.table(),
        }

    def plot(self) -> Figure:
        """The log-log plot, with the fitted line."""
        from smallsight.plots.fractal import dimension_figure

        return dimension_figure(self)
