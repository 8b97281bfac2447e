"""A memory of the cells of good parts, as in PatchCore. It needs no defect to learn from."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from smallsight.backbones.base import FeatureGrid
from smallsight.distances import coreset, nearest, principal_axes
from smallsight.graph.value import look_up
from smallsight.heads.base import Head, HeadScores
from smallsight.heads.pooling import located, mean_of_best
from smallsight.parts import rounded
from smallsight.pixels import Array

ENTRIES, COMPONENTS = 4096, 64  # the time to score an image grows with their product
SPREAD = 0.125  # the share of the entries that is chosen to cover rare looks
WHITENING = 0.25
"""Each component is divided by its variance to this power. At 0 a few broad differences between
good parts dominate, and at 0.5 noise does."""
LOCAL_SHARE, LOCAL_PRIOR = 0.75, 10
"""How much of the distance that is usual near an entry is discounted, and how many cells it takes
to trust that. Rough regions of good parts lie far from any entry, and smooth ones near."""
BEST_CELLS = 6
MOST_CANDIDATES = 20_000  # for the coreset, whose time grows with them


@dataclass(frozen=True, eq=False)
class MemoryBank(Head):
    """A cell's one score is the log of its squared distance to the nearest cell of a good part.

    Attributes
    ----------
    mean, axes, gain
        Shapes (features,), (features, components) and (components,). Distances are measured along
        these axes, and all that the axes leave out of a cell counts as distance too.
    entries
        Shape (entries, components).
    usual
        Shape (entries,): what is taken from the score of a cell that is nearest to each.
    """

    mean: Array
    axes: Array
    gain: Array
    entries: Array
    usual: Array

    def score(self, grids: Sequence[FeatureGrid]) -> HeadScores:
        values = grids[-1].values
        points, left_out = _components(values.reshape(-1, len(self.mean)), self)
        indices, distances = nearest(points, self.entries)
        cells = _log(distances + left_out) - look_up(self.usual, indices)
        cells = cells.reshape(values.shape[0], -1, 1)
        return HeadScores(mean_of_best(cells, BEST_CELLS), located(cells, grids[-1]))


def fit_memory_bank(cells: Array, groups: Array, random: np.random.Generator) -> MemoryBank:
    """From a sample of good parts' cells, (cells, features), and the object that each is from."""
    candidates = random.permutation(len(cells))[:MOST_CANDIDATES]
    mean, axes, variances = principal_axes(cells[candidates], COMPONENTS)
    gain = (variances / variances[-1]) ** -WHITENING
    points, left_out = _components(cells, MemoryBank(mean, axes, gain, mean, mean))
    chosen = candidates[coreset(points[candidates], ENTRIES, SPREAD, random)]
    entries, owners = rounded(points[chosen]), groups[chosen]

    # What is usual is measured against other objects' entries, as it will be for a new part.
    indices, scores = np.zeros(len(cells), int), np.full(len(cells), np.nan)
    for turn in range(8):
        own, others = groups % 8 == turn, np.flatnonzero(owners % 8 != turn)
        if own.any() and len(others):
            found, distances = nearest(points[own], entries[others])
            indices[own], scores[own] = others[found], _log(distances + left_out[own])
    measured = np.isfinite(scores)
    excess = scores[measured] - (scores[measured].mean() if measured.any() else 0)
    totals = np.bincount(indices[measured], excess, len(entries))
    counts = np.bincount(indices[measured], minlength=len(entries))
    usual = LOCAL_SHARE * totals / (counts + LOCAL_PRIOR)
    return MemoryBank(mean, axes, gain, entries, usual.astype(np.float32))


def _components(cells: Array, bank: MemoryBank) -> tuple[Array, Array]:
    """The scaled components of cells, and the squared length of what those leave out."""
    centred = cells - bank.mean
    components = centred @ bank.axes
    left_out = (centred * centred).sum(axis=1) - (components * components).sum(axis=1)
    return components * bank.gain, np.maximum(left_out, 0)


def _log(squared_distances: Array) -> Array:
    return np.log(squared_distances + 1e-3)
