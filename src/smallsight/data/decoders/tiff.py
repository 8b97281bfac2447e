"""TIFF, by tifffile, which gives the stored samples and leaves their meaning to its caller."""

import io
import logging
import math
import struct
from typing import Any

import numpy as np

from smallsight.data.decoders.headers import (
    SEVERAL_PAGES,
    TOO_LARGE,
    require_modest_size,
    turn_upright,
)
from smallsight.data.decoders.opencv import decode_with_opencv
from smallsight.errors import MOST_PIXELS, ImageError
from smallsight.pixels import Array

TIFF_SIGNATURES = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
WHITE_IS_ZERO, BLACK_IS_ZERO, RGB, PALETTE, CMYK, YCBCR, CIELAB = 0, 1, 2, 3, 5, 6, 8
PREMULTIPLIED_ALPHA, PLAIN_ALPHA = 1, 2
JPEG_COMPRESSIONS = (7, 33007, 34892)
LIBTIFF_COMPRESSIONS = (2, 3, 4, 6)  # the three kinds of fax, and the first kind of JPEG
DAMAGED = "not a readable TIFF image: damaged or cut off"
THUMBNAIL_SHARE = 1 / 16  # of the image's area, up to which a page of any shape is a preview

# Its remarks do not name the file, and those that matter become errors here.
logging.getLogger("tifffile").addHandler(logging.NullHandler())


def decode_tiff(content: bytes) -> Array:
    """The upright pixels of a TIFF file, with shape (H, W), or (H, W, 3) in RGB order.

    Samples of under 8 bits are stretched to run from 0 to 255. Wider ones keep their values.
    """
    import tifffile

    try:
        with tifffile.TiffFile(io.BytesIO(content)) as tiff:
            page = _main_page(tiff)
            _check_page(page, content)
            if _needs_libtiff(page) and page.index == 0:
                return decode_with_opencv(content)
            image = _true_pixels(_read_samples(page), page)
            return turn_upright(image, page.tags.valueof("Orientation", 1))
    except ImageError, MemoryError:
        raise
    except Exception as error:  # tifffile and its codecs have no common class of error
        raise ImageError(DAMAGED) from error


def _main_page(tiff: Any) -> Any:
    """The one image of a file that may also hold thumbnails, pyramid levels and alpha masks."""
    pages = []
    for page in tiff.pages:
        if not page.is_reduced and not page.is_mask:
            pages.append(page)
            main = max(pages, key=_area)
            if not all(each is main or _is_preview(each, main) for each in pages):
                raise ImageError(SEVERAL_PAGES)
    if not pages:  # the full image may hang below its thumbnail
        pages = [tiff.pages[0], *(tiff.pages[0].pages or ())]
    main = max(pages, key=_area)
    # Microscopes' formats may describe one page, and store the others right behind it.
    declares_stack = tiff.is_imagej or tiff.is_shaped or tiff.is_stk
    if main.imagedepth > 1 or (declares_stack and tiff.series[0].size > main.size):
        raise ImageError(SEVERAL_PAGES)
    if _next_page_is_lost(tiff):
        raise ImageError(DAMAGED)
    return main


def _area(page: Any) -> int:
    return page.imagelength * page.imagewidth


def _is_preview(page: Any, main: Any) -> bool:
    """Whether a page that does not say so is a small copy of the main one."""
    scale = page.imagewidth / main.imagewidth
    has_same_shape = abs(page.imagelength - scale * main.imagelength) < 2  # sides are rounded
    is_halved = page.imagewidth <= math.ceil(main.imagewidth / 2) < main.imagewidth
    return (has_same_shape and is_halved) or _area(page) <= THUMBNAIL_SHARE * _area(main)


def _next_page_is_lost(tiff: Any) -> bool:
    """Whether the last page points beyond the file, as in a stack that is cut off."""
    tiff.filehandle.seek(tiff.pages.next_page_offset)
    pointer = tiff.filehandle.read(tiff.tiff.offsetsize).ljust(tiff.tiff.offsetsize, b"\0")
    return struct.unpack(tiff.tiff.offsetformat, pointer)[0] >= tiff.filehandle.size


def _check_page(page: Any, content: bytes) -> None:
    require_modest_size(page.imagelength, page.imagewidth)
    if max(page.size, math.prod(page.chunks)) > 4 * MOST_PIXELS:  # by many channels, or huge tiles
        raise ImageError(TOO_LARGE)
    # tifffile would fill missing strips and tiles with black.
    segments = list(zip(page.dataoffsets, page.databytecounts, strict=True))
    if len(segments) < math.prod(page.chunked) and not page.is_contiguous:
        raise ImageError(DAMAGED)
    if any(
        offset == 0 or count == 0 or offset + count > len(content) for offset, count in segments
    ):
        raise ImageError(DAMAGED)


def _needs_libtiff(page: Any) -> bool:
    """Whether it is of a kind that tifffile leaves out, and OpenCV's libtiff reads well."""
    is_plain_ycbcr = page.photometric == YCBCR and page.compression not in JPEG_COMPRESSIONS
    return is_plain_ycbcr or page.photometric == CIELAB or page.compression in LIBTIFF_COMPRESSIONS


def _read_samples(page: Any) -> Array:
    """Shape (H, W, samples), whether the file stores them pixel by pixel or plane by plane."""
    planes = page.asarray(squeeze=False, maxworkers=1)[:, 0]
    samples = planes[0] if len(planes) == 1 else np.moveaxis(planes[..., 0], 0, -1)
    return samples.astype(samples.dtype.newbyteorder("="), copy=False)


def _true_pixels(samples: Array, page: Any) -> Array:
    """Brightness or RGB, from the samples and their photometric interpretation."""
    kind = page.tags.valueof("PhotometricInterpretation", RGB if samples.shape[2] > 2 else 1)
    if kind == PALETTE:
        return _palette(page.colormap)[samples[..., 0].astype(np.uint16, copy=False)]
    samples, white = _at_least_8_bits(samples, page.bitspersample)
    samples = _without_alpha(samples, page.extrasamples, white)
    channels = samples.shape[2]
    if kind == RGB or (kind == YCBCR and page.compression in JPEG_COMPRESSIONS):
        is_converted = kind == RGB or page.planarconfig == 1  # by the JPEG decoder
        if is_converted:
            return samples[..., :3]
    elif kind == CMYK and channels >= 4:
        return _from_inks(samples, white)
    elif kind in (WHITE_IS_ZERO, BLACK_IS_ZERO):
        if channels not in (1, 3):
            raise ImageError(f"the image has {channels} channels; save it as grey or RGB")
        return _inverted(samples, white) if kind == WHITE_IS_ZERO else samples
    name = getattr(kind, "name", kind)
    raise ImageError(f"the colour model {name} cannot be read; save the image as grey or RGB")


def _palette(colormap: Array) -> Array:
    """Shape (colours, 3). TIFF stores 16 bits, which nearly always stand for 8."""
    colours = colormap.T
    if colours.max() < 256:
        return colours.astype(np.uint8)
    high, low = np.divmod(colours, 256)
    return high.astype(np.uint8) if ((low == 0) | (low == high)).all() else colours


def _at_least_8_bits(samples: Array, bits: int | tuple[int, ...]) -> tuple[Array, float]:
    """The samples, and the value that stands for white among them."""
    if samples.dtype.kind == "f":
        return samples, 1.0
    if samples.dtype.kind == "i" or isinstance(bits, tuple):  # tifffile stretches RGB565 itself
        return samples, np.iinfo(samples.dtype).max
    top = (1 << bits) - 1
    if bits >= 8:
        return samples, top
    stretched = np.round(np.arange(top + 1) * 255 / top).astype(np.uint8)
    return stretched[samples.view(np.uint8)], 255


def _without_alpha(samples: Array, extras: tuple[int, ...], white: float) -> Array:
    if not extras or extras[0] not in (PREMULTIPLIED_ALPHA, PLAIN_ALPHA):
        return samples
    count = samples.shape[2] - len(extras)
    colours, alpha = samples[..., :count], samples[..., count : count + 1]
    if extras[0] == PLAIN_ALPHA or (alpha == white).all():
        return colours
    restored = colours * (np.float32(white) / np.where(alpha > 0, alpha, np.float32(white)))
    if samples.dtype.kind != "f":
        restored = restored.round().clip(None, white)
    return restored.astype(samples.dtype)


def _inverted(samples: Array, white: float) -> Array:
    if samples.dtype.kind == "i":
        return ~samples
    if samples.dtype.kind == "f" and samples.max() > white:
        raise ImageError(
            "it has 0 for white, and no known value for black; save it with 0 as black"
        )
    return white - samples


def _from_inks(samples: Array, white: float) -> Array:
    paper = (white - samples[..., 3:4]) / np.float32(white)
    colours = (white - samples[..., :3]) * paper
    return (colours if samples.dtype.kind == "f" else colours.round()).astype(samples.dtype)
