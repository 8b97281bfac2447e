"""Images that come as torch has them, with their channels first."""

from typing import Any

import numpy as np

from smallsight.data.images import Source
from smallsight.errors import InputError

# Filtering takes pixels a little below 0. Normalizing takes them further: black is -0.42 for
# MNIST, and about -2 for ImageNet.
DARKEST_PIXEL = -0.25


def as_source(image: Any, for_network: bool = False) -> Source:
    """A tensor or array of shape (C, H, W) or (1, C, H, W) as (H, W, C); anything else as it is.

    One that is normalized already is refused. So is any such array that is ``for_network``, where
    it would be cut to the range of pixels and normalized again.
    """
    is_tensor = hasattr(image, "detach")
    if is_tensor:
        tensor = image.detach().cpu()
        image = (tensor.float() if tensor.is_floating_point() else tensor).numpy()
    if not isinstance(image, np.ndarray):
        return image
    if image.ndim == 4:
        if len(image) != 1:
            raise InputError(f"this is a batch of {len(image)} images; explain one at a time")
        image = image[0]
    is_channels_first = image.ndim == 3 and image.shape[0] in (1, 3, 4) and image.shape[2] > 4
    is_checked = image.dtype.kind == "f" and (is_tensor or is_channels_first or for_network)
    if is_checked and image.min(initial=0) < DARKEST_PIXEL:
        raise InputError(
            "the image has negative values, so it seems to be normalized already; pass it as it "
            "was before that, and give mean and std, or a transform, for its crops"
        )
    return image.transpose(1, 2, 0) if is_channels_first else image
