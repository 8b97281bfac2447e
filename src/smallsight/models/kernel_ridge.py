"""Kernel ridge classification on a bounded number of landmarks (the Nystrom method).

It has a closed form, so tuning and calibrating by cross-validation cost little more than one fit,
and the cost is linear in the number of examples.
"""

import numpy as np

from smallsight.data.splits import assign_folds, by_turns
from smallsight.models.calibration import fit_calibration, log_loss, soft_targets
from smallsight.models.standardize import fit_scaling, standardize
from smallsight.pixels import Array

LANDMARKS = 768
SHARPNESS = 0.3  # of the Gaussian kernel, per unit of mean squared difference
PENALTIES = (0.01, 0.1, 1.0)
FOLDS = 5


def ridge_logits(features: Array, tensors: dict[str, Array]) -> Array:
    points = standardize(features[:, tensors["columns"]], tensors)
    return gaussian_kernel(points, tensors["landmarks"]) @ tensors["weights"] + tensors["offsets"]


def gaussian_kernel(points: Array, landmarks: Array) -> Array:
    distances = points @ landmarks.T
    distances *= -2
    distances += np.einsum("ij,ij->i", points, points)[:, None]
    distances += np.einsum("ij,ij->i", landmarks, landmarks)
    distances *= -SHARPNESS / max(points.shape[1], 1)
    return np.exp(distances, out=distances)


def fit_ridge(
    features: Array, labels: Array, groups: Array, classes: int, seed: int
) -> tuple[dict[str, Array], Array]:
    """The tensors for :func:`ridge_logits`, and the out-of-fold logits that they were tuned on."""
    scaling = fit_scaling(features)
    columns = np.flatnonzero(scaling["gain"])
    scaling = {name: values[columns] for name, values in scaling.items()}
    points = standardize(features[:, columns], scaling)
    landmarks = points[by_turns(labels, np.random.default_rng(seed))[:LANDMARKS]].astype(np.float64)
    smoothness = gaussian_kernel(landmarks, landmarks) + 1e-3 * np.eye(len(landmarks))
    shares = np.bincount(labels, minlength=classes) / len(labels)
    targets = np.eye(classes)[labels] - shares

    fold_of = assign_folds(labels, groups, FOLDS, seed)
    masks = [fold_of == fold for fold in np.unique(fold_of)]
    kernels = [gaussian_kernel(points[mask].astype(np.float64), landmarks) for mask in masks]
    grams = [kernel.T @ kernel for kernel in kernels]
    moments = [kernel.T @ targets[mask] for kernel, mask in zip(kernels, masks, strict=True)]
    gram, moment = np.sum(grams, axis=0), np.sum(moments, axis=0)

    def trial(penalty: float) -> tuple[float, float, float, Array, Array]:
        system, scores = gram + penalty * smoothness, np.empty_like(targets)
        for fold, mask in enumerate(masks):
            weights = np.linalg.solve(system - grams[fold], moment - moments[fold])
            scores[mask] = kernels[fold] @ weights
        slope, offsets = fit_calibration(scores + shares, labels)
        offsets = offsets + slope * shares
        loss = log_loss(slope * scores + offsets, soft_targets(labels, classes))
        return loss, penalty, slope, offsets, scores

    _, penalty, slope, offsets, scores = min(map(trial, PENALTIES))
    weights = slope * np.linalg.solve(gram + penalty * smoothness, moment)
    fitted = {"landmarks": landmarks, "weights": weights, "offsets": offsets}
    tensors = {name: values.astype(np.float32) for name, values in fitted.items()}
    return {"columns": columns, **scaling, **tensors}, slope * scores + offsets
