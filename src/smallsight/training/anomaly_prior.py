"""A first guess at where the evidence lies, before anything is learnt."""

from collections.abc import Iterable

import cv2
import numpy as np

from smallsight.pixels import Array, resize, to_unit

DERIVATIVES = ((2, 0), (0, 2), (1, 1), (1, 0), (0, 1))
SCALES = (2, 4, 8)
GRID = 24  # cells along each side of the map of what is usual, at the most


class AnomalyPrior:
    """How far each cell of an image stands out, in deviations.

    A cell is compared with its own image, so that grinding marks count for little, and then with
    the same place in the ``samples``, so that outlines and fixtures do.
    """

    def __init__(self, samples: Iterable[Array], cell: int) -> None:
        self.cell = cell
        maps = [_strengths(image, cell) for image in samples]
        rows, columns = np.median([each.shape[:2] for each in maps], axis=0).clip(1, GRID)
        means = [_resized(each, (int(rows), int(columns))) for each in maps]
        squares = [_resized(each * each, (int(rows), int(columns))) for each in maps]
        self.mean = np.mean(means, axis=0)
        variance = (np.mean(squares, axis=0) - self.mean**2).clip(0)
        self.deviation = np.sqrt((variance + variance.mean(axis=(0, 1))) / 2 + 1e-4)

    def __call__(self, image: Array) -> Array:
        found = _strengths(image, self.cell)
        mean, deviation = (_resized(each, found.shape) for each in (self.mean, self.deviation))
        return ((found - mean) / deviation).max(axis=2)


def _strengths(image: Array, cell: int) -> Array:
    """For each cell, scale and direction, the log of its strongest detail against the image's."""
    plane, found = np.log(to_unit(image).clip(0) + np.float32(0.03)), list[Array]()
    for scale in SCALES:
        plane, step = cv2.pyrDown(plane), max(cell // scale, 1)
        smooth, window = cv2.GaussianBlur(plane, (0, 0), 0.7), np.ones((step, step), np.uint8)
        for order in DERIVATIVES:
            detail = abs(cv2.Sobel(smooth, cv2.CV_32F, *order, borderType=cv2.BORDER_REPLICATE))
            peaks = cv2.dilate(detail, window, anchor=(0, 0))[::step, ::step]
            peaks = np.atleast_3d(peaks).max(axis=2)  # over colours
            peaks = np.log(peaks / (peaks.mean() + 1e-4) + 1)
            found.append(nearest_resize(peaks, found[0].shape) if found else peaks)
    return np.dstack(found)


def _resized(maps: Array, shape: tuple[int, ...]) -> Array:
    return np.dstack([resize(np.ascontiguousarray(m), *shape[:2]) for m in maps.transpose(2, 0, 1)])


def nearest_resize(values: Array, shape: tuple[int, ...]) -> Array:
    return cv2.resize(values, (shape[1], shape[0]), interpolation=cv2.INTER_NEAREST_EXACT)
