"""Centred kernel alignment (fractal paper, equation 1; Kornblith et al. 2019)."""

from typing import Any

import numpy as np

from smallsight.errors import InputError, require_choice
from smallsight.pixels import Array
from smallsight.similarity.gram import Gram, as_rows, double_centred, pairs

SIGMA = 0.8
FEWEST_SAMPLES = 4


def cka(
    x: Any, y: Any, kernel: str = "linear", *, debiased: bool = True, sigma: float = SIGMA
) -> float:
    """The alignment of two representations of the same samples: 1 for alike, 0 for unrelated.

    Parameters
    ----------
    x, y
        Arrays or tensors of shape (samples, features). Further axes count as features.
    kernel
        ``"linear"`` or ``"rbf"``.
    debiased
        Use the unbiased HSIC of Song et al. (2012), which may be slightly negative. The paper's
        plain estimator gives unrelated data nearly 1 where features outnumber samples.
    sigma
        The RBF kernel's width, as a fraction of the median distance between samples.

    Returns
    -------
    float
        At most 1, and 0 where either representation is constant.

    Examples
    --------
    >>> x, y = np.random.default_rng(0).normal(size=(2, 100, 5000))
    >>> round(cka(x, 3 * x + 1), 3), abs(cka(x, y)) < 0.05, cka(x, y, debiased=False) > 0.9
    (1.0, True, True)
    """
    require_choice("kernel", kernel, ("linear", "rbf"))
    require_sigma(sigma)
    x, y = as_rows(x, y, FEWEST_SAMPLES)
    if kernel == "linear" and max(x.shape[1], y.shape[1]) < len(x):
        return _from_features(x, y, debiased)
    one, other = (
        alignment_vector(Gram.of(rows), debiased, sigma if kernel == "rbf" else None)
        for rows in (x, y)
    )
    return float(np.clip(one @ other, -1, 1))


def require_sigma(sigma: float) -> None:
    """Refuse an RBF width that is not a number above 0."""
    if not 0 < sigma < np.inf:
        raise InputError(f"sigma must be a fraction above 0; got {sigma!r}")


def alignment_vector(gram: Gram, debiased: bool = True, sigma: float | None = None) -> Array:
    """A vector whose inner product with another's is their CKA. ``sigma`` makes the kernel RBF."""
    matrix = gram.products if sigma is None else _rbf(gram, sigma)
    count = len(gram)
    if not debiased:
        return matrix.ravel() / (np.linalg.norm(matrix) or 1)
    # U-centring (Szekely and Rizzo 2014), for a matrix whose rows already sum to 0.
    own = matrix.diagonal() / (count - 2) - matrix.trace() / (2 * (count - 1) * (count - 2))
    vector = (matrix + own + own[:, None]).ravel()[pairs(count)]
    energy = float(vector @ vector)
    if energy <= 1e-12 * np.vdot(matrix, matrix):  # all samples lie equally far apart
        return np.zeros_like(vector)
    if sigma is None:  # the noise of a sketch adds to the energy, and would lower every score
        energy = max(energy - gram.noise * matrix.trace() ** 2 / 2, energy / 4)
    return vector / energy**0.5


def _rbf(gram: Gram, sigma: float) -> Array:
    apart = gram.distances.ravel()[pairs(len(gram))]
    width = sigma * (np.median(apart) or apart.mean() or 1)
    return double_centred(np.expm1(-0.5 * (gram.distances / width) ** 2))


def _from_features(x: Array, y: Array, debiased: bool) -> float:
    """The same for many samples of few features, without a matrix of samples by samples."""
    x, y = _centred(x), _centred(y)
    squares_x, squares_y = (np.einsum("ij,ij->i", rows, rows) for rows in (x, y))
    own_x = _hsic(x.T @ x, squares_x, squares_x, debiased)
    own_y = _hsic(y.T @ y, squares_y, squares_y, debiased)
    if own_x * own_y <= 0:
        return 0.0
    shared = _hsic(x.T @ y, squares_x, squares_y, debiased)
    return float(np.clip(shared / (own_x * own_y) ** 0.5, -1, 1))


def _centred(rows: Array) -> Array:
    """Also scaled to about 1, so that fourth powers stay in range."""
    rows = np.subtract(rows, rows[0], dtype=float)  # a constant becomes exactly 0
    rows -= rows.mean(axis=0)
    rows /= max(rows.max(), -rows.min()) or 1
    return rows


def _hsic(products: Array, squares_x: Array, squares_y: Array, debiased: bool) -> float:
    """The Hilbert-Schmidt independence criterion, up to a constant factor.

    It takes the products of two sets of centred features, and each sample's squared length in each.
    """
    plain = float((products**2).sum())
    if not debiased:
        return plain
    count = len(squares_x)
    bias = count * squares_x @ squares_y - squares_x.sum() * squares_y.sum() / (count - 1)
    unbiased = plain - bias / (count - 2)
    return unbiased if abs(unbiased) > 1e-12 * plain else 0.0
