"""Laying one thumbnail over another, and measuring how well their fine detail agrees.

Parts made to one design share their edges, but not the grain between them. So detail is compared
in small blocks that count alike, and in each block along its main edge, not across it.
"""

import math

import cv2
import numpy as np

from smallsight.compiling import compiled
from smallsight.data.repeats.keypoints import even_contrast, interpolate
from smallsight.pixels import Array

# More steps align a rough guess better, and take longer. They end once one moves this little.
ALIGNMENT_STEPS, SETTLED_PIXELS = 6, 0.1
# Every how many pixels the alignment looks. A longer stride is quicker and less exact.
ALIGNMENT_STRIDE = 3
# Residuals and gradients above this count less, so that black corners and strong edges do not
# decide the alignment. A lower value is more robust, and needs more steps.
ROBUST_LEVEL = 12.0
# Smaller blocks confine an edge to less of the image, and give noisier correlations.
BLOCK = 8
# Blocks count less where they have less contrast than the block at this quantile. A higher one
# finds a smaller object on a plain background, and lets a shared design count for more.
FULL_CONTRAST_QUANTILE = 0.94
# The best of many alignments correlates by chance, the more so the fewer blocks overlap. This,
# divided by the blocks, is taken off Fisher's z. More would miss small overlaps.
DOUBT = 3.0
# Beyond this zoom, a thumbnail has too few pixels of the shared area to compare.
MOST_ZOOM = 3.0


def similarity(first: Array, second: Array, transform: Array) -> float:
    """The correlation of two thumbnails' fine detail, after the best alignment near a guess.

    Parameters
    ----------
    first, second
        Fingerprints' thumbnails, of any two shapes.
    transform
        A rough affine map from (x, y) in the first to the second, of shape (2, 3).

    Returns
    -------
    float
        Near 1 for two views of one surface, and near 0 for unrelated images.
    """
    (a, b, x), (c, d, y) = transform.tolist()
    area = a * d - b * c
    if not MOST_ZOOM**-2 < abs(area) < MOST_ZOOM**2:
        return 0.0
    affine = np.array([a, b, x, c, d, y])
    if abs(area) < 1:  # compare at the coarser of the two resolutions
        first, second = second, first
        affine = np.array([d, -b, b * y - d * x, -c, a, c * x - a * y]) / area
    _align(first, second, affine)
    correlations, contrasts = _correlate(first, _warp(second, affine, *first.shape))
    if not len(contrasts):
        return 0.0
    full_contrast = np.sort(contrasts)[int(FULL_CONTRAST_QUANTILE * len(contrasts))]
    weights = np.minimum(contrasts / max(full_contrast, 1.0), 1.0)
    blocks = float(weights.sum())
    correlation = float(weights @ correlations) / blocks
    return math.tanh(math.atanh(min(max(correlation, 0.0), 0.9999)) - DOUBT / blocks)


def find_shift(first: Array, second: Array) -> Array:
    """The shift between two thumbnails of one shape, by phase correlation.

    All frequencies count alike, so the grain decides. Keypoints can be misled by a pattern that
    repeats, as many parts on a belt have.

    Returns
    -------
    Array
        An affine map from the first to the second, of shape (2, 3).
    """
    # The padding keeps shifts of up to two thirds of a side from wrapping around.
    height, width = (cv2.getOptimalDFTSize(side + side // 3) for side in first.shape)
    spectra = []
    for detail in (second, first):
        padded = np.zeros((height, width), np.float32)
        padded[: detail.shape[0], : detail.shape[1]] = even_contrast(detail)
        spectra.append(cv2.dft(padded, flags=cv2.DFT_COMPLEX_OUTPUT))
    product = cv2.mulSpectrums(spectra[0], spectra[1], 0, conjB=True)
    phases = product.view(np.complex64)
    phases /= np.abs(phases) + 1e-3
    surface = cv2.idft(product, flags=cv2.DFT_REAL_OUTPUT)
    y, x = divmod(int(surface.argmax()), width)
    x, y = (x + width // 2) % width - width // 2, (y + height // 2) % height - height // 2
    return np.array([[1.0, 0.0, x], [0.0, 1.0, y]])


@compiled
def _align(fixed: Array, moving: Array, affine: Array) -> None:
    """Improve ``affine`` in place, by Lucas and Kanade's method in its compositional form."""
    height, width = fixed.shape
    last_y, last_x = moving.shape[0] - 1, moving.shape[1] - 1
    # A column for each point: its slopes by the six parameters, and then its residual.
    most_points = (height // ALIGNMENT_STRIDE + 1) * (width // ALIGNMENT_STRIDE + 1)
    terms = np.zeros((7, most_points), np.float32)
    per_column, per_row = np.float32(1 / width), np.float32(1 / height)
    for _ in range(ALIGNMENT_STEPS):
        a, b, shift_x, c, d, shift_y = affine
        count = 0
        for y in range(1, height - 1, ALIGNMENT_STRIDE):
            above, row, below = fixed[y - 1], fixed[y], fixed[y + 1]
            for x in range(1, width - 1, ALIGNMENT_STRIDE):
                to_x, to_y = a * x + b * y + shift_x, c * x + d * y + shift_y
                if 0 <= to_x < last_x and 0 <= to_y < last_y:
                    dx, dy = 0.5 * (row[x + 1] - row[x - 1]), 0.5 * (below[x] - above[x])
                    u, v = x * per_column - 0.5, y * per_row - 0.5
                    terms[0, count], terms[1, count], terms[2, count] = dx * u, dx * v, dx
                    terms[3, count], terms[4, count], terms[5, count] = dy * u, dy * v, dy
                    terms[6, count] = row[x] - interpolate(moving, to_x, to_y)
                    count += 1
        step = _robust_least_squares(terms, count)

        # The step moves points of the fixed image, in coordinates from -0.5 to 0.5.
        moved = 0.0
        for axis in range(2):
            by_u, by_v, offset = step[3 * axis], step[3 * axis + 1], step[3 * axis + 2]
            for start, gain in ((0, b if axis else a), (3, d if axis else c)):
                affine[start] += gain * by_u * per_column
                affine[start + 1] += gain * by_v * per_row
                affine[start + 2] += gain * (offset - 0.5 * (by_u + by_v))
            moved += abs(offset) + 0.5 * (abs(by_u) + abs(by_v))
        if moved < SETTLED_PIXELS:
            break


@compiled
def _robust_least_squares(terms: Array, count: int) -> Array:
    """The weights of the first six rows that best give the seventh, over ``count`` columns."""
    weights = np.zeros(count, np.float32)
    dx, dy, residuals = terms[2], terms[5], terms[6]
    for at in range(count):
        size = dx[at] * dx[at] + dy[at] * dy[at] + np.float32(0.25) * residuals[at] * residuals[at]
        weights[at] = np.float32(1) / (np.float32(ROBUST_LEVEL**2) + size)

    system = np.zeros((7, 7))
    for row in range(6):
        for column in range(row, 7):
            one, other, total = terms[row], terms[column], np.float32(0)
            for at in range(count):
                total += weights[at] * one[at] * other[at]
            system[row, column] = system[column, row] = total
        system[row, row] += 0.1  # so that a blank image gives no step

    for pivot in range(6):  # Gauss-Jordan elimination
        scale = 1 / system[pivot, pivot]
        for column in range(7):
            system[pivot, column] *= scale
        for row in range(6):
            factor = system[row, pivot] if row != pivot else 0.0
            for column in range(7):
                system[row, column] -= factor * system[pivot, column]
    return system[:6, 6]


_OUTSIDE = 1e4  # stands for a pixel that the other image does not cover


@compiled
def _warp(image: Array, affine: Array, height: int, width: int) -> Array:
    a, b, shift_x, c, d, shift_y = affine
    last_y, last_x = image.shape[0] - 1, image.shape[1] - 1
    warped = np.full((height, width), _OUTSIDE, np.float32)
    for y in range(height):
        for x in range(width):
            to_x, to_y = a * x + b * y + shift_x, c * x + d * y + shift_y
            if 0 <= to_x < last_x and 0 <= to_y < last_y:
                warped[y, x] = interpolate(image, to_x, to_y)
    return warped


@compiled
def _correlate(first: Array, second: Array) -> tuple[Array, Array]:
    """The correlation and the contrast of each block that both images cover."""
    height, width = first.shape
    gradients = np.zeros((4, BLOCK * BLOCK), np.float32)
    most_blocks = (height // BLOCK + 1) * (width // BLOCK + 1)
    correlations, contrasts = np.zeros(most_blocks), np.zeros(most_blocks)
    blocks = 0
    for top in range(1, height - BLOCK // 2, BLOCK):
        for left in range(1, width - BLOCK // 2, BLOCK):
            count = 0
            for y in range(top, min(top + BLOCK, height - 1)):
                for x in range(left, min(left + BLOCK, width - 1)):
                    west, east = second[y, x - 1], second[y, x + 1]
                    north, south = second[y - 1, x], second[y + 1, x]
                    if max(west, east, north, south) < _OUTSIDE:
                        gradients[0, count] = first[y, x + 1] - first[y, x - 1]
                        gradients[1, count] = first[y + 1, x] - first[y - 1, x]
                        gradients[2, count], gradients[3, count] = east - west, south - north
                        count += 1
            if count >= BLOCK * BLOCK // 2:
                correlations[blocks], contrasts[blocks] = _correlate_block(gradients, count)
                blocks += 1
    return correlations[:blocks], contrasts[:blocks]


@compiled
def _correlate_block(gradients: Array, count: int) -> tuple[float, float]:
    """From rows dx and dy of one image and then of the other: a correlation, and the contrast."""
    own_x, own_y, other_x, other_y = gradients[0], gradients[1], gradients[2], gradients[3]
    stretch, shear = np.float32(0), np.float32(0)
    for at in range(count):
        stretch += own_x[at] ** 2 - own_y[at] ** 2 + other_x[at] ** 2 - other_y[at] ** 2
        shear += own_x[at] * own_y[at] + other_x[at] * other_y[at]
    across_edge = 0.5 * math.atan2(2 * shear, stretch)
    along_x, along_y = np.float32(-math.sin(across_edge)), np.float32(math.cos(across_edge))

    own_sum = other_sum = own_squares = other_squares = products = np.float32(0)
    for at in range(count):
        own = along_x * own_x[at] + along_y * own_y[at]
        other = along_x * other_x[at] + along_y * other_y[at]
        own_sum += own
        other_sum += other
        own_squares += own * own
        other_squares += other * other
        products += own * other
    own_variance = max(float(own_squares - own_sum**2 / count), 0.0)
    other_variance = max(float(other_squares - other_sum**2 / count), 0.0)
    spread = math.sqrt(own_variance * other_variance) + 1e-3
    correlation = float(products - own_sum * other_sum / count) / spread
    return correlation, spread / BLOCK**2
