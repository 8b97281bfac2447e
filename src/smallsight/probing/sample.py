"""The images that networks and features are compared on, read once."""

import os
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np

from smallsight.data.cache import ArrayCache
from smallsight.data.images import OnError, as_sources, map_images, measure
from smallsight.errors import InputError, require_extra
from smallsight.pixels import Array, at_depth, to_bytes_or_unit, white_level
from smallsight.similarity.cca import FEWEST_SAMPLES

MOST_IMAGES = 2000  # each layer takes memory by the square of this, and CCA time by its cube


@dataclass(frozen=True)
class Sample:
    """A set of images.

    Attributes
    ----------
    images
        Each of shape (H, W) or (H, W, channels).
    is_prepared
        Whether they came as tensors of floats, which are a network's input as they stand.
    has_fixed_order
        False where they came shuffled, so that no table of the user's can line up with them.
    """

    images: ArrayCache
    is_prepared: bool = False
    has_fixed_order: bool = True

    @classmethod
    def of(cls, images: Any, on_error: OnError | None = None) -> Self:
        """From anything that ``probe`` takes. ``on_error`` is told of each unreadable file."""
        if isinstance(images, cls):
            return images
        if _is_plain_list(images):
            sources = as_sources(images)
            _require_at_most(len(sources))
            read = map_images(_compact, sources, "Reading images", on_error)
            sample = cls(ArrayCache(image for _, image in read))
        else:
            sample = cls._of_torch(images)
        require_enough(len(sample))
        return sample

    @classmethod
    def _of_torch(cls, source: Any) -> Self:
        require_extra("torch", "torch", "probing")
        import torch

        from smallsight.probing.torch_data import has_fixed_order, images_in

        if not isinstance(source, Iterable | torch.utils.data.Dataset):
            raise InputError(
                "images must be a list of paths or arrays, a tensor, a Dataset or a DataLoader; "
                f"got a {type(source).__name__}"
            )
        kept, kinds = ArrayCache(), set[bool]()
        with torch.random.fork_rng(devices=[]):  # a DataLoader draws from the user's generator
            for index, image in enumerate(images_in(source)):
                _require_at_most(index + 1)
                is_prepared = isinstance(image, torch.Tensor) and image.is_floating_point()
                kinds.add(is_prepared)
                kept.append(_prepared(image, index) if is_prepared else _pixels(image, index))
        if len(kinds) > 1:
            raise InputError("some images are tensors of floats and some are not; give one kind")
        return cls(kept, True in kinds, has_fixed_order(source))

    def __len__(self) -> int:
        return len(self.images)

    def pixels(self, image: Array, white: float | None = None) -> Array:
        """One of the images as bytes, or as floats from 0 to 1. A prepared one stays as it is.

        ``white`` is the white level of 16-bit images, by default that of most of this set.
        """
        if image.dtype != np.uint16:
            return image
        return to_bytes_or_unit(at_depth(image, white or self._white))

    @cached_property
    def value_range(self) -> tuple[float, float]:
        """The lowest and the highest value in any image."""
        low = min(float(image.min()) for image in self.images)
        high = max(float(image.max()) for image in self.images)
        return low, high

    @property
    def has_colour(self) -> bool:
        """Whether any image has more than one plane."""
        return any(self.pixels(image).ndim == 3 for image in self.images)

    @cached_property
    def _white(self) -> float:
        levels = sorted(white_level(image) for image in self.images if image.dtype == np.uint16)
        return levels[len(levels) // 2]


def require_enough(count: int) -> None:
    """Refuse a number of images that is too small to score, or too large to hold."""
    _require_at_most(count)
    if count < FEWEST_SAMPLES:
        raise InputError(
            f"too few images: it takes at least {FEWEST_SAMPLES}, and 150 are better; got {count}"
        )


def _require_at_most(count: int) -> None:
    if count > MOST_IMAGES:
        raise InputError(
            f"got more than {MOST_IMAGES:,} images, and the cost grows with their square; "
            f"take a random sample of up to {MOST_IMAGES:,}"
        )


def _is_plain_list(images: Any) -> bool:
    """Whether they are paths or arrays, all at hand, which can be read on every core."""
    if isinstance(images, list | tuple):
        return all(_is_path_or_array(image) for image in images)
    return _is_path_or_array(images)


def _is_path_or_array(value: Any) -> bool:
    is_array = hasattr(value, "__array__") or hasattr(value, "__array_interface__")
    return isinstance(value, str | os.PathLike) or (is_array and not hasattr(value, "detach"))


def _compact(image: Array) -> Array:
    """16-bit images stay as they are, since their white level depends on the whole set."""
    return image if image.dtype == np.uint16 else to_bytes_or_unit(image)


def _prepared(tensor: Any, index: int) -> Array:
    values = tensor.float().permute(1, 2, 0).numpy().copy()  # a loader may reuse its memory
    if not np.isfinite(values).all():
        raise InputError(f"image {index} has NaN or infinite values")
    return values


def _pixels(image: Any, index: int) -> Array:
    if hasattr(image, "detach"):  # whole numbers, with the channels first unless they were arrays
        is_channels_first = image.shape[0] <= 4
        image = (image.permute(1, 2, 0) if is_channels_first else image).numpy()
    return measure(image, _compact, f"image {index}").copy()
