"""Compiled steps of the image pyramid that the fractal measurements share.

Loops run over whole rows, with nothing in them that keeps the compiler from vectorizing.
"""

from typing import Any

import numpy as np

from smallsight.compiling import compiled
from smallsight.pixels import Array

f32 = np.float32


@compiled
def log2(value: Any) -> Any:
    """The logarithm of a positive float32, to 1e-6. Unlike the C library's, it vectorizes."""
    bits = f32(value).view(np.int32)
    exponent = np.int32(bits - 0x3F3504F3) >> 23  # centres the mantissa on 1
    mantissa = np.int32(bits - (exponent << 23)).view(np.float32)
    z = (mantissa - f32(1)) / (mantissa + f32(1))
    square = z * z
    # The series of 2 artanh(z) / ln 2.
    tail = f32(0.96179669) + square * (f32(0.57707802) + square * f32(0.41219858))
    return f32(np.int32(exponent)) + z * (f32(2.88539008) + square * tail)


@compiled
def halve_extremes(low: Array, high: Array) -> tuple[Array, Array]:
    """The least of ``low`` and the greatest of ``high`` in each whole 2x2 block."""
    shape = (low.shape[0] // 2, low.shape[1] // 2)
    least, greatest = np.empty(shape, low.dtype), np.empty(shape, low.dtype)
    for y in range(shape[0]):
        top, bottom, out = low[2 * y], low[2 * y + 1], least[y]
        for x in range(shape[1]):
            out[x] = min(min(top[2 * x], bottom[2 * x]), min(top[2 * x + 1], bottom[2 * x + 1]))
        top, bottom, out = high[2 * y], high[2 * y + 1], greatest[y]
        for x in range(shape[1]):
            out[x] = max(max(top[2 * x], bottom[2 * x]), max(top[2 * x + 1], bottom[2 * x + 1]))
    return least, greatest


@compiled
def halve_mean(plane: Array) -> Array:
    """The mean of each whole 2x2 block."""
    mean = np.empty((plane.shape[0] // 2, plane.shape[1] // 2), np.float32)
    for y in range(mean.shape[0]):
        top, bottom, out = plane[2 * y], plane[2 * y + 1], mean[y]
        for x in range(len(out)):
            out[x] = (top[2 * x] + bottom[2 * x] + top[2 * x + 1] + bottom[2 * x + 1]) * f32(0.25)
    return mean


@compiled
def spread(low: Array, high: Array, scale: float) -> Array:
    """``(high - low) * scale`` as float32."""
    result = np.empty(low.shape, np.float32)
    least, greatest, out = low.ravel(), high.ravel(), result.ravel()
    for index in range(len(out)):
        out[index] = (f32(greatest[index]) - f32(least[index])) * f32(scale)
    return result
