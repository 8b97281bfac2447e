"""What counts as an image array, and what its values mean."""

from typing import Any

import cv2
import numpy as np
from numpy.typing import ArrayLike, NDArray

from smallsight.errors import ImageError

type Array = NDArray[Any]

RED, BLUE = np.float32(0.299), np.float32(0.114)  # shares of brightness, from ITU-R BT.601
STRIP_PIXELS = 1 << 15  # worked on at a time, so that they stay in cache
WHITE_LEVELS = (255.0, 4095.0, 65535.0)
FLOAT_PEAK, FLOAT_SLACK = 8.0, 2.0  # how far floats may overshoot 1, and the other levels


def as_image(pixels: ArrayLike) -> Array:
    """A finite, contiguous (H, W) or (H, W, 3) array of real numbers. Alpha is dropped."""
    if getattr(pixels, "mode", None) in ("P", "PA", "CMYK", "YCbCr", "HSV"):
        raise ImageError("this Pillow image does not hold RGB values; call .convert('RGB') first")
    image = np.asarray(pixels)
    if image.dtype.kind not in "buif":
        raise ImageError(f"an image must be an array of real numbers; got dtype {image.dtype}")
    if image.ndim == 3 and 1 <= image.shape[2] <= 4:
        image = image[..., :3] if image.shape[2] >= 3 else image[..., 0]
    elif image.ndim != 2:
        raise ImageError(f"an image must have shape (H, W) or (H, W, 3); got {image.shape}")
    if image.size == 0:
        raise ImageError(f"the image has no pixels: its shape is {image.shape}")
    if image.dtype.kind == "f" and not np.isfinite(image).all():
        raise ImageError("the image has NaN or infinite pixels; replace them first")
    return np.ascontiguousarray(image)


def to_kernel_type(image: Array) -> Array:
    """The same values as uint8, uint16 or float32, the types that the kernels take."""
    if image.dtype in (np.uint8, np.uint16, np.float32):
        return image
    return (
        (image != 0).view(np.uint8) * np.uint8(255) if image.dtype == bool else image.astype("f4")
    )


def to_grey(image: Array) -> Array:
    """Brightness, unrounded. Grey stored as three equal channels comes back exactly."""
    if image.ndim == 2:
        return image
    image, grey = to_kernel_type(image), np.empty(image.shape[:2], np.float32)
    rows = max(STRIP_PIXELS // image.shape[1], 1)
    for top in range(0, len(image), rows):
        red, green, blue = (
            plane.astype(np.float32) for plane in cv2.split(image[top : top + rows])
        )
        np.add(green + RED * (red - green), BLUE * (blue - green), out=grey[top : top + rows])
    return grey


def white_level(image: Array) -> float:
    """The value that stands for white: that of the smallest usual range that holds the image.

    The type alone does not tell: cameras put 12-bit values in 16-bit files, and floats run to
    1 or to 255. Floats may overshoot, as they do after filtering or added noise.
    """
    if image.dtype == np.uint8:
        return 255.0
    peak = max(float(image.max()), -float(image.min()))
    slack = FLOAT_SLACK if image.dtype.kind == "f" else 1.0
    if image.dtype.kind == "f" and peak <= FLOAT_PEAK:
        return 1.0
    return next((level for level in WHITE_LEVELS if peak <= level * slack), peak)


def to_unit(image: Array) -> Array:
    """float32, with 0 for black and 1 for white."""
    image = to_kernel_type(image)
    return np.divide(image, white_level(image), dtype=np.float32)


def to_planes(image: Array, channels: int) -> Array:
    """Shape (H, W, channels), from 0 to 1. It takes bytes, or floats that are in that range."""
    unit = image if image.dtype == np.float32 else to_unit(image)
    if channels == 1 or unit.ndim == 2:
        return np.broadcast_to(to_grey(unit)[..., None], (*unit.shape[:2], channels))
    return unit


def to_bytes_or_unit(image: Array) -> Array:
    """Bytes stay bytes; any other depth becomes floats from 0 to 1. Grey becomes one plane."""
    if image.ndim == 3 and all(_is_grey(part) for part in (image[len(image) // 2], image)):
        image = np.ascontiguousarray(image[..., 0])
    return image if image.dtype == np.uint8 else to_unit(image)


def _is_grey(pixels: Array) -> bool:
    return all(np.array_equal(pixels[..., 0], pixels[..., other]) for other in (1, 2))


def at_depth(image: Array, white: float | None) -> Array:
    """A 16-bit image from 0 to 1, given the white of its camera. A dark frame cannot tell that."""
    if white is None or image.dtype != np.uint16:
        return image
    return np.divide(image, max(white, white_level(image)), dtype=np.float32)


def resize(image: Array, height: int, width: int) -> Array:
    """Averages when it shrinks, so that fine texture does not alias."""
    if image.shape[:2] == (height, width):
        return image
    shrinks = height * width < image.shape[0] * image.shape[1]
    how = cv2.INTER_AREA if shrinks else cv2.INTER_LINEAR
    return cv2.resize(image, (width, height), interpolation=how)


def shrink_to_fit(image: Array, side: int) -> Array:
    factor = min(1.0, side / max(image.shape[:2]))
    height, width = (max(1, round(length * factor)) for length in image.shape[:2])
    return resize(image, height, width)


def require_side(image: Array, side: int, purpose: str) -> None:
    height, width = image.shape[:2]
    if min(height, width) < side:
        raise ImageError(
            f"the image is {width}x{height} pixels; {purpose} needs at least {side}x{side}"
        )
