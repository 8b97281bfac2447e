"""Putting features on one scale."""

import numpy as np

from smallsight.pixels import Array

LIMIT = 5  # deviations; keeps one odd feature from outvoting the rest
CONSTANT_BELOW = 1e-5  # a deviation that small is rounding


def fit_scaling(features: Array) -> tuple[Array, Array]:
    """The centre and gain of each column. One that never varies gets no gain, and so no say."""
    deviation = features.std(axis=0, dtype=np.float64)
    gain = np.divide(1, deviation, out=np.zeros_like(deviation), where=deviation > CONSTANT_BELOW)
    return features.mean(axis=0, dtype=np.float64).astype(np.float32), gain.astype(np.float32)


def standardize(features: Array, centre: Array, gain: Array) -> Array:
    return np.clip((features - centre) * gain, -LIMIT, LIMIT)
