"""From the user's array to the thing that is measured: a set or a surface, within a region."""

import math
from numbers import Real
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from smallsight.errors import ImageError, InputError, require_choice
from smallsight.fractal.blocks import bounding_box
from smallsight.fractal.drawings import is_drawing, otsu_threshold
from smallsight.fractal.foreground import choose_foreground
from smallsight.pixels import Array, as_image, to_grey, to_kernel_type

type Threshold = float | str
FOREGROUNDS = ("auto", "light", "dark")
THRESHOLDS = ("auto", "otsu", "none")
MOST_CHANNELS = 4  # an array with a longer last axis is a volume


class Specimen(NamedTuple):
    """An image or a volume, ready to measure. It is cropped to its region's bounding box."""

    values: Array
    """Shape (H, W) or (D, H, W). Booleans for a set, and otherwise brightness."""
    region: Array | None = None
    """Which pixels count, unless all do. A set has no pixel outside it."""
    foreground: str | None = None
    """Whether a set is the ``"light"`` or the ``"dark"`` pixels."""
    threshold: float | None = None
    """The value above which pixels were taken as light, if there were more than two values."""

    @property
    def is_set(self) -> bool:
        return self.foreground is not None


def prepare(
    image: ArrayLike,
    foreground: str = "auto",
    threshold: Threshold = "auto",
    region: ArrayLike | None = None,
) -> Specimen:
    """Take a boolean or two-valued image or a drawing as a set, and any other as a surface.

    The parameters are those of :func:`smallsight.measure_dimension`.
    """
    require_choice("foreground", foreground, FOREGROUNDS)
    require_threshold(threshold)
    values, inside = read_brightness(image, region)
    if values.dtype == bool:
        return _as_set(values, inside, "light" if foreground == "auto" else foreground, None)
    if threshold == "none":
        return Specimen(values, inside)
    if not isinstance(threshold, str):
        return _as_set(values > threshold, inside, foreground, float(threshold))

    if _may_have_two_values(values):
        darkest, lightest = values.min(), values.max()
        if darkest == lightest:
            return _uniform(values, inside, foreground, np.asarray(image).dtype)
        light = values == lightest
        if np.count_nonzero(light) + np.count_nonzero(values == darkest) == values.size:
            return _as_set(light, inside, foreground, None)
    if threshold == "otsu" or (values.ndim == 2 and is_drawing(values)):
        level = _otsu_inside(values, inside)
        return _as_set(values > level, inside, foreground, level)
    return Specimen(values, inside)


def require_threshold(threshold: Threshold) -> None:
    """Refuse what is neither a finite number nor one of the named rules."""
    is_number = isinstance(threshold, Real) and math.isfinite(threshold)
    if not is_number and threshold not in THRESHOLDS:
        raise InputError(f"threshold must be a number, 'auto', 'otsu' or 'none'; got {threshold!r}")


def read_brightness(image: ArrayLike, region: ArrayLike | None) -> tuple[Array, Array | None]:
    """One value for each pixel or voxel, and the region; both cropped to the region.

    The region is ``region`` without what a masked array masks, and None if that is everything.
    Pixels outside it are given a value from inside, so nothing of them can reach a result.
    """
    if region is None and not isinstance(image, np.ma.MaskedArray):
        return _one_channel(image), None
    values = np.asarray(image)
    if values.ndim not in (2, 3) or isinstance(getattr(image, "mode", None), str):
        values = as_image(image)  # which refuses other shapes, and Pillow's palettes
    has_channels = values.ndim == 3 and values.shape[2] <= MOST_CHANNELS
    inside = np.ones(values.shape[:2] if has_channels else values.shape, bool)
    if isinstance(image, np.ma.MaskedArray):
        masked = np.ma.getmaskarray(image)
        inside &= ~(masked[..., :3].any(axis=2) if has_channels else masked)
    if region is not None:
        inside &= _as_region(region, inside.shape)
    if not inside.any():
        raise ImageError("the region of interest is empty")

    bounds = bounding_box(inside)
    values, inside = values[bounds], inside[bounds]
    if inside.all():
        return _one_channel(values), None
    values = values.copy()
    values[~inside] = 0  # NaN is allowed out there
    values = _one_channel(values)
    measured = values[inside]
    values[~inside] = np.partition(measured, len(measured) // 2)[len(measured) // 2]
    return values, np.ascontiguousarray(inside)


def _one_channel(image: ArrayLike) -> Array:
    """The finite brightness of an image (H, W) or a volume (D, H, W)."""
    shape = np.shape(image)
    if len(shape) == 3 and shape[2] > MOST_CHANNELS:
        if shape[0] <= MOST_CHANNELS:
            raise ImageError(
                f"an array of shape {shape} has too few planes for a volume; "
                "for a colour image, put the channels last"
            )
        rows = np.asarray(image).reshape(shape[0] * shape[1], shape[2])
        return as_image(rows).reshape(shape)
    pixels = as_image(image)
    if pixels.ndim == 2:
        return pixels
    if pixels.dtype == bool:
        return np.logical_or.reduce(pixels, axis=2)
    return to_grey(to_kernel_type(pixels))


def _as_region(region: ArrayLike, shape: tuple[int, ...]) -> Array:
    inside = np.asarray(region) != 0
    if inside.ndim == 3 and inside.shape[2] <= MOST_CHANNELS:
        inside = inside[..., :3].any(axis=2)
    if inside.shape not in (shape, shape[-2:]):  # one outline may serve every plane of a volume
        raise ImageError(f"the region's shape is {inside.shape}, but the image's is {shape}")
    return inside


def _may_have_two_values(values: Array) -> bool:
    """A look at one row, which settles nearly every photo."""
    row = values[tuple(side // 2 for side in values.shape[:-1])]
    return len(set(row[:: len(row) // 32 + 1].tolist())) <= 2


def _otsu_inside(values: Array, region: Array | None) -> float:
    measured = values if region is None else values[region][None]
    return otsu_threshold(measured if measured.dtype == np.uint8 else measured.astype(np.float64))


def _uniform(values: Array, region: Array | None, foreground: str, stored: np.dtype) -> Specimen:
    """An image of one value is a flat surface, unless it is blank: all black or all white."""
    value = values.flat[0]
    is_white = stored.kind in "ui" and value in (255, np.iinfo(stored).max)
    if value != 0 and not is_white:
        return Specimen(values, region)
    light = np.full(values.shape, is_white)
    if foreground == "auto":
        foreground = "dark" if is_white else "light"
    return _as_set(light, region, foreground, None)


def _as_set(
    light: Array, region: Array | None, foreground: str, threshold: float | None
) -> Specimen:
    if foreground == "auto":
        foreground = choose_foreground(light, region)
    mask = light if foreground == "light" else ~light
    return Specimen(mask if region is None else mask & region, region, foreground, threshold)
