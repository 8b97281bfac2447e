"""Kernel ridge classification of whole images, on a bounded number of landmarks.

This is the Nystrom method. It has a closed form, so cross-validation costs little more than one
fit, and the cost is linear in the number of images.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from smallsight.backbones.base import FeatureGrid
from smallsight.data.splits import by_turns
from smallsight.heads.base import Head, HeadScores
from smallsight.heads.standardize import fit_scaling, standardize
from smallsight.parts import rounded
from smallsight.pixels import Array

LANDMARKS = 768  # more fit large sets better, and the time to train grows with their square
SHARPNESS = 0.3  # of the Gaussian kernel, per unit of mean squared difference
PENALTIES = (0.01, 0.1, 1.0)
"""The solutions for these are averaged. Picking the best would flatter the held-out scores."""
JITTER = 1e-3  # keeps the system solvable where landmarks coincide


@dataclass(frozen=True, eq=False)
class KernelRidge(Head):
    """Scores the mean of an image's cells.

    Attributes
    ----------
    columns, centre, gain
        Shape (features used,): which features are used, and how they are standardized.
    landmarks
        Shape (landmarks, features used).
    weights, offsets
        Shapes (landmarks, classes) and (classes,).
    """

    columns: Array
    centre: Array
    gain: Array
    landmarks: Array
    weights: Array
    offsets: Array

    def score(self, grids: Sequence[FeatureGrid]) -> HeadScores:
        features = np.take(grids[-1].values.mean(axis=1), self.columns, axis=1)
        points = standardize(features, self.centre, self.gain)
        return HeadScores(gaussian_kernel(points, self.landmarks) @ self.weights + self.offsets)


def gaussian_kernel(points: Array, landmarks: Array) -> Array:
    """The likeness of each point to each landmark: shape (points, landmarks)."""
    point_lengths = (points * points).sum(axis=1, keepdims=True)
    landmark_lengths = np.einsum("ij,ij->i", landmarks, landmarks)
    squared_distances = point_lengths + landmark_lengths + (-2 * points) @ landmarks.T
    return np.exp(squared_distances * (-SHARPNESS / max(landmarks.shape[1], 1)))


def fit_kernel_ridge(
    features: Array, labels: Array, classes: int, folds: Array, seed: int
) -> tuple[KernelRidge, Array]:
    """Fit a head to all the images.

    Parameters
    ----------
    features, labels, folds
        Shapes (images, features), (images,) and (images,).

    Returns
    -------
    head
    out_of_fold
        Shape (images, classes): each image's scores from a fit without the labels of its fold.
    """
    centre, gain = fit_scaling(features)
    columns = np.flatnonzero(gain)
    centre, gain = centre[columns], gain[columns]
    points = standardize(features[:, columns], centre, gain)
    chosen = by_turns(labels, np.random.default_rng(seed))[:LANDMARKS]
    landmarks = rounded(points[chosen]).astype(np.float64)
    smoothness = gaussian_kernel(landmarks, landmarks) + JITTER * np.eye(len(landmarks))
    shares = np.bincount(labels, minlength=classes) / len(labels)
    targets = np.eye(classes)[labels] - shares

    def solve(gram: Array, moment: Array) -> Array:
        solutions = [np.linalg.solve(gram + penalty * smoothness, moment) for penalty in PENALTIES]
        return np.mean(solutions, axis=0)

    # The sums over all folds less those of one fold are the sums for a fit without it.
    masks = [folds == fold for fold in np.unique(folds)]
    kernels = [gaussian_kernel(points[mask].astype(np.float64), landmarks) for mask in masks]
    grams = [kernel.T @ kernel for kernel in kernels]
    moments = [kernel.T @ targets[mask] for kernel, mask in zip(kernels, masks, strict=True)]
    gram, moment = np.sum(grams, axis=0), np.sum(moments, axis=0)
    out_of_fold = np.empty_like(targets)
    for fold, mask in enumerate(masks):
        out_of_fold[mask] = kernels[fold] @ solve(gram - grams[fold], moment - moments[fold])

    weights, offsets = solve(gram, moment).astype(np.float32), shares.astype(np.float32)
    head = KernelRidge(columns, centre, gain, landmarks.astype(np.float32), weights, offsets)
    return head, out_of_fold + shares
