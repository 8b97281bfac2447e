"""Pearson's, Spearman's and Kendall's correlations, between two representations.

These compare two lists of numbers, and the paper does not say which. Ours are the distances between
all pairs of samples, as in representational similarity analysis. Each function takes one such list,
and gives a vector whose inner product with another's is the coefficient.
"""

from functools import cache

import numpy as np

from smallsight.pixels import Array

MOST_COMPARISONS = 1 << 17  # beyond this Kendall's tau is sampled, to within 0.003


def pearson_vector(values: Array) -> Array:
    """The values, centred and at unit length; zeros if they differ only by rounding."""
    if np.ptp(values) <= 1e-6 * values.max():
        return np.zeros_like(values)
    return _unit(values - values.mean())


def spearman_vector(values: Array) -> Array:
    """The same for their ranks, where ties share the mean of theirs."""
    return pearson_vector(_ranks(values))


def kendall_vector(values: Array) -> Array:
    """Which of two values is larger, for many pairs. It gives tau-b, which allows for ties."""
    first, second = _comparisons(len(values))
    levels = _levels(values)
    differences = levels.take(first) - levels.take(second)
    # The levels are whole numbers, so clipping gives the sign, and is quicker.
    signs = differences.clip(-1, 1, out=differences)
    return np.divide(signs, np.linalg.norm(signs) or 1, out=signs)


def _levels(values: Array) -> Array:
    """Rounded, so that the last digits do not break ties."""
    return np.rint(values * (1e6 / (values.max() or 1))).astype(np.float32)


def _ranks(values: Array) -> Array:
    _, which, counts = np.unique(_levels(values), return_inverse=True, return_counts=True)
    return (counts.cumsum() - (counts - 1) / 2)[which]


def _unit(vector: Array) -> Array:
    return vector / (np.linalg.norm(vector) or 1)


@cache
def _comparisons(count: int) -> Array:
    if count * (count - 1) // 2 <= MOST_COMPARISONS:
        return np.array(np.triu_indices(count, 1))
    return np.random.default_rng(0).integers(count, size=(2, MOST_COMPARISONS))
