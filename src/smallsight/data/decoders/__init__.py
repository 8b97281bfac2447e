"""Turning a file's bytes into its true pixels, with the library that is best at each format."""

from smallsight.data.decoders.jpeg import JPEG_SIGNATURE, decode_jpeg
from smallsight.data.decoders.opencv import decode_with_opencv
from smallsight.data.decoders.tiff import TIFF_SIGNATURES, decode_tiff
from smallsight.errors import ImageError
from smallsight.pixels import Array, as_image


def decode(content: bytes) -> Array:
    """The pixels of an image file, whose first bytes tell its format.

    Returns
    -------
    numpy.ndarray
        Shape (H, W), or (H, W, 3) in RGB order; upright, and at the file's own bit depth.

    Raises
    ------
    ImageError
        If the file is damaged, too large, or a stack of pages.
    """
    if not content:
        raise ImageError("the file is empty")
    if content.startswith(JPEG_SIGNATURE):
        return as_image(decode_jpeg(content))
    if content.startswith(TIFF_SIGNATURES):
        return as_image(decode_tiff(content))
    return as_image(decode_with_opencv(content))
