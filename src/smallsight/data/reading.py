"""Reading many images for a model, which must know whether each is a file or an array."""

import os
from collections.abc import Callable, Iterator, Sequence
from functools import partial

from smallsight.data.images import Encoded, OnError, Source, map_sources, measure
from smallsight.pixels import Array


def path_of(source: Source) -> str | None:
    """The file's path, or None for an array."""
    if isinstance(source, Encoded):
        return source.name
    return os.fspath(source) if isinstance(source, str | os.PathLike) else None


def map_pixels[R](
    function: Callable[..., R],
    sources: Sequence[Source],
    description: str,
    on_error: OnError | None = None,
) -> Iterator[tuple[int, R]]:
    """Like ``map_images``, for a ``function(pixels, is_file=...)``."""

    def apply(source: Source, name: str) -> R:
        own: Callable[[Array], R] = partial(function, is_file=path_of(source) is not None)
        return measure(source, own, name)

    return map_sources(apply, sources, description, on_error)
