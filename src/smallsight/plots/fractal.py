"""Charts of fractal measurements."""

from typing import Protocol

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, NullFormatter, StrMethodFormatter

from smallsight.pixels import Array
from smallsight.plots.notebook import NotebookFigure
from smallsight.plots.style import BLUE, GREY, chart_style

PANEL_INCHES = (4.6, 3.5)
ALPHA = "\N{GREEK SMALL LETTER ALPHA}"
LEAST_SPAN = 0.6  # of a spectrum's axes, so that small errors are not blown up into a curve


class Fit(Protocol):
    """The parts of a ``DimensionFit`` that are drawn."""

    @property
    def dimension(self) -> float: ...
    @property
    def r_squared(self) -> float | None: ...
    @property
    def method(self) -> str: ...
    @property
    def sizes(self) -> Array: ...
    @property
    def values(self) -> Array: ...
    @property
    def corrected(self) -> Array: ...
    @property
    def fitted(self) -> Array: ...
    @property
    def line(self) -> Array: ...


def dimension_figure(fit: Fit) -> Figure:
    """The log-log plot: what was measured at each size, and the line through the fitted points."""
    sizes, fitted = fit.sizes, fit.fitted
    is_variogram = fit.method == "variogram"
    with chart_style():
        figure = NotebookFigure(PANEL_INCHES)
        axes = figure.subplots()
        if fit.r_squared is None:
            axes.text(0.5, 0.5, "Too little relief to fit a line", ha="center")
            axes.set_axis_off()
            return figure
        fit_label = f"D = {fit.dimension:.3f}, R² = {fit.r_squared:.4f}"
        axes.plot(sizes[fitted], fit.line[fitted], c=BLUE, lw=1.2, label=fit_label)
        is_corrected = not np.allclose(fit.values, fit.corrected, rtol=0.01, atol=0)
        points_label = "Corrected, and fitted" if is_corrected else "Fitted"
        axes.plot(sizes[fitted], fit.corrected[fitted], "o", c=BLUE, ms=5, label=points_label)
        if is_corrected:
            axes.plot(sizes, fit.values, "+", c=GREY, ms=7, label="As measured")
        elif not fitted.all():
            left_out = sizes[~fitted], fit.values[~fitted]
            axes.plot(*left_out, "o", c=GREY, mfc="none", ms=5, label="Not fitted")
        _size_axis(axes, "Lag (pixels)" if is_variogram else "Box size (pixels)")
        _log_y_axis(axes)
        axes.set_ylabel("Mean squared second difference" if is_variogram else "Boxes")
        axes.legend(loc="upper left" if is_variogram else "lower left")
    return figure


def lacunarity_figure(sizes: Array, lacunarity: Array) -> Figure:
    """Lacunarity against the size of the box. The vertical axis is logarithmic for a wide range."""
    with chart_style():
        figure = NotebookFigure(PANEL_INCHES)
        axes = figure.subplots()
        axes.plot(sizes, lacunarity, "o-", c=BLUE, ms=5, lw=1.2)
        axes.axhline(1, c=GREY, lw=0.8, ls=":")
        _size_axis(axes, "Box size (pixels)")
        axes.set_ylabel("Lacunarity")
        if lacunarity.max() > 10:
            _log_y_axis(axes)
        else:
            axes.ticklabel_format(axis="y", useOffset=False)
    return figure


def spectrum_figure(
    q: Array, dimensions: Array, margins: Array, alpha: Array, f_alpha: Array
) -> Figure:
    """The generalized dimensions with their 95% intervals, beside the multifractal spectrum."""
    with chart_style():
        figure = NotebookFigure((2 * PANEL_INCHES[0], PANEL_INCHES[1]))
        left, right = figure.subplots(1, 2)
        left.fill_between(q, dimensions - margins, dimensions + margins, fc=BLUE, alpha=0.15)
        left.plot(q, dimensions, "o-", c=BLUE, ms=4, lw=1.2)
        left.set(xlabel="Order q", ylabel="Generalized dimension D(q)")
        left.set_ylim(_widened(left.get_ylim()))
        right.plot(alpha, f_alpha, "o-", c=BLUE, ms=4, lw=1.2)
        right.set(xlabel=f"Singularity strength {ALPHA}", ylabel=f"f({ALPHA})")
        right.set(xlim=_widened(right.get_xlim()), ylim=_widened(right.get_ylim()))
    return figure


def _size_axis(axes: Axes, label: str) -> None:
    axes.set_xscale("log")
    axes.xaxis.set_major_locator(LogLocator(base=2, numticks=12))
    axes.xaxis.set_major_formatter(StrMethodFormatter("{x:g}"))
    axes.tick_params(axis="x", which="minor", bottom=False, labelbottom=False)
    axes.set_xlabel(label)


def _log_y_axis(axes: Axes) -> None:
    """Plain numbers as labels, since the charts' style does not typeset powers of ten."""
    axes.set_yscale("log", nonpositive="mask")
    low, high = axes.get_ylim()
    axes.yaxis.set_major_locator(LogLocator(subs=(1, 2, 5) if high < 100 * low else (1,)))
    axes.yaxis.set_major_formatter(StrMethodFormatter("{x:,.7g}"))
    axes.yaxis.set_minor_formatter(NullFormatter())


def _widened(limits: tuple[float, float]) -> tuple[float, float]:
    lacking = max(LEAST_SPAN - (limits[1] - limits[0]), 0)
    return limits[0] - lacking / 2, limits[1] + lacking / 2
