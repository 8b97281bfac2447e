"""An image's coarse layout, which finds views that differ by mirroring, quarter turns or size.

Keypoints need distinct spots. The layout also serves for tiny, smooth or stretched images.
"""

import cv2
import numpy as np

from smallsight.pixels import Array

# More frequencies tell more images apart, and tolerate smaller shifts.
FREQUENCIES = 16

_BELOW_DIAGONAL = np.tri(FREQUENCIES, k=-1, dtype=bool)
_SAME = np.ones(FREQUENCIES, np.float32)
_MIRRORED = np.resize(np.array([1, -1], np.float32), FREQUENCIES)
# Mirroring an axis negates its odd frequencies. The order is: none, x, y, both.
_MIRRORINGS = np.array(
    [np.outer(down, across).ravel() for down in (_SAME, _MIRRORED) for across in (_SAME, _MIRRORED)]
)


def find_layout(detail: Array) -> Array:
    """The lowest frequencies of a thumbnail's cosine transform.

    Parameters
    ----------
    detail
        A fingerprint's thumbnail, of shape (height, width).

    Returns
    -------
    Array
        Shape (FREQUENCIES, FREQUENCIES), of unit norm, or zero for a blank image.
    """
    side = 2 * FREQUENCIES
    doubled = cv2.resize(detail.astype(np.float32), (2 * side, 2 * side))
    square = cv2.resize(doubled, (side, side), interpolation=cv2.INTER_AREA)
    layout = cv2.dct(square)[:FREQUENCIES, :FREQUENCIES]
    # Square roots keep the few strong frequencies of a shared outline from deciding.
    layout = np.sign(layout) * np.sqrt(np.abs(layout))
    return layout / (np.linalg.norm(layout) + 1e-9)


def pose_invariant(layout: Array) -> Array:
    """A unit vector that is the same for all eight mirrorings and quarter turns of a layout."""
    strength = np.abs(layout)
    shared, different = strength + strength.T, np.abs(strength - strength.T)
    vector = np.where(_BELOW_DIAGONAL, different - different.mean(), shared - shared.mean())
    return vector.ravel() / (np.linalg.norm(vector) + 1e-9)


def match_layouts(layouts: Array, shapes: Array, pairs: Array) -> tuple[Array, Array]:
    """Find the best of the eight mirrorings and quarter turns for each pair of images.

    Parameters
    ----------
    layouts
        Those of all the images, stacked.
    shapes
        The height and width of every thumbnail, of shape (images, 2).
    pairs
        Indices of images, of shape (pairs, 2).

    Returns
    -------
    correlations
        Of the layouts in that pose, of shape (pairs,).
    transforms
        Affine maps from the whole first thumbnail to the whole second, of shape (pairs, 2, 3).
    """
    first, second = layouts[pairs.T].astype(np.float32)
    products = np.stack([first * second, first.mT * second], axis=1)
    correlations = (products.reshape(-1, FREQUENCIES**2) @ _MIRRORINGS.T).reshape(-1, 8)
    pose = correlations.argmax(axis=1)

    signs = np.stack([1 - 2 * (pose & 1), 1 - (pose & 2)], axis=1)
    axes = np.where(pose[:, None, None] >= 4, np.eye(2)[::-1], np.eye(2))
    own_size, other_size = shapes[pairs.T][..., ::-1]
    linear = (signs * other_size)[:, :, None] * axes / own_size[:, None, :]
    own_centre, other_centre = (own_size[..., None] - 1) / 2, (other_size[..., None] - 1) / 2
    shift = other_centre - linear @ own_centre
    return correlations.max(axis=1), np.concatenate([linear, shift], axis=2, dtype=np.float32)
