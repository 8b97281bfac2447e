"""The hand-made features that the fractal paper compares layers with (its section 4.2.1).

Each takes a grey image from 0 to 1.
"""

from collections.abc import Callable
from functools import partial

import cv2
import numpy as np

from smallsight.fractal.zfrac import window_sizes, zfrac
from smallsight.pixels import Array

type Feature = Callable[[Array], Array]

GREY_LEVELS = 32
GLCM_PROPERTIES = ("contrast", "dissimilarity", "homogeneity", "energy", "correlation")
MIXED_UNITS = ("glcm",)  # so each of their values is standardized over the images


def built_in(shape: tuple[int, ...]) -> dict[str, Feature]:
    """Every feature by its name, for images of this height and width."""
    from skimage.filters import prewitt_h, prewitt_v

    fractal = {f"zfrac-{w}": partial(zfrac, windows=[w]) for w in window_sizes(shape)}
    others = {"glcm": glcm, "harris": harris, "hog": hog}
    return {**fractal, **others, "prewitt-h": prewitt_h, "prewitt-v": prewitt_v}


def glcm(plane: Array) -> Array:
    """Five of Haralick's properties, at distances of 1, 2 and 4 pixels in four directions."""
    from skimage.feature import graycomatrix, graycoprops

    levels = (plane * GREY_LEVELS).clip(0, GREY_LEVELS - 1).astype(np.uint8)
    angles = np.arange(4) * np.pi / 4
    counts = graycomatrix(levels, [1, 2, 4], angles, GREY_LEVELS, symmetric=True, normed=True)
    return np.ravel([graycoprops(counts, name) for name in GLCM_PROPERTIES])


def harris(plane: Array) -> Array:
    """The corner response at every pixel."""
    return cv2.cornerHarris(plane, 3, 3, 0.04)


def hog(plane: Array) -> Array:
    """Nine orientations in cells of 16 pixels, or of a quarter of a small image, in 2x2 blocks."""
    from skimage import feature

    cell = min(16, min(plane.shape) // 4)
    return feature.hog(plane, 9, (cell, cell), (2, 2))
