import numpy as np
import pytest
import shapes
from hypothesis import given
from hypothesis import strategies as st

import smallsight as ss
from smallsight.fractal.kernels import log2
from smallsight.fractal.pooled import FEATURE_COUNT, pooled_features

seeds = st.integers(0, 10**6)


def blocks(plane, size):
    return plane.reshape(len(plane) // size, size, -1, size).swapaxes(1, 2)


def slow_map(image, window):
    relief = float(np.ptp(image))
    padded = np.pad(image, [(0, -side % window) for side in image.shape], "symmetric")
    tiles = blocks(padded.astype(float), window)
    sizes = [1, 2] if window == 2 else [2**k for k in range(1, window.bit_length())]
    result = np.empty(tiles.shape[:2])
    for place in np.ndindex(result.shape):
        counts = []
        for size in sizes:
            spans = np.ptp(blocks(tiles[place], max(size, 2)), axis=(2, 3))
            counts.append((window / size) ** 2 * np.mean(1 + spans / (relief * size / window)))
        result[place] = -np.polyfit(np.log(sizes), np.log(counts), 1)[0]
    return result


def slow_pooled(plane, levels):
    def quads(values):
        return blocks(np.pad(values, [(0, side % 2) for side in values.shape], "edge"), 2)

    def boxes(values):
        return np.log2(1 + 100 * abs(values))

    low = high = mean = plane
    finest, features = None, []
    for level in range(levels):
        signs = ([[1, 1], [-1, -1]], [[1, -1], [1, -1]], [[1, -1], [-1, 1]])
        contrasts = [boxes((quads(mean) * sign).sum(axis=(2, 3))) for sign in signs]
        low, high = quads(low).min(axis=(2, 3)), quads(high).max(axis=(2, 3))
        mean = quads(mean).mean(axis=(2, 3))
        finest = quads(finest).mean(axis=(2, 3)) if level else high - low
        whole, lean = boxes(high - low), (2 * mean - low - high) / (high - low + 0.01)
        fine = boxes(finest) * (level > 0)
        for values in (whole, fine, (whole - fine) * (level > 0), mean, lean, *contrasts):
            z = (values - values.mean()) / (values.std() + 1e-3)
            shape = [(z**3).mean(), np.log1p((z**4).mean())]
            features += [values.mean(), values.std(), *shape, values.min(), values.max()]
    return features


@given(st.floats(1e-30, 1e30))
def test_fast_logarithm(value):
    assert log2(np.float32(value)) == pytest.approx(np.log2(value), abs=1e-6, rel=1e-6)


@given(seeds, st.integers(4, 36), st.integers(4, 36))
def test_zfrac_matches_window_by_window_counting(seed, height, width):
    image = shapes.texture(1, seed, (height, width))
    windows = [w for w in (2, 4, 8, 16) if 2 * w <= min(height, width)]
    expected = np.concatenate([slow_map(image, window).ravel() for window in windows])
    assert ss.zfrac(image) == pytest.approx(expected, abs=1e-5)


def test_zfrac_across_bands():
    image = shapes.texture(2, 0, (261, 700))
    maps = ss.dimension_maps(image)
    for window in (16, 32, 64, 128):
        assert maps[window] == pytest.approx(slow_map(image, window), abs=1e-5)
    assert np.array_equal(ss.dimension_maps(image, [2])[2], maps[2])


def test_zfrac_has_the_papers_length_and_an_informative_first_level():
    image = shapes.texture(1, 0, (256, 256))
    assert ss.zfrac(image).shape == (21844,)
    assert len(np.unique(ss.dimension_maps(image)[2])) > 50
    assert (ss.zfrac(np.zeros((8, 8))) == 2).all()


def test_the_last_corner_pixel_counts():
    image = np.zeros((37, 53))
    image[-1, -1] = 1
    assert all(values[-1, -1] != 2 for w, values in ss.dimension_maps(image).items() if w > 2)


def test_features_ignore_bit_depth_and_memory_layout():
    image = shapes.texture(1, 0, (40, 56))
    frozen = image.copy()
    frozen.flags.writeable = False
    others = [np.asfortranarray(image), frozen, np.dstack([image] * 3), image.astype(">u2") * 1]
    for stored in [*shapes.depths(image).values(), *others]:
        assert ss.zfrac(stored) == pytest.approx(ss.zfrac(image), abs=2e-3)
    exact = [shapes.depths(image)[name] for name in ("16-bit", "float to 1", "int64")]
    rows = ss.FractalFeatures().transform([image, *exact, *others])
    assert rows == pytest.approx(np.broadcast_to(rows[0], rows.shape), abs=2e-3)


@pytest.mark.parametrize("windows", [[3], [0], [], [64]])
def test_impossible_windows(windows):
    with pytest.raises(ss.InputError, match="window"):
        ss.zfrac(np.zeros((32, 32)), windows)


@given(seeds, st.integers(1, 150), st.integers(1, 150))
def test_pooled_features_match_numpy(seed, height, width):
    image = np.random.default_rng(seed).integers(0, 256, (height, width, 3), np.uint8)
    brightness = image @ [0.299, 0.587, 0.114] / 255
    expected = slow_pooled(brightness, 7)
    for channel in (0, 2):
        padding = [(0, height % 2), (0, width % 2)]
        difference = np.pad(image[..., channel] / 255 - brightness, padding, "edge")
        expected += slow_pooled(blocks(difference, 2).mean(axis=(2, 3)), 6)
    assert len(expected) == FEATURE_COUNT
    assert pooled_features(image) == pytest.approx(expected, abs=5e-3)
