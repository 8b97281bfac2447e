"""Small networks that score each cell, and learn from the labels of whole images.

This is multiple-instance learning: an image's score is that of its best few cells. There is one
member for each fold of the images, which never sees that fold. So every image has an honest score
from one member, and their mean has learnt from all the images.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from smallsight.backbones.base import FeatureGrid
from smallsight.graph.runtime import in_chunks
from smallsight.heads.base import Head, HeadScores
from smallsight.heads.pooling import BEST_CELLS, located, mean_of_best
from smallsight.pixels import Array

CHUNK = 2048  # cells at a time


@dataclass(frozen=True, eq=False)
class MultipleInstanceHead(Head):
    """Each member has one hidden layer of ReLU units.

    Attributes
    ----------
    hidden_weights, hidden_offsets
        Shapes (members, features, units) and (members, 1, units).
    weights, offsets
        Shapes (members, units, classes) and (members, 1, classes). Those of a normal class are 0,
        since a good part needs no evidence.
    """

    hidden_weights: Array
    hidden_offsets: Array
    weights: Array
    offsets: Array

    def score(self, grids: Sequence[FeatureGrid]) -> HeadScores:
        values, (members, features, _) = grids[-1].values, self.hidden_weights.shape
        count, classes = values.shape[0], self.weights.shape[2]
        scores = in_chunks(self.cell_scores, values.reshape(-1, features), CHUNK)
        # Each member is pooled on its own, so the mean has the level that was calibrated.
        best = mean_of_best(scores.reshape(count, -1, members * classes), BEST_CELLS)
        images = best.reshape(count, members, classes).mean(axis=1)
        cells = scores.mean(axis=1).reshape(count, -1, classes)
        return HeadScores(images, located(cells, grids[-1]))

    def cell_scores(self, cells: Array) -> Array:
        """From shape (cells, features) to (cells, members, classes)."""
        hidden = np.maximum(cells @ self.hidden_weights + self.hidden_offsets, 0)
        return (hidden @ self.weights + self.offsets).transpose(1, 0, 2)

    def member(self, index: int) -> Self:
        """The head that is this one member alone."""
        return replace(self, **{name: each[index : index + 1] for name, each in vars(self).items()})
