"""The fractal dimension of a whole image, by the method that suits it."""

import numpy as np
from numpy.typing import ArrayLike

from smallsight.errors import ImageError, require_choice
from smallsight.fractal.box_counting import differential_dimension, set_dimension
from smallsight.fractal.surface import as_surface
from smallsight.fractal.variogram import grey_step, variogram_dimension
from smallsight.pixels import Array, as_image, require_side

METHODS = ("auto", "variogram", "dbc", "boxes")
FOREGROUNDS = ("auto", "light", "dark")
SMALLEST_SURFACE = 8


def fractal_dimension(image: ArrayLike, method: str = "auto", foreground: str = "auto") -> float:
    """The dimension of a set (0 to 2) or of a brightness surface (2 to 3).

    Parameters
    ----------
    method
        ``"auto"`` box-counts a boolean or two-valued image as a set, and fits a variogram to any
        other. ``"boxes"`` and ``"variogram"`` force either. ``"dbc"`` is Sarkar and Chaudhuri's
        differential box counting, which reads rough surfaces low.
    foreground
        Which of two values is the set; see :func:`as_set`.

    >>> y, x = np.mgrid[:256, :256]
    >>> round(fractal_dimension((x & y) == 0), 1)  # the Sierpinski triangle
    1.6
    """
    require_choice("method", method, METHODS)
    pixels = as_image(image)
    if method in ("auto", "boxes"):
        mask = as_set(pixels, foreground)
        if mask is not None:
            return set_dimension(mask)
        if method == "boxes":
            raise ImageError("box counting needs a two-valued image; threshold it first")
    surface = as_surface(pixels)
    require_side(surface, SMALLEST_SURFACE, "the dimension of a surface")
    if method == "dbc":
        return differential_dimension(surface)
    return variogram_dimension(surface, grey_step(surface))


def as_set(image: Array, foreground: str = "auto") -> Array | None:
    """The set that a boolean or two-valued image shows; None for any other image.

    By default the set is the True or lighter pixels. Ink on paper is the exception: an image that
    is not boolean, under a quarter dark and mostly light along its border, shows a dark set.
    """
    require_choice("foreground", foreground, FOREGROUNDS)
    if image.dtype == bool and image.ndim == 2:
        return ~image if foreground == "dark" else image
    if len(set(np.atleast_3d(image)[len(image) // 2, :: image.shape[1] // 64 + 1, 0].tolist())) > 2:
        return None  # one row settles it for nearly every photo
    surface = as_surface(image)
    light, dark = surface == surface.max(), surface == surface.min()
    if np.count_nonzero(light) + np.count_nonzero(dark) != surface.size:
        return None
    if foreground == "auto":
        border = np.concatenate([light[0], light[-1], light[:, 0], light[:, -1]])
        is_ink = np.count_nonzero(dark) < dark.size / 4 and border.mean() > 0.5
        return dark if is_ink else light
    return dark if foreground == "dark" else light
