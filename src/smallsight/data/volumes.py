"""Reading TIFF stacks as volumes."""

import io
import logging
import math
import os
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from smallsight.data.images import Encoded, OnError, Source, map_sources, measure, read_encoded
from smallsight.errors import ImageError
from smallsight.outputs import PathLike
from smallsight.pixels import Array, as_image, to_grey

# tifffile logs a file's faults without its name. Each is raised here as an error that has it.
logging.getLogger("tifffile").addHandler(logging.NullHandler())

TIFF_SIGNATURES = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
MOST_VOXELS = 1 << 30
SHORTEST_SIDE = 5  # an array with a shorter axis is taken for the channels of a colour image


def read_volume(path: PathLike) -> Array:
    """The voxels of a TIFF stack, at their own bit depth.

    Returns
    -------
    numpy.ndarray
        Shape (D, H, W), with one plane for each page. Colour becomes brightness, and a stack of
        single bits gives booleans.
    """
    file = read_encoded(os.fspath(path))
    try:
        if file.failure:
            raise ImageError(file.failure)
        if (volume := _decode_stack(file.content)) is None:
            raise ImageError("not a TIFF file with several pages; read one image with read_image")
    except ImageError as error:
        raise ImageError(f"{file.name}: {error}") from error
    return volume


def map_images_and_volumes[R](
    function: Callable[[Array], R],
    sources: Sequence[Source],
    description: str,
    on_error: OnError | None = None,
) -> Iterator[tuple[int, R]]:
    """As :func:`smallsight.data.images.map_images`, but a TIFF stack is read as a volume."""
    return map_sources(
        lambda source, _: _measure_either(source, function), sources, description, on_error
    )


def _measure_either[R](source: Source, function: Callable[[Array], R]) -> R:
    file = read_encoded(os.fspath(source)) if isinstance(source, str | os.PathLike) else source
    if isinstance(file, Encoded) and file.content.startswith(TIFF_SIGNATURES):
        try:
            if (volume := _decode_stack(file.content)) is not None:
                return function(volume)
        except ImageError as error:
            raise ImageError(f"{file.name}: {error}") from error
    return measure(file, function)


def _decode_stack(content: bytes) -> Array | None:
    """The volume in a file's bytes; None if they are not a TIFF file with several planes."""
    if not content.startswith(TIFF_SIGNATURES):
        return None
    import tifffile

    try:
        with tifffile.TiffFile(io.BytesIO(content)) as tiff:
            return _read_planes(tiff)
    except ImageError, MemoryError:
        raise
    except Exception as error:  # tifffile and its codecs have no common class of error
        raise ImageError("not a readable TIFF file: damaged or cut off") from error


def _read_planes(tiff: Any) -> Array | None:
    # A stack is one series of planes, or a series for each page if it was written page by page.
    series = [each for each in tiff.series if not each.keyframe.is_reduced] or tiff.series[:1]
    page = series[0].keyframe
    plane_shape = (page.imagelength, page.imagewidth)
    plane_size = math.prod(plane_shape) * page.samplesperpixel
    depth = sum(each.size for each in series) // plane_size
    if len(series) == 1 and depth == 1:
        return None
    if any(each.keyframe.shape != page.shape or each.dtype != page.dtype for each in series):
        raise ImageError("its pages differ in size or type, so they are not one volume")
    _require_volume(series[0], (depth, *plane_shape))
    if not _ends_properly(tiff):
        raise ImageError("the stack is cut off after some of its pages")

    parts = []
    for each in series:
        samples = each.asarray()
        if "S" in each.axes:
            samples = np.moveaxis(samples, each.axes.index("S"), -1)
        parts.append(samples.reshape(-1, *plane_shape, page.samplesperpixel))
    return _brightness(parts[0] if len(parts) == 1 else np.concatenate(parts), page)


def _require_volume(series: Any, shape: tuple[int, int, int]) -> None:
    stacked = [
        axis
        for axis, length in zip(series.axes, series.shape, strict=True)
        if axis not in "YXS" and length > 1
    ]
    if len(stacked) > 1:
        raise ImageError(
            f"the stack has the axes {series.axes}; save one channel and one time point of it"
        )
    if min(shape) < SHORTEST_SIDE:
        raise ImageError(
            f"it has {shape[0]} pages of {shape[2]}x{shape[1]} pixels, and a volume needs at least "
            f"{SHORTEST_SIDE} each way; save the pages as separate images"
        )
    if math.prod(shape) > MOST_VOXELS:
        raise ImageError(f"the volume is too large: over {MOST_VOXELS // 10**6:,} million voxels")


def _ends_properly(tiff: Any) -> bool:
    """Whether the last page points to no further one. tifffile reads what it can, and only logs."""
    tiff.filehandle.seek(tiff.pages.next_page_offset)
    return bool(tiff.filehandle.read(tiff.tiff.offsetsize) == bytes(tiff.tiff.offsetsize))


def _brightness(samples: Array, page: Any) -> Array:
    """Shape (D, H, W) from (D, H, W, samples), with light as the higher values."""
    photometric = page.photometric.name
    if photometric == "PALETTE":
        return to_grey(np.ascontiguousarray(page.colormap.T[None]))[0][samples[..., 0].astype("u2")]
    if photometric == "RGB" or (photometric == "YCBCR" and page.compression.name == "JPEG"):
        return np.stack([to_grey(as_image(plane)) for plane in samples])
    if photometric not in ("MINISBLACK", "MINISWHITE"):
        raise ImageError(f"its colours are {photometric}; save the stack as grey or RGB")
    volume = samples[..., 0]
    # Booleans come back as they were saved. Programs differ on which colour they give to True.
    if photometric == "MINISBLACK" or volume.dtype == bool:
        return volume
    return volume.max() - volume if volume.dtype.kind == "f" else ~volume
