"""Putting features on one scale."""

import numpy as np

from smallsight.pixels import Array

LIMIT = 5  # deviations; keeps one odd feature from outvoting the rest


def fit_scaling(features: Array) -> dict[str, Array]:
    """Each feature's centre and gain. One that never varies gets no gain, and so no say."""
    deviation = features.std(axis=0, dtype=np.float64)
    gain = np.divide(1, deviation, out=np.zeros_like(deviation), where=deviation > 1e-5)
    return {
        "centre": features.mean(axis=0, dtype=np.float64).astype("f4"),
        "gain": gain.astype("f4"),
    }


def standardize(features: Array, scaling: dict[str, Array]) -> Array:
    scaled = (features - scaling["centre"]) * scaling["gain"]
    return np.clip(scaled, -LIMIT, LIMIT, out=scaled)
