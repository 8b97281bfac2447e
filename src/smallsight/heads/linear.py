"""A linear classifier of cells, which a few labelled defects are enough to fit."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from smallsight.backbones.base import FeatureGrid
from smallsight.heads.base import Head, HeadScores
from smallsight.heads.pooling import BEST_CELLS, located, mean_of_best
from smallsight.pixels import Array

SHRINKAGE = 0.1  # of the covariance towards its mean variance; more suits fewer good parts


@dataclass(frozen=True, eq=False)
class LinearHead(Head):
    """An image's score for a class is the mean of its best few cells'.

    Attributes
    ----------
    weights, offsets
        Shapes (features, classes) and (classes,).
    """

    weights: Array
    offsets: Array

    def score(self, grids: Sequence[FeatureGrid]) -> HeadScores:
        cells = grids[-1].values @ self.weights + self.offsets
        return HeadScores(mean_of_best(cells, BEST_CELLS), located(cells, grids[-1]))


def fit_discriminant(background: Array, cells: Array, labels: Array, classes: int) -> LinearHead:
    """Linear discriminant analysis of each class against a background.

    Only the background's covariance is used, so one cell is enough for a class. Scores are in
    standard deviations of the background, and are 0 for a class without cells.

    Parameters
    ----------
    background, cells
        Each of shape (cells, features).
    labels
        The class of each of ``cells``.
    """
    centre = background.mean(axis=0)
    covariance = (background - centre).T @ (background - centre) / len(background)
    ridge = SHRINKAGE * np.diag(covariance).mean() + 1e-3
    gaps = np.zeros((len(centre), classes), np.float32)
    for label in np.unique(labels):
        gaps[:, label] = cells[labels == label].mean(axis=0) - centre
    weights = np.linalg.solve(covariance + ridge * np.eye(len(centre), dtype=np.float32), gaps)
    weights /= np.sqrt((weights * (covariance @ weights)).sum(axis=0)) + 1e-6
    return LinearHead(weights, -centre @ weights)
