"""Reading image files, one or many."""

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from smallsight.data.decoders import decode
from smallsight.errors import ImageError, InputError
from smallsight.outputs import PathLike
from smallsight.parallel import adaptive_map
from smallsight.pixels import Array, as_image
from smallsight.progress import track

LARGEST_FILE = 1 << 31
type OnError = Callable[[ImageError], None]


class Encoded(NamedTuple):
    """A file's bytes, away from its disk."""

    name: str
    content: bytes
    failure: str | None = None
    """Why they could not be read."""


type Source = PathLike | Array | Encoded


def read_image(path: PathLike) -> Array:
    """The pixels of a PNG, JPEG, TIFF, BMP, WebP, GIF, Netpbm or JPEG 2000 file.

    Returns
    -------
    numpy.ndarray
        Shape (H, W), or (H, W, 3) in RGB order. The image is upright and keeps its bit depth.
        Alpha is dropped.

    Raises
    ------
    ImageError
        If the file is missing, damaged or too large, or holds several pages.
    """
    return measure(path, lambda image: image)


def measure[R](source: Source, function: Callable[[Array], R], name: str = "") -> R:
    """Apply ``function`` to an image's pixels, so that any ImageError names the image.

    Parameters
    ----------
    source : path, array or Encoded
        The image.
    function : callable
        It gets an array of shape (H, W) or (H, W, 3), in the machine's own byte order.
    name : str, optional
        What to call an array in messages. A file goes by its path.
    """
    try:
        if isinstance(source, str | os.PathLike):
            source = read_encoded(os.fspath(source))
        if isinstance(source, Encoded):
            name = source.name
            if source.failure:
                raise ImageError(source.failure)
            image = decode(source.content)
            del source  # lets go of the bytes
        else:
            image = as_image(source)
        if not image.dtype.isnative:
            image = image.astype(image.dtype.newbyteorder("="))
        return function(image)
    except ImageError as error:
        raise ImageError(f"{name}: {error}" if name else str(error)) from error


def map_images[R](
    function: Callable[[Array], R],
    sources: Sequence[Source],
    description: str,
    on_error: OnError | None = None,
) -> Iterator[tuple[int, R]]:
    """Yield ``(index, function(pixels))`` in order, using all cores.

    Parameters
    ----------
    function : callable
        As for `measure`.
    sources : sequence of paths, arrays or Encoded
        The images.
    description : str
        The text beside the progress bar.
    on_error : callable, optional
        It gets the ImageError of each unusable image, which is then skipped. Without it, the
        error is raised.
    """

    return map_sources(
        lambda each, name: measure(each, function, name), sources, description, on_error
    )


def map_sources[R](
    function: Callable[[Source, str], R],
    sources: Sequence[Source],
    description: str,
    on_error: OnError | None = None,
) -> Iterator[tuple[int, R]]:
    """``map_images`` for a function of a source and of what to call it if it has no name."""

    def attempt(index: int) -> R | ImageError:
        try:
            return function(sources[index], f"image {index}")
        except ImageError as error:
            return ImageError(str(error))  # without the traceback, which holds the pixels

    results = adaptive_map(attempt, range(len(sources)))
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
    """A file's bytes, or why they cannot be read. The failure is raised when it is decoded."""
    try:
        with open(path, "rb", buffering=0) as file:  # noqa: PTH123 (a Path costs as much again)
            if os.fstat(file.fileno()).st_size >= LARGEST_FILE:
                return Encoded(path, b"", "the file is too large to read: 2 GB or more")
            return Encoded(path, file.read())
    except OSError as error:
        return Encoded(path, b"", error.strerror)
    except ValueError:
        return Encoded(path, b"", "no file can have this name")
