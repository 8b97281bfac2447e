"""Measures of how unlike the training images a whole frame is: the sign of a failed camera.

A classifier gives a black or blurred frame some class, often with confidence. So every model also
carries this head, on the pooled fractal features, and its decision puts limits on these scores.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import IntEnum

import numpy as np

from smallsight.backbones.base import FeatureGrid
from smallsight.distances import nearest
from smallsight.fractal.pooled import FEATURE_COUNT, LEVELS, MAPS, STATISTICS
from smallsight.heads.base import Head, HeadScores
from smallsight.heads.standardize import fit_scaling
from smallsight.pixels import Array

FINE_LEVELS = 4
"""Windows of up to 16 pixels are compared. Their statistics do not depend on the frame's size."""
REFERENCES = 512  # training images that are kept; more would follow rare looks better
FLOOR = 0.01  # is added to deviations before their logarithm, so that flat maps stay finite
SHRINKAGE = 1e-3  # of the covariance; more overlooks slight blur

INDEX = np.arange(FEATURE_COUNT).reshape(-1, len(MAPS), len(STATISTICS))
"""The place of a feature, by level, map and statistic."""
RED_LEVEL, BLUE_LEVEL = LEVELS, 2 * LEVELS - 1
COMPARED_LEVELS = [
    *range(FINE_LEVELS),
    *range(RED_LEVEL, RED_LEVEL + FINE_LEVELS - 1),
    *range(BLUE_LEVEL, BLUE_LEVEL + FINE_LEVELS - 1),
]
MEAN, DEVIATION, MAXIMUM = (STATISTICS.index(name) for name in ("mean", "deviation", "maximum"))
BRIGHTNESS, BOX_COUNT = MAPS.index("mean"), 0


class Check(IntEnum):
    """The columns of the head's scores. Each is a logarithm that rises as the frame gets worse."""

    DARK = 0
    BLANK = 1
    GREY = 2
    TALL = 3
    WIDE = 4
    SHORT = 5
    NARROW = 6
    BLURRED = 7
    UNLIKE = 8


@dataclass(frozen=True, eq=False)
class FrameCheck(Head):
    """``UNLIKE`` is the Mahalanobis distance of a frame's texture to the nearest training image's.

    Attributes
    ----------
    centre, whitening
        Shapes (features,) and (features, components).
    references
        Shape (images, components): whitened training images.
    """

    centre: Array
    whitening: Array
    references: Array

    def score(self, grids: Sequence[FeatureGrid]) -> HeadScores:
        features = grids[-1].values[:, 0]

        def summed(places: Array) -> Array:
            return abs(np.take(features, places.ravel(), axis=1)).sum(axis=1)

        points = (_texture(features) - self.centre) @ self.whitening
        _, distances = nearest(points, self.references)

        contrast = summed(INDEX[1, BRIGHTNESS, DEVIATION])
        colour = summed(INDEX[[RED_LEVEL, BLUE_LEVEL], BRIGHTNESS, : DEVIATION + 1])
        fine, coarse = (summed(INDEX[level, BOX_COUNT, MEAN]) for level in (0, FINE_LEVELS - 1))
        height, width = np.log(features[:, -2]), np.log(features[:, -1])
        checks = {
            Check.BLANK: -np.log(contrast + 1e-4),
            Check.GREY: -np.log(colour + 1e-5),
            Check.TALL: height,
            Check.WIDE: width,
            Check.SHORT: -height,
            Check.NARROW: -width,
            Check.DARK: -np.log(summed(INDEX[0, BRIGHTNESS, MAXIMUM]) + 1e-4),
            Check.BLURRED: np.log((coarse + FLOOR) / (fine + FLOOR)),
            Check.UNLIKE: np.log(distances + 1),
        }
        return HeadScores(np.stack([checks[check] for check in Check], axis=1))


def fit_frame_check(features: Array, random: np.random.Generator) -> FrameCheck:
    """From what ``FractalBackbone`` gives for the training images: shape (images, features)."""
    texture = _texture(features)
    centre, gain = fit_scaling(texture)
    varies = gain > 0
    standardized = ((texture - centre) * gain)[:, varies].astype(float)
    variances, axes = np.linalg.eigh(standardized.T @ standardized / len(texture))
    whitening = np.zeros((len(centre), max(int(varies.sum()), 1)), np.float32)
    whitening[varies] = (
        gain[varies, None] * axes / np.sqrt(variances + SHRINKAGE + 1 / len(texture))
    )
    kept = texture[random.permutation(len(texture))[:REFERENCES]]
    return FrameCheck(centre, whitening, (kept - centre) @ whitening)


def _texture(features: Array) -> Array:
    means = np.take(features, INDEX[COMPARED_LEVELS, :, MEAN].ravel(), axis=1)
    deviations = np.take(features, INDEX[COMPARED_LEVELS, :, DEVIATION].ravel(), axis=1)
    return np.concatenate([means, np.log(deviations + FLOOR)], axis=1)
