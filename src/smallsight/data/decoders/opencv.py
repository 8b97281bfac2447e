"""PNG, BMP, WebP, GIF, Netpbm and JPEG 2000, which OpenCV decodes."""

import struct

import cv2
import numpy as np

from smallsight.data.decoders.headers import SEVERAL_PAGES, TOO_LARGE, require_modest_size
from smallsight.errors import ImageError
from smallsight.pixels import Array

PNG_SIGNATURE = b"\x89PNG\r\n\x1a\n"
AS_STORED = cv2.IMREAD_ANYDEPTH | cv2.IMREAD_ANYCOLOR  # but upright, and without alpha


def decode_with_opencv(content: bytes) -> Array:
    """The pixels of a file, with shape (H, W), or (H, W, 3) in RGB order."""
    if content.startswith(PNG_SIGNATURE) and len(content) >= 24:
        width, height = struct.unpack_from(">II", content, 16)
        require_modest_size(height, width)
    buffer = np.frombuffer(content, np.uint8)
    try:
        if _may_be_animated(content):
            _, frames = cv2.imdecodemulti(buffer, cv2.IMREAD_UNCHANGED, range=(0, 2))
            if len(frames) > 1:
                raise ImageError(SEVERAL_PAGES)
        image = cv2.imdecode(buffer, AS_STORED)
    except cv2.error as error:
        raise ImageError(TOO_LARGE) from error
    if image is None:
        raise ImageError("not a readable image: damaged, cut off, or in another format")
    require_modest_size(*image.shape[:2])
    if image.ndim == 2:
        return image
    if image.dtype in (np.uint8, np.uint16, np.float32):
        return cv2.cvtColor(image, cv2.COLOR_BGR2RGB, dst=image)
    return image[..., 2::-1]


def _may_be_animated(content: bytes) -> bool:
    """By the header alone, so that a still image is decoded just once."""
    if content.startswith(PNG_SIGNATURE):
        return content.find(b"acTL", 0, content.find(b"IDAT")) >= 0
    is_animated_webp = content[8:16] == b"WEBPVP8X" and any(flags & 2 for flags in content[20:21])
    return is_animated_webp or content.startswith(b"GIF8") or content[4:12] == b"ftypavis"
