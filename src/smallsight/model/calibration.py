"""Turning scores into probabilities that mean what they say."""

from collections.abc import Sequence

import numpy as np

from smallsight.pixels import Array
from smallsight.probability import log_sum_exp, softmax

LEAST_SLOPE = 1e-3  # so that calibration never reverses or erases a head's ranking
LOOSE_PRIOR = 1e-6  # leaves slopes to the data


def log_loss(logits: Array, targets: Array) -> float:
    """The mean cross-entropy of logits against target probabilities, both (images, classes)."""
    return float((log_sum_exp(logits) - (logits * targets).sum(axis=1)).mean())


def soft_targets(labels: Array, classes: int) -> Array:
    """Platt's targets: after n right answers, the next is right (n + 1) / (n + 2) of the time."""
    doubt = 1 / (np.bincount(labels, minlength=classes)[labels] + 2.0)
    targets = np.repeat(doubt[:, None] / max(classes - 1, 1), classes, axis=1)
    targets[np.arange(len(labels)), labels] = 1 - doubt
    return targets


def fit_calibration(
    scores: Sequence[Array], labels: Array, groups: Array, slope_prior: float = LOOSE_PRIOR
) -> tuple[Array, Array]:
    """The slopes and offsets for which ``softmax(sum(slope * scores) + offsets)`` fits best.

    Parameters
    ----------
    scores
        For each head, shape (images, classes). They must come from images that the head was not
        fitted to.
    labels, groups
        Shape (images,). The priors count for more the fewer the groups are.
    slope_prior
        The precision of a Gaussian prior that draws the heads towards an equal say. The offsets
        have a unit Gaussian prior.

    Returns
    -------
    slopes, offsets
        Shapes (heads,) and (classes,). The slopes are positive.
    """
    from scipy.optimize import minimize

    stacked = np.stack(scores).astype(np.float64)
    heads, count, classes = stacked.shape
    stacked -= stacked.mean(axis=2, keepdims=True)
    units = stacked.std(axis=(1, 2))
    units[units == 0] = 1
    stacked /= units[:, None, None]
    targets, objects = soft_targets(labels, classes), len(np.unique(groups))

    def loss_and_gradient(point: Array) -> tuple[float, Array]:
        slopes, offsets = point[:heads], point[heads:]
        logits = np.tensordot(slopes, stacked, 1) + offsets
        errors = (softmax(logits) - targets) / count
        spread = slopes - slopes.mean()
        penalty = (slope_prior * spread @ spread + offsets @ offsets) / (2 * objects)
        by_slopes = np.tensordot(stacked, errors, 2) + slope_prior * spread / objects
        by_offsets = errors.sum(axis=0) + offsets / objects
        return log_loss(logits, targets) + penalty, np.concatenate([by_slopes, by_offsets])

    start = np.concatenate([np.full(heads, 1 / heads), np.zeros(classes)])
    bounds = [(LEAST_SLOPE, None)] * heads + [(None, None)] * classes
    best = minimize(loss_and_gradient, start, jac=True, bounds=bounds, tol=1e-10).x
    return best[:heads] / units, best[heads:]
