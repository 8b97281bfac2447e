"""From the scores of cells to the score of their image."""

import numpy as np

from smallsight.backbones.base import FeatureGrid
from smallsight.pixels import Array

BEST_CELLS = 4  # more suits wide defects, and fewer small ones


def mean_of_best(scores: Array, count: int) -> Array:
    """The mean of each image's ``count`` highest cells. This can be traced.

    From shape (images, cells, scores) to (images, scores). The maximum alone would follow noise,
    and the mean of all would hide a small defect.
    """
    return np.sort(scores, axis=1)[:, -count:].mean(axis=1)


def located(scores: Array, like: FeatureGrid) -> list[FeatureGrid]:
    """The cells' scores as ``HeadScores.cells`` has them, if their places are known."""
    return [] if like.geometry is None else [FeatureGrid(scores, like.geometry)]
