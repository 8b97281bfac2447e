"""An image as a surface whose height is its brightness."""

import numpy as np
from numpy.typing import ArrayLike

from smallsight.pixels import Array, as_image, to_grey, to_kernel_type


def as_surface(pixels: ArrayLike) -> Array:
    """One plane of a kernel type, for measurements that ignore gain and offset."""
    image = as_image(pixels)
    if image.dtype.itemsize > 2 and image.dtype != np.float32:
        # float32 would lose small relief on a large offset.
        relief = np.subtract(image, image.min(), dtype=np.float64)
        image = np.divide(relief, relief.max() or 1.0, out=relief)
    return to_grey(to_kernel_type(image))
