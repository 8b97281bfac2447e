"""Telling a drawing from a photo, when JPEG or antialiasing has given it more than two values.

A drawing has two levels, ink and paper. Antialiasing puts grey pixels along its edges, and JPEG
puts ripples near them, but neither changes anything far from an edge. A photo has grey areas, or
grain.
"""

import cv2
import numpy as np

from smallsight.compiling import compiled
from smallsight.pixels import Array

GREY = (0.3, 0.7)  # the part of the range that is neither ink nor paper, nor a ripple on them
LEAST_INK = 24  # pixels. Fewer are a highlight or a peak, and not a drawing
EDGE_WINDOW = 5  # a pixel is at an edge if the pixels in a window this wide ...
EDGE_CONTRAST = 0.4  # ... differ by this share of the range. Less would let in blurred photos
MOST_GREY = 0.28  # of the pixels. Dense drawings come near this, and uniform noise has 0.4
RIPPLE_REACH = 16  # how far JPEG spreads an edge, in pixels: one block of colour
MOST_CHANGES = 0.002  # between neighbours beyond that reach. More would let in faint structure
LEAST_FAR = 0.1  # the share of pixels beyond that reach from which flatness can be judged
PURE = 0.5  # without them, a drawing has this share of pure ink and paper, ...
VALLEY = 0.12  # ... or at most this many pixels midway between the two, for each of the rarer
SMALLEST_DENSE = 48  # pixels a side. A smaller crop of a photo often has such a valley too
STRAYS = 0.03  # grey pixels away from any edge, as a share of the pixels at one
SAMPLES_ACROSS = 16  # of the first look, which settles nearly every photo


def is_drawing(plane: Array) -> bool:
    """Whether brightness of shape (H, W) shows two levels, apart from soft edges and ripples."""
    if plane.dtype not in (np.uint8, np.uint16, np.float32, np.float64):
        plane = plane.astype(np.float64)
    if _sample_shows_a_photo(plane):
        return False
    levels = to_levels(plane)
    light = levels > 127
    if not LEAST_INK <= np.count_nonzero(light) <= light.size - LEAST_INK:
        return False
    window = np.ones((EDGE_WINDOW, EDGE_WINDOW), np.uint8)
    at_edge = cv2.morphologyEx(levels, cv2.MORPH_GRADIENT, window) >= 255 * EDGE_CONTRAST
    grey = (levels > 255 * GREY[0]) & (levels < 255 * GREY[1])
    if np.count_nonzero(grey) > MOST_GREY * grey.size:
        return False
    if np.count_nonzero(grey & ~at_edge) > STRAYS * np.count_nonzero(at_edge):
        return False

    reach = np.ones((2 * RIPPLE_REACH + 1, 2 * RIPPLE_REACH + 1), np.uint8)
    far = cv2.dilate(at_edge.view(np.uint8), reach) == 0
    if np.count_nonzero(far) < LEAST_FAR * far.size:
        return _has_two_peaks(levels)  # a dense drawing, and not a tiny photo
    return _is_flat(plane[far & light]) and _is_flat(plane[far & ~light])


def to_levels(values: Array) -> Array:
    """An image's or a volume's own range of values, stretched over the bytes 0 to 255."""
    rows = values.reshape(-1, values.shape[-1])
    levels = np.empty(rows.shape, np.uint8)
    return cv2.normalize(rows, levels, 0, 255, cv2.NORM_MINMAX, cv2.CV_8U).reshape(values.shape)


def otsu_threshold(values: Array) -> float:
    """The value that best splits an image or a volume into dark and light (Otsu, 1979).

    >>> round(otsu_threshold(np.array([[10, 20, 200, 210]], np.uint8)))
    110
    """
    darkest, lightest = float(values.min()), float(values.max())
    levels = to_levels(values).reshape(-1, values.shape[-1])
    last_dark, _ = cv2.threshold(levels, 0, 255, cv2.THRESH_OTSU)
    first_light = levels.min(where=levels > last_dark, initial=255)
    return darkest + (last_dark + float(first_light)) / 2 * (lightest - darkest) / 255


def _has_two_peaks(levels: Array) -> bool:
    """Whether the histogram is piled at its two ends, or has a deep valley between two peaks."""
    shares = np.bincount(levels.ravel(), minlength=256) / levels.size
    if shares[0] + shares[255] > PURE:
        return True
    if min(levels.shape) < SMALLEST_DENSE:
        return False
    ink = np.average(np.arange(128), weights=shares[:128])
    paper = np.average(np.arange(128, 256), weights=shares[128:])
    third = (paper - ink) / 3
    valley = shares[round(ink + third) : round(paper - third) + 1].sum()
    rarer = min(shares[:128].sum(), shares[128:].sum())
    return bool(valley < VALLEY * rarer)


def _is_flat(values: Array) -> bool:
    changes = np.count_nonzero(values[1:] != values[:-1])
    return bool(changes <= MOST_CHANGES * len(values))


@compiled
def _sample_shows_a_photo(plane: Array) -> bool:
    """Whether a grid of small windows shows the rules broken by a wide margin."""
    height, width = plane.shape
    rows = range(0, height - EDGE_WINDOW + 1, height // SAMPLES_ACROSS + 1)
    columns = range(0, width - EDGE_WINDOW + 1, width // SAMPLES_ACROSS + 1)
    count = len(rows) * len(columns)
    centres, spans = np.empty(count), np.empty(count)
    darkest = lightest = plane[0, 0]
    index = 0
    for top in rows:
        for left in columns:
            low = high = plane[top, left]
            for y in range(top, top + EDGE_WINDOW):
                for x in range(left, left + EDGE_WINDOW):
                    low, high = min(low, plane[y, x]), max(high, plane[y, x])
            centres[index] = plane[top + EDGE_WINDOW // 2, left + EDGE_WINDOW // 2]
            spans[index] = high - low
            darkest, lightest = min(darkest, low), max(lightest, high)
            index += 1

    relief = float(lightest) - float(darkest)
    flat = grey = grey_areas = 0
    for index in range(count):
        is_grey = GREY[0] * relief < centres[index] - darkest < GREY[1] * relief
        flat += spans[index] == 0
        grey += is_grey
        grey_areas += is_grey and spans[index] < EDGE_CONTRAST * relief
    if flat > count / 4:
        return False  # the windows may have missed a sparse drawing's ink, and so its true range
    return grey_areas > 2 * STRAYS * count or grey > (MOST_GREY + 3 * STRAYS) * count
