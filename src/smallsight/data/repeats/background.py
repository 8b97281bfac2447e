"""Blanking the background that a fixed camera shows in every frame.

Two frames of an object that has moved agree best where they stand still, and so would any two
frames of that camera. Without the background, the object decides.
"""

from collections import Counter
from collections.abc import Sequence

import cv2
import numpy as np

from smallsight.parallel import ordered_map
from smallsight.pixels import Array

# The background is the median of this many frames. More give a cleaner one, more slowly.
SAMPLED_FRAMES = 63
# A pixel is background where the frame correlates this well with it, over this many pixels around.
# Lower and wider values also blank noisy frames, and eat into the object.
BACKGROUND_CORRELATION, WINDOW_SIGMA = 0.5, 1.5
# Narrower gaps in the foreground are filled, and then narrower specks of it are dropped, in pixels.
# Larger values clean up more, and lose thin objects.
GAP, SPECK = 5, 9
# A frame is blanked wholly if less than this share is left. A lower one finds smaller objects, and
# takes more of the similar defects on parts of one design for one object.
LEAST_FOREGROUND = 0.05
# A background is fixed if half of all pixels correlate this well with it. A lower value also takes
# the shared outline of look-alike parts for one, and then the search is made twice in vain.
FIXED_CORRELATION = 0.93


def without_background(details: Sequence[Array]) -> list[Array] | None:
    """Set to zero what the thumbnails of the commonest shape have in common.

    Parameters
    ----------
    details
        The thumbnails of the images' fingerprints.

    Returns
    -------
    list or None
        A thumbnail for each, which is a single blank pixel where no foreground was found. It is
        None if there is no fixed background, or most frames show nothing else.
    """
    shape = Counter(detail.shape for detail in details).most_common(1)[0][0]
    frames = [detail for detail in details if detail.shape == shape]
    sample = frames[:: len(frames) // SAMPLED_FRAMES + 1]
    background = np.median(sample, axis=0).astype(np.float32)
    background_energy = _local_mean(background * background)
    blank = np.zeros((1, 1), np.int8)

    def correlation(detail: Array) -> Array:
        frame = detail.astype(np.float32)
        spread = np.sqrt(_local_mean(frame * frame) * background_energy)
        return _local_mean(frame * background) / (spread + 1e-6)

    def foreground(detail: Array) -> Array:
        if detail.shape != shape:
            return blank
        differs = correlation(detail) < BACKGROUND_CORRELATION
        filled = cv2.morphologyEx(differs.view(np.uint8), cv2.MORPH_CLOSE, np.ones((GAP, GAP)))
        kept = cv2.morphologyEx(filled, cv2.MORPH_OPEN, np.ones((SPECK, SPECK))).astype(bool)
        return detail * kept if kept.mean() >= LEAST_FOREGROUND else blank

    is_fixed = np.median([correlation(frame) for frame in sample]) >= FIXED_CORRELATION
    has_objects = np.mean([foreground(frame) is not blank for frame in sample]) > 0.5
    if not (is_fixed and has_objects):
        return None
    return list(ordered_map(foreground, details))


def _local_mean(values: Array) -> Array:
    return cv2.GaussianBlur(values, (0, 0), WINDOW_SIGMA)
