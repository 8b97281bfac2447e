"""Reading image files, one or many."""

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, TypeVar

import cv2
import numpy as np

from smallsight.errors import ImageError, InputError
from smallsight.outputs import PathLike
from smallsight.parallel import ordered_map
from smallsight.pixels import Array, as_image
from smallsight.progress import track

R = TypeVar("R")
Source = PathLike | Array
OnError = Callable[[ImageError], None]


def read_image(path: PathLike) -> Array:
    """The pixels of a PNG, JPEG, TIFF, BMP or WebP file, upright and at their own bit depth.

    The shape is (H, W), or (H, W, 3) in RGB order. Alpha is dropped.
    """
    return measure(path, lambda image: image)


def measure(source: Source, function: Callable[[Array], R], name: str = "") -> R:
    """Apply ``function`` to a file's or an array's pixels. Errors name the image."""
    try:
        if isinstance(source, str | os.PathLike):
            name = os.fspath(source)
            return function(_decode(name))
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


def _decode(path: str) -> Array:
    try:
        with open(path, "rb", buffering=0) as file:  # noqa: PTH123 (a Path costs as much again)
            content = np.frombuffer(file.read(), np.uint8)
        # Unlike imread, imdecode refuses a JPEG that is cut off.
        image = cv2.imdecode(content, cv2.IMREAD_ANYDEPTH | cv2.IMREAD_ANYCOLOR)
    except OSError as error:
        raise ImageError(error.strerror) from error
    except cv2.error as error:
        reason = "the image is too large to read" if content.size else "the file is empty"
        raise ImageError(reason) from error
    if image is None:
        raise ImageError("not a readable image: damaged, cut off, or in another format")
    image = as_image(image)
    if image.ndim == 2:
        return image
    if image.dtype in (np.uint8, np.uint16, np.float32):
        return cv2.cvtColor(image, cv2.COLOR_BGR2RGB, dst=image)
    return np.ascontiguousarray(image[..., ::-1])
