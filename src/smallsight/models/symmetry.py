"""Whether a mirror image belongs to the same class as its original.

Mirroring doubles the data for cars and cats, and ruins it for "b" and "d". So a quick model learns
the classes from the directions of edges, and is then shown mirror images.
"""

from collections.abc import Callable

import cv2
import numpy as np

from smallsight.data.splits import hold_out
from smallsight.models.base import Examples
from smallsight.models.kernel_ridge import fit_ridge, ridge_logits
from smallsight.pixels import Array, resize, shrink_to_fit, to_grey, to_unit

MOST_IMAGES = 1500
HARM = 0.2  # the share of its right answers that a class may lose


def keeps_labels(examples: Examples, change: Callable[[Array], Array], seed: int) -> bool:
    order = np.random.default_rng(seed).permutation(len(examples))
    sample = examples.take(order < MOST_IMAGES)
    held = hold_out(sample.labels, sample.groups, 3, seed)
    if not held.any():
        return False
    known, shown = sample.take(~held), sample.take(held)
    features = np.stack([_edge_directions(image) for image in known.inputs])
    model = fit_ridge(features, known.labels, known.groups, len(known.classes), seed)

    def right(images: list[Array]) -> Array:
        logits = ridge_logits(np.stack([_edge_directions(image) for image in images]), model)
        return logits.argmax(axis=1) == shown.labels

    before, after = right(shown.inputs), right([change(image) for image in shown.inputs])
    lost, gained, had = (
        np.bincount(shown.labels, mask) for mask in (before & ~after, after & ~before, before)
    )
    harm = lost - gained
    beyond_chance = (harm > 3 * np.sqrt(lost + gained)) | ((harm >= 2) & (harm > 0.9 * had))
    return not (beyond_chance & (harm > HARM * had)).any()


def _edge_directions(image: Array) -> Array:
    """The log strength of rises in eight directions, in the whole image and in each ninth."""
    plane = shrink_to_fit(to_grey(to_unit(np.ascontiguousarray(image))), 128)
    across, down = (cv2.Sobel(plane, cv2.CV_32F, x, 1 - x) for x in (1, 0))
    slopes = np.dstack([across, down, across + down, across - down])
    cells = np.dstack([resize(np.maximum(sign * slopes, 0), 3, 3) for sign in (1, -1)])
    whole = cells.mean(axis=(0, 1))
    shares = np.tile(whole / (whole.sum() + 1e-6), 9)
    return np.r_[np.log(cells.ravel() + 0.01), shares].astype(np.float32)
