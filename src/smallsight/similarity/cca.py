"""Canonical correlation analysis (fractal paper, section 3.2.1), and SVCCA (Raghu et al. 2017)."""

from typing import Any, NamedTuple

import numpy as np

from smallsight.errors import require_choice
from smallsight.pixels import Array
from smallsight.similarity.gram import Gram, as_rows

METHODS = ("held-out", "plain", "svcca")
FOLDS = 4
FEWEST_SAMPLES = 16
MOST_COMPONENTS = 32  # of a wide representation
SVCCA_VARIANCE = 0.99
NOTHING = 1e-6  # of the largest variance: the precision of a float32 product


class Components(NamedTuple):
    """Principal components, strongest first: unit columns, and their variances."""

    scores: Array
    variances: Array

    @classmethod
    def of(cls, gram: Gram) -> "Components":
        variances, scores = np.linalg.eigh(gram.products)
        kept = np.flatnonzero(variances > NOTHING * variances[-1])[::-1]
        return cls(scores[:, kept], variances[kept])

    @classmethod
    def of_rows(cls, rows: Array, weighed: bool) -> "Components":
        """Unless variances are ``weighed``, a feature in small units counts as much as any."""
        if rows.shape[1] >= len(rows):
            return cls.of(Gram.of(rows))
        rows = np.subtract(rows, rows[0], dtype=float)
        rows -= rows.mean(axis=0)
        if not weighed:
            rows /= np.where(rows.any(axis=0), rows.std(axis=0), 1)
        variances, axes = np.linalg.eigh(rows.T @ rows)
        kept = np.flatnonzero(variances > NOTHING**2 * variances[-1])[::-1]
        return cls(rows @ (axes[:, kept] / np.sqrt(variances[kept])), variances[kept])

    def for_method(self, method: str) -> Array:
        """The columns that a method works on."""
        count, rank = self.scores.shape
        if method == "svcca" and rank:
            shares = self.variances.cumsum() / self.variances.sum()
            return self.scores[:, : np.searchsorted(shares, SVCCA_VARIANCE) + 1]
        if method == "held-out" and rank > 0.4 * count:
            return self.scores[:, : min(count // 8, MOST_COMPONENTS)]
        return self.scores


def cca(x: Any, y: Any, method: str = "held-out") -> float:
    """The mean canonical correlation of two representations of the same samples.

    Parameters
    ----------
    x, y
        Arrays or tensors of shape (samples, features). Further axes count as features.
    method
        ``"held-out"`` finds the directions on three quarters of the samples and correlates them on
        the rest, in turn, so unrelated data scores near 0. A representation with too many
        dimensions for that is first cut to its leading principal components. ``"plain"`` is the
        paper's, which gives 1 for anything once features outnumber samples. ``"svcca"`` is plain
        CCA on the components that hold 99% of the variance.

    Examples
    --------
    >>> x, y = np.random.default_rng(0).normal(size=(2, 100, 5000))
    >>> round(cca(x, 3 * x + 1), 3), abs(cca(x, y)) < 0.1, round(cca(x, y, "plain"), 3)
    (1.0, True, 1.0)
    """
    require_choice("method", method, METHODS)
    both = as_rows(x, y, FEWEST_SAMPLES if method == "held-out" else 3)
    one, other = (
        whiten(Components.of_rows(rows, weighed).for_method(method), method)
        for rows in both
        for weighed in [method == "svcca" or rows.shape[1] > 0.4 * len(rows)]
    )
    return float(mean_correlation(one, other))


def whiten(columns: Array, method: str) -> Array:
    """Shape (folds, samples, components). In each fold, the rows to score on come first.

    Those and the rows to fit on are centred, and the columns of the latter are orthonormal.
    """
    order, folds = (
        np.random.default_rng(0).permutation(len(columns)),
        FOLDS if method == "held-out" else 1,
    )
    parts = columns[[np.roll(order, -fold * (len(order) // FOLDS)) for fold in range(folds)], :]
    fitted, scored = _split(parts)
    for rows in (fitted, scored):
        rows -= rows.mean(axis=1, keepdims=True)
    variances, axes = np.linalg.eigh(fitted.mT @ fitted)
    gains = np.where(variances > NOTHING, variances.clip(NOTHING) ** -0.5, 0)
    return parts @ (axes * gains[:, None])


def mean_correlation(one: Array, others: Array) -> Array:
    """Of whitened representations. ``others`` may have more axes in front."""
    if not one.size or not others.size:
        return np.zeros(others.shape[:-3])
    if max(one.shape[-1], others.shape[-1]) == one.shape[-2] - 1:  # it spans every direction
        return np.ones(others.shape[:-3])
    (fitted, scored), (other_fitted, other_scored) = _split(one), _split(others)
    left, _, right = np.linalg.svd(fitted.mT @ other_fitted, full_matrices=False)
    a, b = scored @ left, other_scored @ right.mT
    squares, other_squares, products = (
        np.einsum("...nk,...nk->...k", *pair) for pair in ((a, a), (b, b), (a, b))
    )
    varies = (squares > 1e-12) & (other_squares > 1e-12)
    correlations = varies * products / np.sqrt(squares * other_squares + 1e-30)
    return correlations.sum(axis=(-1, -2)) / np.maximum(varies.sum(axis=(-1, -2)), 1)


def _split(parts: Array) -> tuple[Array, Array]:
    """The rows to fit on, and to score on. With one fold they are the same."""
    count = parts.shape[-2] // FOLDS
    return (
        (parts, parts) if parts.shape[-3] == 1 else (parts[..., count:, :], parts[..., :count, :])
    )
