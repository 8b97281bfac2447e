"""Lacunarity: how unevenly an image's mass is spread (Allain and Cloitre's gliding box)."""

import cv2
import numpy as np
from numpy.typing import ArrayLike

from smallsight.errors import require_whole
from smallsight.fractal.dimension import as_set
from smallsight.pixels import as_image, require_side, to_grey, to_kernel_type

BAND_PIXELS = 1 << 16


def lacunarity(image: ArrayLike, box: int = 8, foreground: str = "auto") -> float:
    """E[M^2] / E[M]^2 of the mass M in a ``box`` x ``box`` square at every position.

    Mass is the number of pixels of a set, or else the summed brightness, counted from the darkest
    pixel where that is negative. An even image gives 1, and gaps raise it.

    >>> lacunarity(np.eye(4, dtype=bool), box=1)
    4.0
    """
    require_whole("box", box, 1)
    pixels = as_image(image)
    require_side(pixels, box, f"a gliding box of {box}")
    mask = as_set(pixels, foreground)
    mass = to_grey(to_kernel_type(pixels if mask is None else mask))
    if (darkest := mass.min()) < 0:
        mass = mass - darkest
    rows, columns = (side - box + 1 for side in mass.shape)
    band = max(BAND_PIXELS // mass.shape[1], 4 * box)
    total = squares = 0.0
    for top in range(0, rows, band):
        strip = mass[top : top + band + box - 1]
        sums = cv2.boxFilter(strip, cv2.CV_64F, (box, box), anchor=(0, 0), normalize=False)
        inside = sums[: len(strip) - box + 1, :columns]
        total += float(inside.sum())
        squares += float(np.einsum("ij,ij->", inside, inside))
    return squares * rows * columns / total**2 if total else 1.0
