"""The fractal paper's shallow network (its section 4.1), as a head."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from smallsight.backbones.base import FeatureGrid
from smallsight.heads.base import Head, HeadScores
from smallsight.heads.standardize import standardize
from smallsight.pixels import Array


@dataclass(frozen=True, eq=False)
class Perceptron(Head):
    """Layers of ReLU units on the standardized features of a whole image.

    ``weights`` and ``offsets`` have an entry for each layer, under "0", "1" and so on.
    """

    centre: Array
    gain: Array
    weights: dict[str, Array]
    offsets: dict[str, Array]

    def score(self, grids: Sequence[FeatureGrid]) -> HeadScores:
        values = standardize(grids[-1].values[:, 0], self.centre, self.gain)
        for layer in range(len(self.weights)):
            if layer > 0:
                values = np.maximum(values, 0)
            values = values @ self.weights[str(layer)] + self.offsets[str(layer)]
        return HeadScores(values)
