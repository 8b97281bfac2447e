"""Whether a mirror image belongs to the same class as its original.

Mirroring doubles the data for cars and cats, and ruins it for "b" and "d". So a quick model learns
the classes from the directions of edges, and is then shown mirror images.
"""

from collections.abc import Callable, Sequence
from itertools import compress

import cv2
import numpy as np

from smallsight.backbones.base import FeatureGrid
from smallsight.data.splits import hold_out
from smallsight.heads.kernel_ridge import fit_kernel_ridge
from smallsight.learners.examples import Examples
from smallsight.pixels import Array, resize, shrink_to_fit, to_grey, to_unit

MOST_IMAGES = 1500
HARM = 0.2  # the share of its right answers that a class may lose


def keeps_labels(
    examples: Examples, changes: Sequence[Callable[[Array], Array]], seed: int
) -> list[bool]:
    """For each change, whether it leaves every class as easy to tell as it was."""
    sample = examples.take(np.random.default_rng(seed).permutation(len(examples)) < MOST_IMAGES)
    held = hold_out(sample.labels, sample.groups, 3, seed)
    if not held.any():
        return [False] * len(changes)
    planes = list(sample.map(_small_plane, "Trying mirror images"))
    shown = sample.take(~held)
    features = np.stack([_edge_directions(plane) for plane in compress(planes, ~held)])
    head, _ = fit_kernel_ridge(features, shown.labels, len(shown.classes), shown.folds(seed), seed)

    def is_right(change: Callable[[Array], Array]) -> Array:
        changed = np.stack([_edge_directions(change(plane)) for plane in compress(planes, held)])
        answers = head.score([FeatureGrid(changed[:, None])]).images.argmax(axis=1)
        return answers == sample.labels[held]

    before = is_right(np.asarray)
    return [not _harmed(sample.labels[held], before, is_right(change)) for change in changes]


def _small_plane(image: Array) -> Array:
    return shrink_to_fit(to_grey(to_unit(image)), 128)


def _harmed(labels: Array, before: Array, after: Array) -> bool:
    lost, gained, had = (np.bincount(labels, m) for m in (before & ~after, after & ~before, before))
    harm = lost - gained
    beyond_chance = (harm > 3 * np.sqrt(lost + gained)) | ((harm >= 2) & (harm > 0.9 * had))
    return bool((beyond_chance & (harm > HARM * had)).any())


def _edge_directions(plane: Array) -> Array:
    """The log strength of rises in eight directions, in the whole image and in each ninth."""
    plane = np.ascontiguousarray(plane)
    across, down = (cv2.Sobel(plane, cv2.CV_32F, x, 1 - x) for x in (1, 0))
    slopes = np.dstack([across, down, across + down, across - down])
    cells = np.dstack([resize(np.maximum(sign * slopes, 0), 3, 3) for sign in (1, -1)])
    whole = cells.mean(axis=(0, 1))
    shares = np.tile(whole / (whole.sum() + 1e-6), 9)
    return np.r_[np.log(cells.ravel() + 0.01), shares].astype(np.float32)
