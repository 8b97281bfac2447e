"""Cropping arrays, and reducing them over the boxes of a grid."""

from typing import Any

import numpy as np

from smallsight.pixels import Array


def block_reduce(values: Array, size: int, operation: np.ufunc, dtype: Any = None) -> Array:
    """Apply a reduction such as ``np.add`` to each box of side ``size``, along every axis.

    The grid starts at index 0, and the last box along an axis may be part of one. The result has
    the given ``dtype``, or that of ``values``.

    >>> block_reduce(np.ones((2, 5), int), 2, np.add).tolist()
    [[4, 4, 2]]
    """
    for axis in range(values.ndim):
        # Slices are several times quicker than ``operation.reduce`` over a short axis.
        layers = np.moveaxis(values, axis, 0)
        reduced = layers[::size].astype(dtype or values.dtype)
        for offset in range(1, min(size, len(layers))):
            layer = layers[offset::size]
            operation(reduced[: len(layer)], layer, out=reduced[: len(layer)])
        values = np.moveaxis(reduced, 0, axis)
    return values


def whole_boxes(values: Array, size: int) -> Array:
    """``values`` without the ends that fill only part of a box of side ``size``."""
    return values[tuple(slice(side - side % size) for side in values.shape)]


def bounding_box(mask: Array) -> tuple[slice, ...]:
    """The slices that crop an array to the True values of ``mask``, which must have some."""
    bounds = []
    for axis in range(mask.ndim):
        others = tuple(other for other in range(mask.ndim) if other != axis)
        occupied = np.flatnonzero(mask.any(axis=others))
        bounds.append(slice(occupied[0], occupied[-1] + 1))
    return tuple(bounds)
