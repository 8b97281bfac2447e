"""A memory of the cells of good parts, as in PatchCore. It needs no defect to learn from."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from smallsight.backbones.base import FeatureGrid
from smallsight.distances import coreset, nearest, principal_axes
from smallsight.graph.value import look_up
from smallsight.heads.base import Head, HeadScores
from smallsight.heads.pooling import BEST_CELLS, located, mean_of_best
from smallsight.parts import rounded
from smallsight.pixels import Array

COMPONENTS = 48  # the time to score an image grows with these, times the entries
SPREAD = 0.125  # the share of the entries that is chosen to cover rare looks
LOCAL_PRIOR = 6
"""The distance that is usual near an entry is discounted, since rough regions of good parts lie far
from any entry and smooth ones near. This is how many cells it takes to half trust that figure."""
MOST_CANDIDATES = 20_000  # for the axes and the coreset, whose time grows with them
TURNS = 8  # in which objects are left out of the bank, to measure what is usual


@dataclass(frozen=True, eq=False)
class MemoryBank(Head):
    """A cell's one score is the log of its squared distance to the nearest remembered cell.

    A cell's features are cut into equal sections, such as the tokens of two layers. Each has a bank
    of its own, so that a look which is rare in one is not hidden by a close match in the other.

    Attributes
    ----------
    weights
        Shape (sections,): of each section's score. The other arrays have this first axis too.
    mean, axes
        Shapes (features,) and (features, components). Distances are measured along these axes,
        and all that the axes leave out of a cell counts as distance too.
    entries
        Shape (entries, components).
    usual
        Shape (entries,): what is taken from the score of a cell that is nearest to each.
    """

    weights: Array
    mean: Array
    axes: Array
    entries: Array
    usual: Array

    def score(self, grids: Sequence[FeatureGrid]) -> HeadScores:
        values = grids[-1].values
        sections = values.reshape(-1, *self.mean.shape)
        cells: Any = 0
        for section, weight in enumerate(self.weights):
            space = self.mean[section], self.axes[section]
            points, left_out = _components(sections[:, section], *space)
            indices, distances = nearest(points, self.entries[section])
            excess = _log(distances + left_out) - look_up(self.usual[section], indices)
            cells = excess * weight + cells
        cells = cells.reshape(values.shape[0], -1, 1)
        return HeadScores(mean_of_best(cells, BEST_CELLS), located(cells, grids[-1]))


def fit_memory_bank(
    cells: Array, groups: Array, weights: Sequence[float], seed: int, size: int
) -> MemoryBank:
    """From a sample of cells, (cells, features), and the object that each is from.

    The bank has at most ``size`` entries.
    """
    random = np.random.default_rng(seed)
    sections = np.split(cells, len(weights), axis=1)
    fitted = [_fit_section(section, groups, size, random) for section in sections]
    return MemoryBank(np.array(weights, np.float32), *map(np.stack, zip(*fitted, strict=True)))


def _fit_section(
    cells: Array, groups: Array, size: int, random: np.random.Generator
) -> tuple[Array, ...]:
    candidates = random.permutation(len(cells))[:MOST_CANDIDATES]
    mean, axes = principal_axes(cells[candidates].astype(np.float32), COMPONENTS)
    points, left_out = _components(cells, mean, axes)
    chosen = candidates[coreset(points[candidates], size, SPREAD, random)]
    entries = rounded(points[chosen])
    return mean, axes, entries, _usual(points, left_out, groups, entries, groups[chosen])


def _usual(points: Array, left_out: Array, groups: Array, entries: Array, owners: Array) -> Array:
    """The usual score near each entry. It is measured between objects, as for a new part."""
    indices, scores = np.zeros(len(points), int), np.full(len(points), np.nan)
    for turn in range(TURNS):
        own, others = groups % TURNS == turn, np.flatnonzero(owners % TURNS != turn)
        if own.any() and len(others):
            found, distances = nearest(points[own], entries[others])
            indices[own], scores[own] = others[found], _log(distances + left_out[own])
    measured = np.isfinite(scores)
    overall = scores[measured].mean() if measured.any() else 0
    totals = np.bincount(indices[measured], scores[measured] - overall, len(entries))
    counts = np.bincount(indices[measured], minlength=len(entries))
    return (overall + totals / (counts + LOCAL_PRIOR)).astype(np.float32)


def _components(cells: Array, mean: Array, axes: Array) -> tuple[Array, Array]:
    """The principal components of cells, and the squared length of what those leave out."""
    centred = cells - mean
    components = centred @ axes
    left_out = (centred * centred).sum(axis=1) - (components * components).sum(axis=1)
    return components, np.maximum(left_out, 0)


def _log(squared_distances: Array) -> Array:
    return np.log(squared_distances + 1)
