"""The patch paper's summary figures, for the explanations of any model."""

from typing import TYPE_CHECKING, Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from smallsight.plots.notebook import NotebookFigure
from smallsight.plots.style import BLUE, GREY, RED, caption, chart_style

if TYPE_CHECKING:
    from smallsight.patches.summary import Summary

MOST_CLASSES = 6  # more lines would hide each other in so small a panel
PALE_BLUE = "#a9c7ee"


def summary_figure(summary: Summary) -> Figure:
    """Six panels: the paper's figures 7, 4, 5, 6 and 9, and the sizes of the MRPs."""
    size_label = "Patch size (pixels)" if summary.in_pixels else "Patch size (% of the image)"
    with chart_style():
        figure = NotebookFigure((11, 6.6))
        panels = figure.subplots(2, 3, gridspec_kw={"hspace": 0.08}).ravel()
        accuracy, mrps, curves, drops, places, cmircs = panels
        _draw_accuracy(accuracy, summary)
        _draw_mrps(mrps, summary)
        _draw_curves(curves, summary)
        _draw_drops(drops, places, summary)
        _draw_cmircs(cmircs, summary)
        for axes in (accuracy, mrps, curves, places, cmircs):
            axes.set(xlabel=size_label, xlim=(0, 1.06 * summary.sizes[-1]))
        for axes in (mrps, drops):
            axes.yaxis.set_major_locator(MaxNLocator(5, integer=True))
        if not summary.complete:
            remark = "Not every patch was scored: a larger budget may find smaller patches."
            figure.supxlabel(remark, fontsize=10, color=GREY)
    return figure


def _draw_accuracy(axes: Any, summary: Summary) -> None:
    for label in summary.labels[:MOST_CLASSES] if summary.labels[1:] else ():
        axes.plot(summary.sizes, 100 * summary.accuracy_by_size(label), lw=1, label=caption(label))
    overall = 100 * summary.accuracy_by_size()
    axes.plot(summary.sizes, overall, "o-", c="black", lw=2, ms=3, label="All images")
    share = "Images (%)" if summary.complete else "Images (%), at least"
    axes.set(title="Recognized from one patch", ylabel=share, ylim=(0, 104))
    axes.legend(loc="best")


def _draw_mrps(axes: Any, summary: Summary) -> None:
    below = np.zeros(len(summary.sizes))
    for proven, colour, name in ((True, BLUE, "Proven"), (False, PALE_BLUE, "Smallest found")):
        kept = [each for each in summary.records if each.mrp_size and each.proven == proven]
        counts = _counts(summary, [summary.scaled(each, each.mrp_size) for each in kept])
        axes.bar(summary.sizes, counts, _bar_widths(summary), below, color=colour, label=name)
        below += counts
    axes.set(title="Size of the MRP", ylabel="Images", ylim=(0, 1.25 * max(below.max(), 1)))
    axes.legend(loc="upper right", ncols=2)


def _draw_curves(axes: Any, summary: Summary) -> None:
    with_drop = [each for each in summary.records if each.drop]
    ordered = sorted(with_drop, key=lambda each: each.drop.amount if each.drop else 0)
    for place, colour, name in ((-1, RED, "Largest drop"), (0, BLUE, "Smallest drop")):
        if ordered:
            sizes = summary.scaled(ordered[place], ordered[place].sizes)
            axes.plot(sizes, ordered[place].confidence, ".-", c=colour, label=name)
            axes.legend(loc="best")
    axes.set(title="Confidence curves", ylabel="Confidence", ylim=(0, 1.04))


def _draw_drops(histogram: Any, places: Any, summary: Summary) -> None:
    amounts = np.clip([each.drop.amount for each in summary.records if each.drop], 0, 1)
    sizes = [summary.scaled(each, each.drop.size) for each in summary.records if each.drop]
    histogram.hist(amounts, np.linspace(0, 1, 21), color=BLUE, rwidth=0.9)
    histogram.set(title="Maximal drops", xlabel="Maximal drop in confidence", ylabel="Images")
    places.plot(sizes, amounts, "o", c=BLUE, ms=4, alpha=0.5)
    places.set(title="Where the drop comes", ylabel="Maximal drop", ylim=(0, 1.04))


def _draw_cmircs(axes: Any, summary: Summary) -> None:
    sizes = np.concatenate([summary.scaled(each, each.cmirc_sizes) for each in summary.records])
    per_image = _counts(summary, sizes) / len(summary.records)
    axes.bar(summary.sizes, per_image, _bar_widths(summary), color=BLUE)
    count = "cMIRCs an image" if summary.complete else "cMIRCs an image, at least"
    axes.set(title="cMIRCs", ylabel=count, ylim=(0, None))


def _counts(summary: Summary, sizes: Any) -> Any:
    return np.bincount(summary.nearest_steps(sizes), minlength=len(summary.sizes))


def _bar_widths(summary: Summary) -> Any:
    """Each bar fills most of the gap to its neighbours, up to a tenth of the axis."""
    gaps = np.gradient(summary.sizes) if len(summary.sizes) > 1 else summary.sizes
    return np.minimum(0.8 * gaps, 0.1 * summary.sizes[-1])
