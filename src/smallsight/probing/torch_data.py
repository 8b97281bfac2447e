"""The images in a torch tensor, ``Dataset`` or ``DataLoader``, one at a time and without labels."""

from collections.abc import Iterator, Mapping
from typing import Any

import torch
from torch.utils import data

from smallsight.errors import InputError

IMAGE_KEYS = ("pixel_values", "image", "images", "img")


def images_in(source: Any) -> Iterator[Any]:
    """Each image of a tensor, ``Dataset``, ``DataLoader`` or list, in one pass.

    An item may be an image, a tuple that starts with one, or a dictionary that has one under a
    usual key. A tensor comes out with shape (C, H, W), and any other image as it is.
    """
    if isinstance(source, torch.Tensor) and source.ndim != 4:
        raise InputError(f"a tensor of images is (N, C, H, W); got {tuple(source.shape)}")
    if isinstance(source, data.DataLoader) and source.batch_sampler is not None:
        items = (item for batch in source for item in _images_of_batch(batch, source))
    elif isinstance(source, data.Dataset) and not isinstance(source, data.IterableDataset):
        dataset: Any = source
        items = (dataset[index] for index in range(len(dataset)))
    else:
        items = (item for item in source)

    for item in items:
        image = _without_label(item)
        if not isinstance(image, torch.Tensor):
            yield image
        elif image.ndim in (2, 3, 4):
            yield from image[(None,) * (4 - image.ndim)].detach().cpu()
        else:
            raise InputError(f"a tensor of one image is (C, H, W); got {tuple(image.shape)}")


def has_fixed_order(source: Any) -> bool:
    """False for a ``DataLoader`` that may give its images in another order each time."""
    if not isinstance(source, data.DataLoader):
        return True
    if isinstance(source.dataset, data.IterableDataset):
        return source.num_workers <= 1  # several workers take turns
    sampler: Any = source.sampler if source.batch_sampler is None else source.batch_sampler
    if type(sampler) is data.BatchSampler:
        sampler = sampler.sampler
    is_fixed = isinstance(sampler, data.SequentialSampler | list | tuple | range)
    return is_fixed and getattr(source, "in_order", True)


def _images_of_batch(batch: Any, loader: data.DataLoader[Any]) -> Any:
    is_default = loader.collate_fn is data.default_collate
    if is_default and isinstance(batch, tuple | list) and isinstance(batch[0], str):
        return batch  # of paths, with no labels
    images = _without_label(batch)
    if not is_default and getattr(images, "ndim", 0) != 4:
        # Its first element could be all the images, or one image and its label.
        raise InputError(
            "this DataLoader's collate_fn does not give a stack of images, (N, C, H, W); "
            "pass its .dataset instead"
        )
    return _without_label(images) if isinstance(images, Mapping) else images


def _without_label(item: Any) -> Any:
    if isinstance(item, Mapping):
        for key in IMAGE_KEYS:
            if key in item:
                return item[key]
        raise InputError(
            f"cannot tell which of {', '.join(map(repr, item))} is the image; "
            f"call it one of {', '.join(map(repr, IMAGE_KEYS))}"
        )
    if isinstance(item, tuple | list) and item and not isinstance(item[0], list):
        return item[0]
    return item  # also an image as lists of rows
