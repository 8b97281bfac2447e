"""Turning scores into probabilities that mean what they say."""

import numpy as np

from smallsight.pixels import Array
from smallsight.probability import softmax

LEAST_SLOPE = 1e-3


def log_loss(logits: Array, targets: Array) -> float:
    """Mean cross-entropy against rows of target probabilities."""
    shifted = logits - logits.max(axis=1, keepdims=True)
    return float((np.log(np.exp(shifted).sum(axis=1)) - (shifted * targets).sum(axis=1)).mean())


def soft_targets(labels: Array, classes: int) -> Array:
    """Platt's targets: after n right answers, the next is right (n + 1) / (n + 2) of the time."""
    doubt = 1 / (np.bincount(labels, minlength=classes)[labels] + 2.0)
    targets = np.repeat(doubt[:, None] / (classes - 1), classes, axis=1)
    targets[np.arange(len(labels)), labels] = 1 - doubt
    return targets


def fit_calibration(
    scores: Array, labels: Array, groups: Array | None = None
) -> tuple[float, Array]:
    """The slope and class offsets that make ``softmax(slope * scores + offsets)`` fit best.

    ``scores`` must come from images that the scorer was not fitted to. The slope stays positive,
    and a unit Gaussian prior keeps the offsets modest where objects are few.
    """
    count, classes = scores.shape
    targets = soft_targets(labels, classes)
    centred = scores.astype(np.float64) - scores.mean(axis=1, keepdims=True)
    unit = float(centred.std()) or 1.0
    centred /= unit
    prior = np.r_[1e-6, np.ones(classes)] / (count if groups is None else len(np.unique(groups)))

    def loss(point: Array) -> float:
        return log_loss(point[0] * centred + point[1:], targets) + float(prior @ point**2) / 2

    point = np.r_[1.0, np.zeros(classes)]
    for _ in range(50):  # Newton's method, halving a step until it helps
        chances = softmax(point[0] * centred + point[1:])
        errors = chances - targets
        gradient = np.r_[(errors * centred).sum(), errors.sum(axis=0)] / count + prior * point
        offsets = centred - (chances * centred).sum(axis=1, keepdims=True)
        hessian = np.empty((classes + 1, classes + 1))
        hessian[0, 0] = (chances * offsets**2).sum()
        hessian[0, 1:] = hessian[1:, 0] = (chances * offsets).sum(axis=0)
        hessian[1:, 1:] = np.diag(chances.sum(axis=0)) - chances.T @ chances
        hessian = hessian / count + np.diag(prior)
        step = np.linalg.solve(hessian, gradient)
        if point[0] - step[0] < LEAST_SLOPE:
            step[0] = point[0] - LEAST_SLOPE
            step[1:] = np.linalg.solve(hessian[1:, 1:], gradient[1:] - hessian[1:, 0] * step[0])
        before = loss(point)
        while loss(point - step) > before and abs(step).max() > 1e-9:
            step /= 2
        point -= step
        if abs(step).max() < 1e-6:
            break
    return float(point[0]) / unit, point[1:]
