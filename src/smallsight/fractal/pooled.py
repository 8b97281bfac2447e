"""Fractal maps pooled over position: one vector of fixed length for an image of any size.

For windows of 2 to 128 pixels, eight maps describe each window (``MAPS``), and six statistics sum
up each map (``STATISTICS``). Brightness is measured at full resolution, and the two colour
differences at half. A level with an odd number of rows or columns repeats its last.

Saved models depend on every value here: a change needs a new model format.
"""

import numpy as np

from smallsight.compiling import compiled
from smallsight.fractal.kernels import f32, halve_extremes, halve_mean, log2
from smallsight.pixels import BLUE, RED, Array, to_kernel_type, white_level

MAPS = (
    "log box count of the whole window",
    "log box count at the finest scale",
    "the difference of those two, which falls as the local dimension rises",
    "mean",
    "where the mean lies between the extremes, which tells dark gaps from bright spots",
    "log contrast between the top and bottom halves",
    "log contrast between the left and right halves",
    "log contrast between the diagonals",
)
STATISTICS = ("mean", "deviation", "skewness", "log kurtosis", "minimum", "maximum")
LEVELS = 7
PER_LEVEL = len(MAPS) * len(STATISTICS)
FEATURE_COUNT = (LEVELS + 2 * (LEVELS - 1)) * PER_LEVEL
BOXES = f32(100)  # how many boxes stack from black to white
STEADY = 1e-3  # keeps the shape statistics of a nearly constant map near 0
BLOCK = 4096  # float32 sums stay accurate over this many values


def pooled_features(image: Array, grey: bool = False) -> Array:
    """``FEATURE_COUNT`` values. Those for colour are 0 for a grey image, or with ``grey``."""
    image = to_kernel_type(image)
    scale = 1 / white_level(image)
    features = np.zeros((FEATURE_COUNT // PER_LEVEL, len(MAPS), len(STATISTICS)), np.float32)
    if image.ndim == 2:
        _describe(np.multiply(image, scale, dtype=np.float32), features[:LEVELS])
    else:
        _describe_colour(image, scale, grey, features)
    return features.ravel()


def feature_names() -> list[str]:
    """For each feature: its channel, window size, map and statistic."""
    maps = ("boxes", "fine_boxes", "box_gap", "mean", "lean", "down", "across", "diagonal")
    channels = {"grey": range(LEVELS), "red": range(1, LEVELS), "blue": range(1, LEVELS)}
    return [
        f"{channel}_{2 << level}_{name}_{statistic.replace(' ', '_')}"
        for channel, levels in channels.items()
        for level in levels
        for name in maps
        for statistic in STATISTICS
    ]


@compiled
def _describe_colour(image: Array, scale: float, grey: bool, features: Array) -> None:
    brightness, red, blue, coloured = _split_colour(image, scale)
    _describe(brightness, features[:LEVELS])
    if coloured and not grey:
        _describe(red, features[LEVELS : 2 * LEVELS - 1])
        _describe(blue, features[2 * LEVELS - 1 :])


@compiled
def _split_colour(image: Array, scale: float) -> tuple[Array, Array, Array, bool]:
    """Brightness; red and blue minus brightness, at half resolution; whether there is colour."""
    height, width = image.shape[:2]
    brightness = np.empty((height, width), np.float32)
    halves = np.zeros((2, (height + 1) // 2, (width + 1) // 2), np.float32)
    sums, colour = np.zeros((2, width + 1), np.float32), f32(0)  # over a pair of rows
    reds, blues = sums[0], sums[1]
    for y in range(height + height % 2):
        row, out = image[min(y, height - 1)].ravel(), brightness[min(y, height - 1)]
        kept = f32(y % 2)
        for x in range(width):
            green = f32(row[3 * x + 1])
            red, blue = f32(row[3 * x]) - green, f32(row[3 * x + 2]) - green
            lift = RED * red + BLUE * blue
            out[x] = (green + lift) * f32(scale)
            reds[x], blues[x] = kept * reds[x] + red - lift, kept * blues[x] + blue - lift
            colour += abs(red) + abs(blue)
        if kept and colour:
            for channel in range(2):
                pairs, out = sums[channel], halves[channel, y // 2]
                pairs[width] = pairs[width - 1]
                for x in range(len(out)):
                    out[x] = (pairs[2 * x] + pairs[2 * x + 1]) * f32(scale / 4)
    return brightness, halves[0], halves[1], bool(colour > 0)


@compiled
def _even(plane: Array) -> Array:
    height, width = plane.shape
    if height % 2 == 0 and width % 2 == 0:
        return plane
    padded = np.empty((height + height % 2, width + width % 2), np.float32)
    for y in range(len(padded)):
        row, out = plane[min(y, height - 1)], padded[y]
        for x in range(width):
            out[x] = row[x]
        out[-1] = row[-1]
    return padded


@compiled
def _describe(plane: Array, features: Array) -> None:
    low = high = mean = finest = _even(plane)
    scratch = np.empty((3, mean.size // 4), np.float32)
    for level in range(len(features)):
        if level:
            low, high, mean = _even(low), _even(high), _even(mean)
        out, values = features[level], scratch[0][: mean.size // 4]
        _contrasts(mean, scratch[0], scratch[1], scratch[2])
        for index in range(3):
            contrasts = scratch[index][: len(values)]
            for i in range(len(contrasts)):
                contrasts[i] = log2(f32(1) + BOXES * abs(contrasts[i]))
            _pool(contrasts, out[5 + index])
        low, high = halve_extremes(low, high)
        mean = halve_mean(mean)
        finest = halve_mean(_even(finest)) if level else np.empty(low.shape, np.float32)
        lows, highs, means, fine = low.ravel(), high.ravel(), mean.ravel(), finest.ravel()
        _pool(means, out[3])
        for i in range(len(values)):
            lean = f32(2) * means[i] - lows[i] - highs[i]
            values[i] = lean / (highs[i] - lows[i] + f32(1) / BOXES)
        _pool(values, out[4])
        for i in range(len(values)):
            values[i] = log2(f32(1) + BOXES * (highs[i] - lows[i]))
        _pool(values, out[0])
        if level == 0:  # the window is its own finest scale: two maps stay 0
            for i in range(len(values)):
                fine[i] = highs[i] - lows[i]
            continue
        counts = scratch[1][: len(values)]
        for i in range(len(values)):
            counts[i] = log2(f32(1) + BOXES * fine[i])
            values[i] -= counts[i]
        _pool(counts, out[1])
        _pool(values, out[2])


@compiled
def _contrasts(plane: Array, down: Array, across: Array, diagonal: Array) -> None:
    """The three Haar details of each 2x2 block."""
    columns = plane.shape[1] // 2
    for y in range(plane.shape[0] // 2):
        top, bottom, at = plane[2 * y], plane[2 * y + 1], y * columns
        first, second, third = down[at:], across[at:], diagonal[at:]
        for x in range(columns):
            a, b, c, d = top[2 * x], top[2 * x + 1], bottom[2 * x], bottom[2 * x + 1]
            first[x], second[x], third[x] = a + b - c - d, a - b + c - d, a - b - c + d


@compiled
def _in_order(bits: np.int32) -> np.int32:
    """Maps a float32's bits to an integer that sorts as the float does, and back again.

    The least of many integers is found several times faster than that of floats.
    """
    return np.int32(bits ^ np.int32(np.int32(bits >> 31) & 0x7FFFFFFF))


@compiled
def _pool(values: Array, out: Array) -> None:
    bits = values.view(np.int32)
    least = greatest = _in_order(bits[0])
    for i in range(len(bits)):
        key = _in_order(bits[i])
        least, greatest = min(least, key), max(greatest, key)
    out[4], out[5] = (
        np.int32(_in_order(least)).view(np.float32),
        np.int32(_in_order(greatest)).view(np.float32),
    )
    total = 0.0
    for start in range(0, len(values), BLOCK):
        block, partial = values[start : start + BLOCK], f32(0)
        for i in range(len(block)):
            partial += block[i]
        total += float(partial)
    mean = f32(total / len(values))
    second = third = fourth = 0.0
    for start in range(0, len(values), BLOCK):
        block, two, three, four = values[start : start + BLOCK], f32(0), f32(0), f32(0)
        for i in range(len(block)):
            offset = block[i] - mean
            square = offset * offset
            two, three, four = two + square, three + square * offset, four + square * square
        second, third, fourth = second + float(two), third + float(three), fourth + float(four)
    deviation = np.sqrt(second / len(values))
    unit = deviation + STEADY
    out[0], out[1] = mean, deviation
    out[2] = third / len(values) / (unit * unit * unit)
    out[3] = np.log1p(fourth / len(values) / (unit * unit * unit * unit))
