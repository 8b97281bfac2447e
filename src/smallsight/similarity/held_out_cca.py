"""Cross-validated CCA, with one rule for representations of every width.

CCA finds pairs of directions, one in each representation, along which the samples correlate. With
about as many features as samples it finds perfect pairs in anything, so the pairs are fitted on
three quarters of the samples and scored on the fourth, in turn.

One representation, the *target*, gives its leading principal components: one for each pair. The
other, the *predictor*, gives as many of its own as predict those best. Generalized cross-validation
(GCV) on the fitting samples settles that number, and which representation is the target. So an
exact linear relation is followed into the faintest components, a noisy one is not overfitted, and
the held-out samples take no part in either choice.
"""

from typing import NamedTuple

import numpy as np

from smallsight.pixels import Array

FOLDS = 4
# More pairs would look deeper into a representation, but each would be fitted less well.
SAMPLES_PER_PAIR = 8
# The time goes with the square of the number of pairs, or worse.
MOST_PAIRS = 32
# Degrees of freedom that the predictor must leave. With fewer, GCV is too noisy to choose by.
SPARE_SAMPLES = 4
# Of a representation of full rank. More would raise a few scores by hundredths, at a cubic cost.
ENOUGH_COMPONENTS = 192
# Added to variances of about 1, so that a component which is constant on the fitting samples is
# harmless. It is just above the rounding error of float32.
RIDGE = 1e-6


class Result(NamedTuple):
    """What ``correlate`` finds, for each order of the samples.

    Attributes
    ----------
    scores
        Shape (orders,): the mean held-out correlation.
    components
        Shape (orders, folds, 2): how many components of each representation were used.
    """

    scores: Array
    components: Array


class _Regression(NamedTuple):
    """Targets, fitted from a predictor. Each array starts with the axes (orders, folds)."""

    explained: Array  # the variance that GCV expects to be explained in new samples
    components: Array  # (..., 2): of the target and of the predictor
    covariance: Array  # (..., pairs, pairs): of the fitted targets
    targets: Array  # (..., held-out samples, pairs)
    predictions: Array  # the same shape


def whiten(scores: Array, subset: Array | None = None) -> Array:
    """Deal the samples into folds, and make the components orthonormal on the fitting ones.

    Parameters
    ----------
    scores
        Principal component scores, of shape (samples, components).
    subset
        The indices of the samples to use; all by default. Nearly all of them stay in the fold that
        they have in the whole set, so that a jackknife does not measure the luck of the deal.

    Returns
    -------
    Shape (folds, samples, components). A fold's held-out samples come first. For every m, the
    first m columns span the first m principal components.
    """
    order = np.random.default_rng(0).permutation(len(scores))
    if subset is not None:
        order = order[np.isin(order, subset)]
    held_out = len(order) // FOLDS
    dealt = scores[:, : _usable(len(order), scores.shape[1])].take(order, axis=0)
    precise, dealt = dealt.astype(float, copy=False), dealt.astype(np.float32, copy=False)
    folds = np.empty((FOLDS, *dealt.shape), np.float32)
    all_sums, all_products = precise.sum(axis=0), precise.T @ precise
    for fold, whitened in enumerate(folds):
        start, stop = fold * held_out, (fold + 1) * held_out
        held = precise[start:stop]
        # The fitting samples' moments are those of all the samples, less the held-out ones'.
        fitting = len(order) - held_out
        mean = (all_sums - held.sum(axis=0)) / fitting
        covariance = all_products - held.T @ held - fitting * np.outer(mean, mean)
        # A triangular factor keeps the components in their order.
        factor = np.linalg.cholesky(covariance + RIDGE * np.eye(len(mean)))
        whitening = np.linalg.inv(factor).T.astype(np.float32)
        np.matmul(dealt[start:], whitening, out=whitened[: len(order) - start])
        np.matmul(dealt[:start], whitening, out=whitened[len(order) - start :])
        for part in (whitened[:held_out], whitened[held_out:]):
            part -= part.mean(axis=0)
    return folds


def _usable(count: int, rank: int) -> int:
    """How many of a representation's ``rank`` components a fit on ``count`` samples may use.

    All of them, if the fitting samples can span them. Beyond that no fit is exact, and the faint
    components add little but time, so the limit sinks, gradually, to ``ENOUGH_COMPONENTS``.
    """
    most = count - count // FOLDS - SPARE_SAMPLES
    return int(np.interp(rank, [most, count - 1], [most, min(most, ENOUGH_COMPONENTS)]))


def shuffled_orders(count: int, shuffles: int) -> Array:
    """Orders of the samples in whitened folds: their own, and then ``shuffles`` random ones.

    Samples move only within their quarter. The quarters are random, so this is still an exact
    permutation test, and the whitening need not be done again.

    Returns
    -------
    Shape (1 + shuffles, folds, samples).
    """
    held_out = count // FOLDS
    quarters = np.arange(count) // held_out
    keys = np.random.default_rng(1).random((shuffles, count))
    orders = np.vstack([np.arange(count), np.argsort(quarters + keys, axis=1)])
    starts = range(0, FOLDS * held_out, held_out)
    return np.stack([(np.roll(orders, -start, axis=1) - start) % count for start in starts], axis=1)


def correlate(x: Array, y: Array, orders: Array) -> Result:
    """The held-out CCA of two whitened representations, with ``y`` in each of ``orders``."""
    pairs = min(x.shape[2], y.shape[2], x.shape[1] // SAMPLES_PER_PAIR, MOST_PAIRS)
    if pairs == 0:  # one of them is constant
        return Result(np.zeros(len(orders)), np.zeros((len(orders), FOLDS, 2), int))

    def x_as_target() -> _Regression:
        # Moving the few columns of x the opposite way is quicker than moving all those of y.
        return _regress(x, y, pairs, orders.argsort(axis=-1))

    def y_as_target() -> _Regression:
        found = _regress(y, x, pairs, orders)
        return found._replace(components=found.components[..., ::-1])

    if x.shape[2] == pairs:
        best = x_as_target()
    elif y.shape[2] == pairs:
        best = y_as_target()
    else:
        best = _better(x_as_target(), y_as_target())
    return Result(_mean_correlation(best), best.components)


def _regress(target: Array, predictor: Array, pairs: int, orders: Array) -> _Regression:
    """Fit the target's leading components, in each order, from as many as GCV picks."""
    count = orders.shape[-1]
    held_out = count // FOLDS
    fitting = count - held_out
    leading = np.ascontiguousarray(target[..., :pairs])
    fold_starts = count * np.arange(FOLDS)[:, None]
    targets = leading.reshape(-1, pairs).take(fold_starts + orders, axis=0)

    # The predictor is orthonormal, so each of its components has weights of its own.
    weights = predictor[:, held_out:].mT @ targets[:, :, held_out:]
    gains = np.einsum("...mk,...mk->...m", weights, weights).cumsum(axis=-1, dtype=float)
    total = np.square(leading[:, held_out:]).sum(axis=(1, 2), dtype=float)
    residuals = np.maximum(total[:, None] - gains, RIDGE * pairs)

    widths = np.arange(1, predictor.shape[2] + 1)
    errors = residuals / (1 - widths / (fitting - 1)) ** 2  # GCV, for each number of components
    errors[..., : pairs - 1] = np.inf
    chosen = widths[errors.argmin(axis=-1)]

    most = chosen.max()
    weights = weights[:, :, :most]
    weights[widths[:most] > chosen[..., None]] = 0
    return _Regression(
        explained=total - errors.min(axis=-1),
        components=np.stack([np.full_like(chosen, pairs), chosen], axis=-1),
        covariance=weights.mT @ weights,
        targets=targets[:, :, :held_out],
        predictions=predictor[:, :held_out, :most] @ weights,
    )


def _better(one: _Regression, other: _Regression) -> _Regression:
    """In each order and fold, the regression that explains more. It is written into ``one``."""
    wins = other.explained > one.explained
    for own, rival in zip(one, other, strict=True):
        own[wins] = rival[wins]
    return one


def _mean_correlation(regression: _Regression) -> Array:
    """Over the canonical pairs and the folds. A pair that does not vary has no correlation."""
    _, directions = np.linalg.eigh(regression.covariance)
    a, b = regression.targets @ directions, regression.predictions @ directions
    a_squares = np.einsum("...nk,...nk->...k", a, a).astype(float)
    b_squares = np.einsum("...nk,...nk->...k", b, b).astype(float)
    products = np.einsum("...nk,...nk->...k", a, b)

    varies = (a_squares > 1e-12) & (b_squares > 1e-12)
    correlations = varies * products / np.sqrt(a_squares * b_squares + 1e-30)
    means = correlations.sum(axis=(1, 2)) / np.maximum(varies.sum(axis=(1, 2)), 1)
    return means.clip(-1, 1)
