"""ZFrac: the fractal dimension of every window at every zoom level (fractal paper, 3.1.2).

A window of side w is covered with boxes of side s and height G s / w, where G is the image's
range of brightness (Sarkar and Chaudhuri). Over an s x s cell whose values span R, the surface
takes ``1 + R w / (G s)`` boxes. The count is left unrounded, so bit depth does not matter. The
dimension is the least-squares slope of the log count against -log s, for s = 2, 4, ..., w.

That leaves one box size at w = 2. There s = 1 is used too, and each pixel's column is taken to
span the range of its 2x2 cell.
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from smallsight.compiling import compiled
from smallsight.errors import InputError
from smallsight.fractal.kernels import f32, halve_extremes, halve_mean, log2, spread
from smallsight.fractal.surface import as_surface
from smallsight.pixels import Array, require_side

BAND_PIXELS = 1 << 16  # the work on this many stays in the processor's cache


def zfrac(image: ArrayLike, windows: Sequence[int] | None = None) -> Array:
    """The paper's feature vector: all local dimensions, smallest window first, row by row.

    ``windows`` are powers of two; by default 2, 4, ... up to half the shorter side.

    >>> zfrac(np.random.default_rng(0).random((256, 256))).shape
    (21844,)
    """
    return _measure(image, windows)[0]


def dimension_maps(image: ArrayLike, windows: Sequence[int] | None = None) -> dict[int, Array]:
    """The values of :func:`zfrac` as one 2-D map for each window size.

    A window that overhangs the right or bottom edge is filled by mirroring the image.

    >>> {w: m.shape for w, m in dimension_maps(np.zeros((9, 12))).items()}
    {2: (5, 6), 4: (3, 3)}
    """
    return _measure(image, windows)[1]


def window_sizes(shape: Sequence[int]) -> list[int]:
    return [1 << level for level in range(1, min(shape[:2]).bit_length() - 1)]


def _measure(image: ArrayLike, windows: Sequence[int] | None) -> tuple[Array, dict[int, Array]]:
    surface = as_surface(image)
    require_side(surface, 4, "ZFrac")
    height, width = surface.shape
    sizes = window_sizes(surface.shape) if windows is None else sorted(set(map(int, windows)))
    if not sizes or any(size < 2 or size & (size - 1) for size in sizes):
        raise InputError(f"windows must be powers of two, 2 or more; got {windows!r}")
    require_side(surface, sizes[-1], f"a window of {sizes[-1]}")

    # Row `level` holds the first index, rows and columns of the map for windows of 2**level.
    layout = np.zeros((sizes[-1].bit_length(), 3), np.int64)
    spans, end = {}, 0
    for size in sizes:
        rows, columns = -(-height // size), -(-width // size)
        layout[size.bit_length() - 1] = spans[size] = end, rows, columns
        end += rows * columns
    values = np.empty(end, np.float32)
    if height % sizes[-1] or width % sizes[-1]:
        surface = np.pad(surface, [(0, -side % sizes[-1]) for side in surface.shape], "symmetric")
    relief = float(surface.max()) - float(surface.min())
    _fill(surface, 1 / relief if relief else 0.0, layout, values)
    return values, {w: values[at : at + r * c].reshape(r, c) for w, (at, r, c) in spans.items()}


@compiled
def _fill(surface: Array, scale: float, layout: Array, values: Array) -> None:
    """Climb the fine levels in bands that stay in cache, and then the rest in one go."""
    top = len(layout) - 1
    fine = min(top, 5)
    band = max(1, (BAND_PIXELS // surface.shape[1]) >> fine) << fine
    shape = (surface.shape[0] >> fine, surface.shape[1] >> fine)
    lows, highs = np.empty(shape, surface.dtype), np.empty(shape, surface.dtype)
    coarse = [np.empty(shape, np.float32) for _ in range(fine)]
    for first in range(0, surface.shape[0], band):
        rows = surface[first : first + band]
        low, high = halve_extremes(rows, rows)
        ranges = [spread(low, high, scale)]
        _write(ranges, layout[1], first >> 1, values)
        low, high = _climb(low, high, ranges, fine, scale, layout, first, values)
        _paste(low, lows, first >> fine)
        _paste(high, highs, first >> fine)
        for index in range(fine):
            _paste(ranges[index], coarse[index], first >> fine)
    _climb(lows, highs, coarse, top, scale, layout, np.int64(0), values)


@compiled
def _paste(rows: Array, plane: Array, first: int) -> None:
    for y in range(rows.shape[0]):
        for x in range(rows.shape[1]):
            plane[first + y, x] = rows[y, x]


@compiled
def _climb(
    low: Array,
    high: Array,
    ranges: list[Array],
    top: int,
    scale: float,
    layout: Array,
    first: int | np.int64,
    values: Array,
) -> tuple[Array, Array]:
    """Double the window up to 2**top. ``ranges[k]`` is its mean R / G for s = 2**(k + 1)."""
    for level in range(len(ranges) + 1, top + 1):
        low, high = halve_extremes(low, high)
        for index in range(len(ranges)):
            ranges[index] = halve_mean(ranges[index])
        ranges.append(spread(low, high, scale))
        _write(ranges, layout[level], first >> level, values)
    return low, high


@compiled
def _write(ranges: list[Array], span: Array, first: int | np.int64, values: Array) -> None:
    """Fit the slopes, and store those of the windows that touch the image."""
    start, rows, columns = span[0], span[1], span[2]
    if rows == 0:
        return
    count = len(ranges)
    slopes = np.empty(ranges[0].size, np.float32)
    if count == 1:
        cells = ranges[0].ravel()
        for i in range(len(slopes)):
            slopes[i] = f32(2) + log2(f32(1) + cells[i] / (f32(1) + cells[i]))
    else:
        for i in range(len(slopes)):
            slopes[i] = f32(2)
        for k in range(count):
            weight = f32((count - 1 - 2 * k) * 6 / (count * (count * count - 1)))
            cells, zoom = ranges[k].ravel(), f32(1 << (count - 1 - k))
            for i in range(len(slopes)):
                slopes[i] += weight * log2(f32(1) + zoom * cells[i])
    for y in range(min(ranges[0].shape[0], rows - first)):
        row, out = slopes[y * ranges[0].shape[1] :], values[start + (first + y) * columns :]
        for x in range(columns):
            out[x] = row[x]
