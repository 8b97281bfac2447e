"""Reading image files, one or many."""

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple, TypeVar

import cv2
import numpy as np

from smallsight.errors import MOST_PIXELS, ImageError, InputError
from smallsight.outputs import PathLike
from smallsight.parallel import ordered_map
from smallsight.pixels import Array, as_image
from smallsight.progress import track

R = TypeVar("R")
LARGEST_FILE = 1 << 31
TOO_LARGE = (
    f"the image is too large: over {MOST_PIXELS // 10**6} megapixels, or more than memory holds"
)
OnError = Callable[[ImageError], None]


class Encoded(NamedTuple):
    """A file's bytes, away from its disk."""

    name: str
    content: bytes
    failure: str | None = None
    """Why they could not be read."""


Source = PathLike | Array | Encoded


def read_image(path: PathLike) -> Array:
    """The pixels of a PNG, JPEG, TIFF, BMP or WebP file, upright and at their own bit depth.

    The shape is (H, W), or (H, W, 3) in RGB order. Alpha is dropped.
    """
    return measure(path, lambda image: image)


def measure(source: Source, function: Callable[[Array], R], name: str = "") -> R:
    """Apply ``function`` to a file's or an array's pixels. Errors name the image."""
    try:
        if isinstance(source, str | os.PathLike):
            source = read_encoded(os.fspath(source))
        if isinstance(source, Encoded):
            name = source.name
            image, source = _decode(source), ""  # lets go of the bytes
            return function(image)
        return function(as_image(source))
    except ImageError as error:
        raise ImageError(f"{name}: {error}" if name else str(error)) from error


def map_images(
    function: Callable[[Array], R],
    sources: Sequence[Source],
    description: str,
    on_error: OnError | None = None,
) -> Iterator[tuple[int, R]]:
    """Yield ``(index, function(pixels))`` in order, using all cores.

    An unusable image raises, unless there is an ``on_error`` to hand it to.
    """

    def attempt(index: int) -> R | ImageError:
        try:
            return measure(sources[index], function, f"image {index}")
        except ImageError as error:
            return ImageError(str(error))  # without the traceback, which holds the pixels

    results = ordered_map(attempt, range(len(sources)))
    for index, result in enumerate(track(results, description, len(sources))):
        if not isinstance(result, ImageError):
            yield index, result
        elif on_error is None:
            raise result
        else:
            on_error(result)


def as_sources(images: Iterable[Any]) -> list[Source]:
    """A list of images from paths, arrays, a stack of arrays or a table's column of paths."""
    if isinstance(images, str | os.PathLike):
        raise InputError("expected a list of images; for one image, pass [image]")
    if len(getattr(images, "shape", ())) == 2:
        column = np.asarray(images)
        if column.dtype.kind not in "OU" or column.shape[1] != 1:
            raise InputError(
                f"expected a list of images, and got a 2-D array of shape {column.shape}; "
                "for one image, pass [image]"
            )
        images = column[:, 0]
    shape: tuple[int, ...] = getattr(images, "shape", ())
    if len(shape) == 3 and shape[2] in (3, 4):
        raise InputError(f"an array of shape {shape} is one colour image; pass [image]")
    return list(images)


def read_encoded(path: str) -> Encoded:
    try:
        with open(path, "rb", buffering=0) as file:  # noqa: PTH123 (a Path costs as much again)
            if os.fstat(file.fileno()).st_size >= LARGEST_FILE:
                return Encoded(path, b"", "the file is too large to read: 2 GB or more")
            return Encoded(path, file.read())
    except OSError as error:
        return Encoded(path, b"", error.strerror)


def _decode(file: Encoded) -> Array:
    if file.failure:
        raise ImageError(file.failure)
    content = np.frombuffer(file.content, np.uint8)
    try:
        # Unlike imread, imdecode refuses a JPEG that is cut off.
        image = cv2.imdecode(content, cv2.IMREAD_ANYDEPTH | cv2.IMREAD_ANYCOLOR)
    except cv2.error as error:
        reason = TOO_LARGE if content.size else "the file is empty"
        raise ImageError(reason) from error
    if image is None:
        raise ImageError("not a readable image: damaged, cut off, or in another format")
    if image.shape[0] * image.shape[1] > MOST_PIXELS:
        raise ImageError(TOO_LARGE)
    image = as_image(image)
    if image.ndim == 2:
        return image
    if image.dtype in (np.uint8, np.uint16, np.float32):
        return cv2.cvtColor(image, cv2.COLOR_BGR2RGB, dst=image)
    return np.ascontiguousarray(image[..., ::-1])
