"""What is kept of an image to tell whether another is a copy, or a second shot of its object."""

import math
import zlib
from typing import NamedTuple

import cv2
import numpy as np

from smallsight.pixels import Array, to_grey, to_kernel_type

# A larger thumbnail tells look-alikes apart by finer detail. It costs a byte a pixel for every
# image, and time for every pair that is compared.
THUMBNAIL_PIXELS = 80 * 80
# Each side of a thumbnail's pixel averages at most this many samples. More would remove more of
# a large frame's noise, and would take longer.
MOST_SAMPLES = 6
# Changes over more thumbnail pixels than this are taken for lighting, and removed.
LIGHTING_SIGMA = 3.0
# Detail of an image's typical strength is stored as about this value. A higher one rounds faint
# detail less, and clips strong edges sooner.
TYPICAL_DETAIL = 20.0
# The checksum folds the pixels into this many words. It is a prime, so that rows do not line up.
CHECKSUM_WORDS = 1021


class Fingerprint(NamedTuple):
    """A summary of an image, of at most about 6 KB.

    Attributes
    ----------
    digest
        Equal for identical pixels.
    detail
        A high-passed grey thumbnail with the image's proportions, as int8 of shape (height,
        width). Exposure, lighting, bit depth, size and compression hardly change it.
    """

    digest: tuple[int, ...]
    detail: Array


def fingerprint(image: Array) -> Fingerprint:
    """Summarize an image for the search for repeats.

    Parameters
    ----------
    image
        Shape (H, W) or (H, W, 3), of any depth.

    Returns
    -------
    Fingerprint

    Examples
    --------
    >>> fingerprint(np.zeros((300, 1200), np.uint8)).detail.shape
    (40, 160)
    """
    thumbnail = _thumbnail(image)
    digest = (_checksum(image), zlib.crc32(thumbnail.data), *image.shape)
    return Fingerprint(digest, _detail(thumbnail))


def _thumbnail(image: Array) -> Array:
    """Grey float32. A large frame is sampled, so that it takes no longer than a small one."""
    height, width = image.shape[:2]
    shrinkage = max(math.sqrt(height * width / THUMBNAIL_PIXELS), 1.0)
    rows, columns = max(round(height / shrinkage), 1), max(round(width / shrinkage), 1)
    samples = min(math.ceil(shrinkage), MOST_SAMPLES)
    # Averaging is several times quicker where the sizes are whole multiples.
    sampled = cv2.resize(to_kernel_type(image), (columns * samples, rows * samples))
    small = cv2.resize(sampled.astype(np.float32), (columns, rows), interpolation=cv2.INTER_AREA)
    return to_grey(small)


def _detail(thumbnail: Array) -> Array:
    """Band-pass the thumbnail, and compress strong edges so that they do not drown the texture."""
    light = thumbnail - thumbnail.min()
    light /= light.max() or 1
    detail = cv2.GaussianBlur(light, (3, 3), 0.6) - cv2.GaussianBlur(light, (0, 0), LIGHTING_SIGMA)
    strength = np.abs(detail[::2, ::2])
    # The mean takes over where most of the image is blank.
    typical = max(float(np.median(strength)), 0.3 * float(strength.mean()), 1e-4)
    compressed = TYPICAL_DETAIL * np.arcsinh(detail / typical)
    return np.rint(compressed).clip(-127, 127).astype(np.int8)


def _checksum(image: Array) -> int:
    """Summing words first reads a large frame several times faster than a CRC does."""
    content = np.ascontiguousarray(image).reshape(-1).view(np.uint8)
    whole = len(content) - len(content) % (8 * CHECKSUM_WORDS)
    folded = content[:whole].view(np.uint64).reshape(-1, CHECKSUM_WORDS).sum(axis=0)
    return zlib.crc32(content[whole:].data, zlib.crc32(folded.data))
