"""The patch paper's figures 3 to 7 and 9, for any set of images."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from smallsight.patches.study import LARGE_DROP, Study
from smallsight.plots.style import BLUE, GREY, RED, caption

MOST_CLASSES = 10  # as many as there are colours that are easy to tell apart
SIZE = "Patch size (pixels)"
DROP_BINS = np.linspace(0, 1, 11).tolist()


def accuracy_chart(studies: Sequence[tuple[str, Study]]) -> Figure:
    """Figure 7: one study with each of its classes, or several side by side."""
    figure, (axes,) = _panels(1, 3.8)
    if len(studies) == 1:
        study = studies[0][1]
        for label in _shown(study):
            name = caption(study.classes[label])
            axes.plot(study.sizes, 100 * study.class_accuracy(label), lw=1, label=name)
    for name, study in studies:
        colour = "black" if len(studies) == 1 else None
        axes.plot(
            study.sizes, 100 * study.right.mean(axis=0), "o-", c=colour, lw=2.5, ms=4, label=name
        )
    axes.set(ylabel="Accuracy (%)", ylim=(0, 102))
    figure.legend(loc="outside right upper")
    return figure


def score_chart(study: Study) -> Figure:
    """Figure 3: the mean and deviation of the best false and correct scores."""
    figure, panels = _panels(2, 3.3, sharey=True)
    correct = study.labels[:, None] == np.arange(len(study.classes))
    by_class = study.best_scores.transpose(0, 2, 1)
    for axes, mask, colour in zip(panels, (~correct, correct), (RED, BLUE), strict=True):
        mean, deviation = by_class[mask].mean(axis=0), by_class[mask].std(axis=0)
        axes.fill_between(study.sizes, mean - deviation, mean + deviation, color=colour, alpha=0.15)
        for label in np.flatnonzero(mask.any(axis=0))[:MOST_CLASSES]:
            axes.plot(study.sizes, by_class[mask[:, label], label].mean(axis=0), c=GREY, lw=0.6)
        axes.plot(study.sizes, mean, c=colour, lw=2.5)
    panels[0].set(title="For a false class", ylabel="Best score in the image")
    panels[1].set(title="For the correct class")
    return figure


def curve_chart(study: Study) -> Figure:
    """Figure 4: the confidence curves with the largest and smallest drop in each class."""
    figure, panels = _panels(2, 3.4, sharey=True)
    confidence, drops = study.confidence, study.drops
    for label in _shown(study):
        members = np.flatnonzero(study.labels == label)
        ordered = members[np.argsort(drops[members])]
        panels[0].plot(study.sizes, confidence[ordered[-1]], label=caption(study.classes[label]))
        panels[1].plot(study.sizes, confidence[ordered[0]])
    panels[0].set(
        title="Largest maximal drop", ylabel="Confidence in the correct class", ylim=(0, 1.02)
    )
    panels[1].set(title="Smallest maximal drop")
    figure.legend(loc="outside right upper")
    return figure


def drop_chart(studies: Sequence[tuple[str, Study]]) -> Figure:
    """Figure 5: histograms of the maximal drop."""
    figure = Figure((10, 3))
    panels = figure.subplots(1, len(studies), sharey=True, squeeze=False)[0]
    for axes, (name, study) in zip(panels, studies, strict=True):
        axes.hist(study.drops.clip(0), np.linspace(0, 1, 21), color=BLUE, rwidth=0.9)
        axes.axvline(LARGE_DROP, c=GREY, ls=":")
        axes.set(
            xlabel="Maximal drop in confidence", title=f"{name}: mean {study.drops.mean():.2f}"
        )
    panels[0].set(ylabel="Images")
    return figure


def drop_size_chart(study: Study) -> Figure:
    """Figure 6: for each class, the maximal drop against the size at which it comes."""
    labels, count = _shown(study), len(study.sizes)
    columns = min(len(labels), 5)
    rows = -(-len(labels) // columns)
    figure = Figure((10, 0.6 + 2.1 * rows))
    panels = figure.subplots(rows, columns, sharex=True, sharey=True, squeeze=False).ravel()
    bins: Any = (np.arange(0.5, count), DROP_BINS)
    levels, drops = study.drop_levels, study.drops.clip(0)
    masks = [study.labels == label for label in labels]
    shares = [100 * np.histogram2d(levels[m], drops[m], bins)[0] / m.sum() for m in masks]
    ticks = np.arange(count - 1, 0, -max(count // 5, 1))
    for axes, label, share in zip(panels, labels, shares, strict=False):
        mesh = axes.pcolormesh(bins[1], bins[0], share, cmap="Blues", vmin=0, vmax=np.max(shares))
        axes.set_title(caption(study.classes[label]), fontsize=10)
        axes.set_yticks(ticks, study.sizes[ticks])
    for axes in panels[len(labels) :]:
        axes.set_visible(False)
    figure.supxlabel("Maximal drop in confidence", fontsize=10)
    figure.supylabel(SIZE, fontsize=10)
    figure.colorbar(mesh, ax=panels.tolist(), label="Images of the class (%)")
    return figure


def cmirc_chart(study: Study) -> Figure:
    """Figure 9: the drop from a cMIRC to its best sub-patch, and the number of cMIRCs."""
    figure, (left, right) = _panels(2, 3.2)
    counts = study.cmirc_counts.sum(axis=0)
    has_drop = (counts > 0) & (study.sizes > study.sizes[0])
    drops = study.cmirc_drops.sum(axis=0)[has_drop] / counts[has_drop]
    left.plot(study.sizes[has_drop], drops, "o-", c=BLUE, ms=4)
    left.set(ylabel="Mean drop to the best sub-patch", ylim=(0, 1))
    right.bar(study.sizes, counts / len(study.labels), 0.8 * np.diff(study.sizes).min(), color=BLUE)
    right.set(ylabel="cMIRCs an image")
    return figure


def _panels(count: int, height: float, sharey: bool = False) -> tuple[Figure, Any]:
    figure = Figure((10, height))
    panels = figure.subplots(1, count, sharey=sharey, squeeze=False)[0]
    for axes in panels:
        axes.set_xlabel(SIZE)
        axes.xaxis.set_major_locator(MaxNLocator(9, integer=True, steps=[1, 2, 4, 8]))
    return figure, panels


def _shown(study: Study) -> list[int]:
    """The commonest classes, in their own order."""
    counts = np.bincount(study.labels)
    return sorted(sorted(study.present, key=lambda label: -counts[label])[:MOST_CLASSES])
