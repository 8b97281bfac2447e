"""Whether a mirror image belongs to the same class as its original.

Mirroring doubles the data for cars and cats, and ruins it for "b" and "d". So a quick model learns
the classes from the directions of edges, and is then shown mirror images.
"""

from collections.abc import Callable, Sequence
from itertools import compress

import cv2
import numpy as np

from smallsight.data.splits import hold_out
from smallsight.models.base import Examples
from smallsight.models.kernel_ridge import fit_ridge, ridge_logits
from smallsight.parallel import ordered_map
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
    planes = list(
        ordered_map(lambda image: shrink_to_fit(to_grey(to_unit(image)), 128), sample.inputs)
    )
    features = np.stack([_edge_directions(plane) for plane in planes])
    labels, groups = sample.labels, sample.groups
    model, _ = fit_ridge(features[~held], labels[~held], groups[~held], len(sample.classes), seed)
    before, verdicts = ridge_logits(features[held], model).argmax(axis=1) == labels[held], []
    for change in changes:
        changed = np.stack([_edge_directions(change(plane)) for plane in compress(planes, held)])
        after = ridge_logits(changed, model).argmax(axis=1) == labels[held]
        verdicts.append(not _harmed(labels[held], before, after))
    return verdicts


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
