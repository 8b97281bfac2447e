"""The fractal dimension of an image or a volume, by the method that suits it."""

import numpy as np
from numpy.typing import ArrayLike

from smallsight.errors import ImageError, InputError, require_choice
from smallsight.fractal.box_counting import box_counting_law, fixed_grid_law
from smallsight.fractal.differential import differential_law
from smallsight.fractal.dimension_fit import DimensionFit
from smallsight.fractal.scaling import Scales, ScalingLaw
from smallsight.fractal.specimen import Specimen, Threshold, prepare
from smallsight.fractal.surface import as_surface
from smallsight.fractal.variogram import variogram_law
from smallsight.pixels import require_side

SET_METHODS = ("boxes", "grid")
SURFACE_METHODS = ("variogram", "dbc")
METHODS = ("auto", *SURFACE_METHODS, *SET_METHODS)
SMALLEST_SURFACE = 8


def fractal_dimension(
    image: ArrayLike,
    method: str = "auto",
    foreground: str = "auto",
    *,
    threshold: Threshold = "auto",
    region: ArrayLike | None = None,
    scales: Scales | None = None,
) -> float:
    """The dimension of a set (0 to 2, or to 3 in a volume) or of a brightness surface (2 to 3).

    This is the number alone. :func:`measure_dimension` takes the same parameters, and also gives
    the counts, the fit and its plot.

    >>> y, x = np.mgrid[:256, :256]
    >>> round(fractal_dimension((x & y) == 0), 1)  # the Sierpinski triangle
    1.6
    """
    specimen = prepare(image, foreground, threshold_for(method, threshold), region)
    return _scaling_law(specimen, _method_for(specimen, method), scales).dimension


def measure_dimension(
    image: ArrayLike,
    method: str = "auto",
    foreground: str = "auto",
    *,
    threshold: Threshold = "auto",
    region: ArrayLike | None = None,
    scales: Scales | None = None,
) -> DimensionFit:
    """Measure a fractal dimension, and keep all that it rests on.

    Parameters
    ----------
    image
        Shape (H, W), (H, W, 3) for colour, or (D, H, W) for a volume. The masked pixels of a
        masked array are left out.
    method
        ``"auto"`` takes ``"boxes"`` for a set and ``"variogram"`` for a surface. ``"grid"`` is
        textbook box counting on one grid, with no corrections. ``"dbc"`` is Sarkar and Chaudhuri's
        differential box counting, which reads rough surfaces low.
    foreground
        Whether the set is the ``"light"`` or the ``"dark"`` pixels. ``"auto"`` takes the True or
        light ones, unless the image shows dark ink on paper.
    threshold
        A number makes a set of any image: pixels above it are light. ``"otsu"`` finds that number.
        ``"auto"`` makes a set of a two-valued image, and of a drawing that was antialiased or
        saved as JPEG. ``"none"`` keeps the grey levels.
    region
        The region of interest: True or nonzero where the image is to be measured, with the shape
        (H, W) or that of the volume.
    scales
        The smallest and the largest box or lag to fit, in pixels, or a list of three or more.

    Returns
    -------
    DimensionFit
        The dimension, its interval and R squared, the values at each size, and ``.plot()``.

    Examples
    --------
    >>> y, x = np.mgrid[:256, :256]
    >>> fit = measure_dimension((x & y) == 0, "grid", scales=(2, 16))
    >>> round(fit.dimension, 3), fit.values[fit.fitted].tolist()
    (1.585, [2187.0, 729.0, 243.0, 81.0])
    """
    specimen = prepare(image, foreground, threshold_for(method, threshold), region)
    return fit_dimension(specimen, method, scales)


def fit_dimension(specimen: Specimen, method: str, scales: Scales | None) -> DimensionFit:
    """:func:`measure_dimension`, for an image that is already prepared."""
    method = _method_for(specimen, method)
    return DimensionFit.from_law(_scaling_law(specimen, method, scales), method, specimen)


def threshold_for(method: str, threshold: Threshold) -> Threshold:
    """The threshold to prepare an image with. The methods for surfaces keep its grey levels."""
    require_choice("method", method, METHODS)
    if method not in SURFACE_METHODS:
        return threshold
    if threshold not in ("auto", "none"):
        raise InputError(
            f"a threshold makes a set, but the method {method!r} measures grey levels; "
            "leave out one of the two"
        )
    return "none"


def _method_for(specimen: Specimen, method: str) -> str:
    if specimen.values.ndim == 3 and (not specimen.is_set or method in SURFACE_METHODS):
        raise ImageError(
            "a volume is measured as a set, by box counting; "
            "if it has more than two values, give a threshold (a number, or 'otsu')"
        )
    if method == "auto":
        return "boxes" if specimen.is_set else "variogram"
    if method in SET_METHODS and not specimen.is_set:
        raise ImageError(
            "box counting needs a two-valued image; give a threshold (a number, or 'otsu')"
        )
    return method


def _scaling_law(specimen: Specimen, method: str, scales: Scales | None) -> ScalingLaw:
    if method == "boxes":
        return box_counting_law(specimen.values, scales)
    if method == "grid":
        return fixed_grid_law(specimen.values, scales)
    surface = specimen.values
    if surface.dtype != np.float32:  # which is ready as it is
        surface = as_surface(surface)
    require_side(surface, SMALLEST_SURFACE, "the dimension of a surface")
    law = differential_law if method == "dbc" else variogram_law
    return law(surface, specimen.region, scales)
