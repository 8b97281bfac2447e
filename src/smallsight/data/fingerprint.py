"""What is kept of an image to tell whether another is a copy, or a second shot of its object."""

import zlib
from typing import NamedTuple

import cv2
import numpy as np

from smallsight.pixels import Array, resize, to_grey, to_kernel_type

SIDE = 32


class Fingerprint(NamedTuple):
    digest: tuple[int, ...]
    """Equal for identical pixels."""
    pattern: Array
    """A thumbnail of unit length that exposure, lighting, size and compression hardly change."""


def fingerprint(image: Array) -> Fingerprint:
    small = to_grey(resize(to_kernel_type(image).astype(np.float32, copy=False), SIDE, SIDE))
    small = small - min(small.min(), 0)
    light = np.log(small / (small.max() or 1) + np.float32(0.02))
    detail = light - cv2.GaussianBlur(light, (0, 0), 1.5)
    # Evening out the contrast keeps an outline that all images share from drowning the texture.
    detail /= np.sqrt(cv2.GaussianBlur(detail * detail, (0, 0), 2) + np.float32(1e-6))
    detail -= detail.mean()
    length = float(np.linalg.norm(detail))
    pattern = detail / length if length > 0.1 else np.zeros_like(detail)
    digest = (zlib.crc32(image.data), zlib.crc32(small.data), *image.shape)
    return Fingerprint(digest, pattern)
