"""The box-counting dimension of a set, in an image or a volume.

Where N(s) boxes of side s touch a set, and N(s) falls as s ** -D, the set's dimension is D. A drawn
set departs from that law at both ends, and a plain slope is often 0.1 or 0.2 off:

- Lines have a width. A box of side s touches a line of width w wherever one of side s + w - 1
  would touch its centre. So the law holds for s + shift, and not for s.
- The set ends. Boxes that overhang its outline add a share of about s / L to the count, where L is
  the set's extent.

:func:`box_counting_law` fits both effects together with D, and takes them out of the counts.
:func:`fixed_grid_law` is the textbook method, which corrects nothing.
"""

import math
from functools import lru_cache

import numpy as np

from smallsight.compiling import compiled
from smallsight.errors import ImageError
from smallsight.fractal.blocks import block_reduce
from smallsight.fractal.gliding_boxes import PackedSet, pack, touching_positions
from smallsight.fractal.scaling import (
    Scales,
    ScalingLaw,
    as_scales,
    choose_sizes,
    log_log_slope,
    powers,
)
from smallsight.pixels import Array

EMPTY = "the image is empty: no pixel belongs to the set, so it has no dimension"
THIN = 4  # a solid block narrower than this many pixels counts as a line or a sheet
SMALLEST_EXTENT = 8  # any smaller set has too few sizes for a fit
SMALLEST_BOX = 3  # smaller boxes see the pixel grid more than the set
BOXES_ACROSS = 3.3  # of the largest size. Fewer would lengthen the fit, but see only the outline
LARGEST_BOX = {2: 512, 3: 128}  # in images and volumes. Larger ones cost time and add little
SOLID = 1 / 8  # of the set's extent. Anything thicker is a solid and not a line
WIDEST_LINE = 1 / 13  # likewise. A larger shift would swallow most sizes of a small set
# A set that fills less of its bounding box is fitted from its lines' width up. In a denser one,
# such as a porous sample, that would make the dimension jump as the width passes each size.
SPARSE = 0.15
FEWEST_SIZES = 5  # from which the corrections can be told from the dimension
SHIFTS_TRIED = 33
# The pull of the shift towards the one that the lines' width suggests. With less, the ripple in the
# counts of a regular fractal passes for width. With more, coarsely drawn fractals read low.
SHIFT_PULL = 0.004
OVERHANG_LIMITS = (-0.2, 3.0)  # in multiples of a square's overhang; beyond them it is structure
ALLOWANCE = 0.04  # about how far off shapes of known dimension read, however well the line fits


def box_counting_law(mask: Array, scales: Scales | None = None) -> ScalingLaw:
    """Count boxes over every position of the grid, and correct for line width and overhang.

    Parameters
    ----------
    mask
        Booleans of shape (H, W) or (D, H, W).
    scales
        The sizes to fit. With these the lines keep their width, since the choice of the smallest
        size is then the user's way to deal with it.
    """
    packed = pack(mask)
    if packed is None:
        raise ImageError(EMPTY)
    axes, extent = len(packed.extent), max(packed.extent)
    sizes, fitted = _automatic_sizes(extent, axes)
    positions = touching_positions(packed, sizes)
    filled = positions[0] / math.prod(packed.extent)
    is_solid = filled == 1
    if extent < SMALLEST_EXTENT and not is_solid:
        raise ImageError(
            f"the set spans only {extent} pixels; its dimension needs at least {SMALLEST_EXTENT}"
        )
    width = _line_width(positions, extent)
    # Boxes that are narrower than a sparse set's lines see only their inside. Those below the
    # user's choice must not sway the corrections either.
    smallest = max(width if filled < SPARSE else 1, (as_scales(scales) or [1])[0])
    if smallest > SMALLEST_BOX and len(sizes) > FEWEST_SIZES:
        fitted = fitted & (sizes >= min(smallest, sizes[-FEWEST_SIZES]))
    codimension, shift, overhang = _fit_corrections(sizes, positions, fitted, extent, axes, width)

    if scales is not None:
        sizes, fitted = choose_sizes(_half_octaves(max(extent, 2)), scales, extent)
        shown = sizes <= max(sizes[fitted][-1], extent / BOXES_ACROSS)
        sizes, fitted = sizes[shown], fitted[shown]
        positions = touching_positions(packed, sizes)
        shift = min(shift, 0.0)  # a negative shift comes from the pixel grid, and not from width
        overhang = max(overhang, 0.0)
    counts, corrected, nuisance = _correct(
        sizes, positions, extent, axes, codimension, shift, overhang
    )
    if is_solid:
        return _solid_block_law(packed, sizes, counts, fitted)
    dimension = min(max(-log_log_slope(sizes, corrected, fitted), 0.0), axes)
    return ScalingLaw(
        float(dimension),
        sizes,
        counts,
        corrected,
        fitted,
        nuisance=nuisance if scales is None else None,
        limits=(0.0, float(axes)),
        allowance=ALLOWANCE,
    )


def fixed_grid_law(mask: Array, scales: Scales | None = None) -> ScalingLaw:
    """Count the boxes of one grid that starts at the image's corner, for sides 1, 2, 4, ...

    Boxes that overhang the image count like any other. By default the fit takes the sides from 2 to
    a quarter of the image's longest side.

    >>> fixed_grid_law(np.eye(16, dtype=bool)).measured.tolist()
    [16.0, 8.0, 4.0, 2.0, 1.0]
    """
    if not mask.any():
        raise ImageError(EMPTY)
    side = max(mask.shape)
    if scales is None:
        scales = (2, max(side // 4, 4))
    sizes, fitted = choose_sizes(powers(2, 1, side), scales, side)
    counts = np.empty(len(sizes))
    occupied, reached = mask, 1
    for index, size in enumerate(sizes):
        if size % reached:
            occupied, reached = mask, 1
        occupied, reached = block_reduce(occupied, size // reached, np.logical_or), size
        counts[index] = np.count_nonzero(occupied)
    return ScalingLaw(0.0 - log_log_slope(sizes, counts, fitted), sizes, counts, counts, fitted)


def _half_octaves(largest: float) -> list[int]:
    """1, 2, 3, 4, 6, 8, 12, ... up to ``largest``."""
    between = [3 * size for size in powers(2, 1, largest / 3)]
    return sorted(powers(2, 1, largest) + between)


@lru_cache(1024)
def _automatic_sizes(extent: int, axes: int) -> tuple[Array, Array]:
    """The sizes to count, and which of them to fit. A small set has to use its finest sizes too."""
    largest = min(max(extent / BOXES_ACROSS, SMALLEST_EXTENT), LARGEST_BOX[axes])
    sizes = np.array(_half_octaves(largest))
    return sizes, sizes >= min(SMALLEST_BOX, sizes[-1] / 4)


def _line_width(positions: Array, extent: int) -> float:
    """The mean width of a set's lines, from the positions of boxes of 1 and 2. A solid gives 1."""
    area, dilated = positions[:2].tolist()
    width = area / (dilated - area)  # what the dilation adds is half the outline
    return min(width, WIDEST_LINE * extent) if width < SOLID * extent else 1.0


def _solid_block_law(packed: PackedSet, sizes: Array, counts: Array, fitted: Array) -> ScalingLaw:
    """A set that fills its bounding box needs no fit: the count without overhang is known."""
    longest = max(packed.extent)
    sides = [side for side in packed.extent if side >= THIN or 1 < longest < THIN * side]
    corrected = math.prod(sides) / sizes.astype(float) ** len(sides)
    return ScalingLaw(float(len(sides)), sizes, counts, corrected, fitted)


@compiled
def _overhang(size: int, extent: int, axes: int) -> float:
    """Roughly the logarithm of the factor by which overhang raises a filled square's count."""
    return axes * (size - 1) / (extent + (size - 1) / 8)


@compiled
def _fit_corrections(
    sizes: Array, positions: Array, fitted: Array, extent: int, axes: int, width: float
) -> tuple[float, float, float]:
    """Fit ``log positions = constant + codimension * log(size + shift) + weight * overhang``.

    The codimension is ``axes - D``. For a given shift this is linear least squares, so a range of
    shifts is tried. Returns the codimension, the shift and the overhang's weight.
    """
    first = np.argmax(fitted)
    count = len(sizes) - first
    y, z = np.empty(count), np.empty(count)
    for i in range(count):
        y[i] = math.log(positions[first + i])
        z[i] = _overhang(sizes[first + i], extent, axes)
    mean_y, mean_z = y.sum() / count, z.sum() / count
    yy = yz = zz = 0.0
    for i in range(count):
        y[i] -= mean_y
        z[i] -= mean_z
        yy += y[i] * y[i]
        yz += y[i] * z[i]
        zz += z[i] * z[i]

    least_cost, best = 1e30, (0.0, 0.0, 0.0)
    for trial in range(SHIFTS_TRIED):
        shift = -0.99 + (max(width, 1.0) - 0.01) * trial / (SHIFTS_TRIED - 1)
        sum_x = xx = xy = xz = 0.0
        for i in range(count):
            x = math.log(sizes[first + i] + shift)
            sum_x += x
            xx += x * x
            xy += x * y[i]
            xz += x * z[i]
        xx -= sum_x * sum_x / count
        free_weight = (xx * yz - xz * xy) / (xx * zz - xz * xz)
        weight = min(max(free_weight, OVERHANG_LIMITS[0]), OVERHANG_LIMITS[1])
        codimension = (xy - weight * xz) / xx
        misfit = yy - 2 * weight * yz + weight * weight * zz - codimension * codimension * xx
        # If the law held down to single pixels, the width would give this shift.
        suggested = min(max(codimension, 0.0), 1.0) * width - 1
        cost = misfit + SHIFT_PULL * ((shift - suggested) / (sizes[first] + width)) ** 2
        if cost < least_cost:
            least_cost, best = cost, (codimension, shift, weight)
    return best


@compiled
def _correct(
    sizes: Array,
    positions: Array,
    extent: int,
    axes: int,
    codimension: float,
    shift: float,
    weight: float,
) -> tuple[Array, Array, Array]:
    """The counts, the corrected counts, and the two terms of the correction."""
    counts, corrected = np.empty(len(sizes)), np.empty(len(sizes))
    terms = np.empty((2, len(sizes)))
    for i, size in enumerate(sizes):
        overhang = _overhang(size, extent, axes)
        counts[i] = positions[i] / float(size) ** axes
        # Single pixels are counted exactly, and a negative shift would make them too many.
        widening = math.log1p(shift / size) if size > 1 else math.log1p(max(shift, 0.0))
        corrected[i] = counts[i] * math.exp(-codimension * widening - weight * overhang)
        terms[0, i], terms[1, i] = 1 / (size + shift), overhang
    return counts, corrected, terms
