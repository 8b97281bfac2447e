import cv2
import fractals
import numpy as np
import pytest
import shapes
from hypothesis import given
from hypothesis import strategies as st
from numpy.lib.stride_tricks import sliding_window_view
from scipy import stats

import smallsight as ss
from smallsight.fractal.gliding_boxes import pack, touching_positions
from smallsight.fractal.scaling import student_t
from smallsight.fractal.variogram import _second_differences, grey_step

seeds, sides = st.integers(0, 10**6), st.integers(8, 40)


@pytest.mark.parametrize("side", [200, 512, 1000])
def test_lines_at_every_angle(side):
    found = [ss.fractal_dimension(shapes.line(side, angle)) for angle in np.arange(0, 90.1, 0.5)]
    assert found == pytest.approx([1] * len(found), abs=0.05)


@given(st.integers(4, 400), st.integers(4, 400), st.integers(0, 9))
def test_filled_rectangles(height, width, margin):
    assert ss.fractal_dimension(np.pad(np.ones((height, width), bool), margin)) == pytest.approx(2)


@pytest.mark.parametrize("depth", [3, 4, 5, 6])
def test_carpet(depth):
    assert ss.fractal_dimension(shapes.carpet(depth)) == pytest.approx(1.8928, abs=0.05)


@pytest.mark.parametrize("draw", [shapes.pascal_triangle, shapes.equilateral_triangle])
@pytest.mark.parametrize("side", [128, 300, 512])
def test_triangle(draw, side):
    assert ss.fractal_dimension(draw(side)) == pytest.approx(1.585, abs=0.05)


@pytest.mark.parametrize(("length", "depth", "width"), [(300, 6, 1), (600, 4, 1), (729, 6, 2)])
def test_koch_curve_at_every_angle(length, depth, width):
    for degrees in range(0, 90, 7):
        fit = ss.measure_dimension(fractals.koch(length, degrees, depth, width))
        assert fit.dimension == pytest.approx(fractals.KOCH, abs=0.05)
        assert fit.interval[0] < fractals.KOCH < fit.interval[1]


@pytest.mark.parametrize("radii", [(25, 25), (50, 50), (200, 200), (90, 45), (200, 70)])
@pytest.mark.parametrize(("width", "dimension"), [(1, 1), (3, 1), (-1, 2)])
def test_circles_and_ellipses(radii, width, dimension):
    for degrees in (0, 20, 45):
        found = ss.fractal_dimension(fractals.ellipse(radii, degrees, width) > 0)
        assert found == pytest.approx(dimension, abs=0.05)


@pytest.mark.parametrize("pattern", [fractals.CROSS, fractals.SALTIRE])
@pytest.mark.parametrize(("depth", "side"), [(4, 81), (4, 243), (5, 243), (5, 512), (6, 729)])
def test_vicsek_fractal(pattern, depth, side):
    cells = fractals.repeat(pattern, depth).astype(np.uint8)
    picture = cv2.resize(cells, (side, side), interpolation=cv2.INTER_NEAREST)
    assert ss.fractal_dimension(picture) == pytest.approx(fractals.VICSEK, abs=0.05)


def test_volumes():
    sponge = fractals.repeat(fractals.SPONGE, 4)
    assert ss.fractal_dimension(sponge) == pytest.approx(fractals.MENGER, abs=0.05)
    assert ss.fractal_dimension(sponge, "grid", scales=[1, 3, 9]) == pytest.approx(fractals.MENGER)
    z, y, x = np.indices((64, 64, 64)) - 32
    shell = abs(np.sqrt(x * x + y * y + z * z) - 28) < 0.5
    assert ss.fractal_dimension(shell) == pytest.approx(2, abs=0.05)
    assert [ss.fractal_dimension(m) for m in (z < 99, z == 0, (z == 0) & (y == 0))] == [3, 2, 1]

    scan = sponge * 100 + np.random.default_rng(0).normal(50, 5, sponge.shape)
    with pytest.raises(ss.ImageError, match="give a threshold"):
        ss.fractal_dimension(scan)
    assert ss.fractal_dimension(scan, threshold="otsu") == ss.fractal_dimension(sponge)


def test_a_range_of_scales_picks_one_regime():
    dots = np.zeros((512, 512), bool)
    dots[::16, ::16] = True
    assert ss.fractal_dimension(dots, scales=(1, 8)) == pytest.approx(0, abs=0.1)
    fit = ss.measure_dimension(dots, scales=(16, 128))
    assert (fit.dimension, fit.scales) == (pytest.approx(2, abs=0.1), (16, 128))

    rough = shapes.brownian_surface(256, 2.7)
    blurred = cv2.GaussianBlur(rough, (0, 0), 1)
    assert ss.fractal_dimension(blurred, scales=(1, 2)) < 2.1
    assert ss.fractal_dimension(blurred, scales=(16, 64)) == pytest.approx(2.7, abs=0.15)


@pytest.mark.parametrize("method", ["boxes", "grid", "variogram", "dbc"])
def test_the_dimension_is_the_slope_of_the_table(method):
    image = fractals.koch(400) if method in ("boxes", "grid") else shapes.brownian_surface(128, 2.5)
    fit = ss.measure_dimension(image, method)
    slope = np.polyfit(np.log(fit.sizes[fit.fitted]), np.log(fit.corrected[fit.fitted]), 1)[0]
    assert fit.dimension == pytest.approx(3 - slope / 2 if method == "variogram" else -slope)
    assert fit.dimension == ss.fractal_dimension(image, method)


@pytest.mark.parametrize("dimension", [2.2, 2.35, 2.5, 2.65, 2.8])
@pytest.mark.parametrize("seed", [0, 1])
def test_brownian_surfaces_at_any_depth(dimension, seed):
    surface = shapes.brownian_surface(256, dimension, seed)
    assert ss.fractal_dimension(surface) == pytest.approx(dimension, abs=0.05)
    assert ss.fractal_dimension(surface * 1e-9 + 1) == pytest.approx(dimension, abs=0.05)
    picture = shapes.to_bytes(surface)
    found = ss.fractal_dimension(picture)
    assert found == pytest.approx(dimension, abs=0.05)
    for stored in [*shapes.depths(picture).values(), np.dstack([picture] * 3)]:
        assert ss.fractal_dimension(stored) == pytest.approx(found, abs=0.005)


def test_textbook_counting_reads_rough_surfaces_low():
    assert 2.2 < ss.fractal_dimension(shapes.brownian_surface(256, 2.8), "dbc") < 2.7


def test_two_valued_pictures_are_sets():
    carpet, line = shapes.carpet(5), shapes.line(300, 30)
    assert ss.fractal_dimension(carpet * np.uint8(255)) == ss.fractal_dimension(carpet)
    assert ss.fractal_dimension(~line * np.uint8(255)) == ss.fractal_dimension(line)
    dark = ss.fractal_dimension(~carpet * np.uint8(255), foreground="dark")
    assert dark == ss.fractal_dimension(carpet)


def test_plain_cases():
    assert ss.fractal_dimension(np.full((32, 32), 7, np.uint8)) == 2
    assert ss.fractal_dimension(np.zeros((32, 32)), "variogram") == 2
    assert ss.fractal_dimension(np.full((32, 32), 255, np.uint8), foreground="light") == 2
    assert ss.fractal_dimension(np.add.outer(np.arange(99), np.arange(99)) // 3) == 2
    assert ss.fractal_dimension(np.pad([[True]], 5)) == 0
    assert ss.fractal_dimension(np.random.default_rng(0).random((99, 99))) > 2.97


@pytest.mark.parametrize(
    ("image", "phrase"),
    [
        (np.zeros((9, 9), bool), "empty"),
        (np.zeros((9, 9), np.uint8), "empty"),
        (np.full((9, 9), 255, np.uint8), "empty"),
        (np.eye(5, dtype=bool), "spans only 5"),
        (np.ones((3, 20, 20)), "channels last"),
        (np.arange(9).reshape(3, 3), "at least 8x8"),
        (np.full((9, 9), np.nan), "NaN"),
        (np.zeros(9), "shape"),
        (np.zeros((0, 9)), "no pixels"),
    ],
)
def test_unmeasurable_images(image, phrase):
    with pytest.raises(ss.ImageError, match=phrase):
        ss.fractal_dimension(image)


def occupied_boxes(mask, size, offset=0):
    return len({tuple(box) for box in (np.argwhere(mask) + offset) // size})


@given(seeds, st.sampled_from([(9, 70), (30, 130), (5, 6, 66)]), st.integers(2, 4))
def test_box_counts_are_the_mean_over_every_grid(seed, shape, size):
    mask = np.random.default_rng(seed).random(shape) < 0.02
    offsets = np.ndindex((size,) * mask.ndim)
    expected = np.mean([occupied_boxes(mask, size, offset) for offset in offsets])
    fit = ss.measure_dimension(mask, scales=[1, size, 5])
    assert fit.values[:2] == pytest.approx([mask.sum(), expected])


@given(seeds, st.sets(st.integers(1, 200), min_size=1, max_size=4))
def test_bit_shifts_match_a_dilation(seed, sizes):
    mask = np.random.default_rng(seed).random((20, 300)) < 0.002
    mask[3, seed % 300] = True
    padded = np.pad(mask, 200).view(np.uint8)
    expected = [cv2.dilate(padded, np.ones((s, s), np.uint8)).sum() for s in sorted(sizes)]
    assert touching_positions(pack(mask), np.array(sorted(sizes))).tolist() == expected


@given(seeds, st.sampled_from([(13, 40), (11, 12, 13)]))
def test_the_fixed_grid_is_the_textbook(seed, shape):
    mask = np.random.default_rng(seed).random(shape) < 0.1
    sizes = [1, 2, 3, 6, 7]
    counts = [occupied_boxes(mask, size) for size in sizes]
    fit = ss.measure_dimension(mask, "grid", scales=sizes)
    line = stats.linregress(np.log(sizes), np.log(counts))
    assert fit.values.tolist() == counts
    assert (fit.dimension, fit.r_squared) == pytest.approx((-line.slope, line.rvalue**2))
    margin = stats.t.ppf(0.975, 3) * line.stderr
    assert fit.interval[0] == pytest.approx(fit.dimension - margin, abs=1e-3)


def test_students_t():
    freedoms = np.arange(1, 60)
    assert list(map(student_t, freedoms)) == pytest.approx(stats.t.ppf(0.975, freedoms), abs=1e-3)


@given(seeds, sides, sides)
def test_differential_counting_matches_the_textbook(seed, height, width):
    image = shapes.texture(1, seed, (height, width))
    side, levels, relief = min(height, width), image.astype(int) - image.min(), int(np.ptp(image))
    sizes, counts = [size for size in (2, 4, 8, 16) if 2 * size <= side], []
    for size in sizes:
        boxes = np.minimum(levels * side // (relief * size), -(-side // size) - 1)
        columns = [
            np.ptp(boxes[y : y + size, x : x + size]) + 1
            for y in range(0, height - size + 1, size)
            for x in range(0, width - size + 1, size)
        ]
        counts.append(np.mean(columns) * height * width / size**2)
    expected = -np.polyfit(np.log(sizes), np.log(counts), 1)[0]
    assert ss.fractal_dimension(image, "dbc") == pytest.approx(expected)


@given(seeds, sides, sides, st.integers(1, 3))
def test_increments_match_numpy(seed, height, width, lag):
    image = shapes.texture(1, seed, (height, width)) // 3 * 3
    planes = (image.astype(float), image.T.astype(float))
    bends = np.concatenate([(p[: -2 * lag] - 2 * p[lag:-lag] + p[2 * lag :]).flat for p in planes])
    assert _second_differences(image, lag, 1.0) == pytest.approx(np.mean(bends**2), rel=1e-5)
    steps = np.concatenate([abs(np.diff(plane)).flat for plane in planes])
    assert grey_step(image, True) == steps[steps > 0].min()


@given(seeds, sides, sides, st.integers(1, 8), st.booleans())
def test_lacunarity_matches_a_gliding_box(seed, height, width, box, binary):
    image = shapes.texture(1, seed, (height, width))
    image = image > np.median(image) if binary else image
    mass = sliding_window_view(image, (box, box)).sum(axis=(2, 3), dtype=float)
    assert ss.lacunarity(image, box) == pytest.approx((mass**2).mean() / mass.mean() ** 2)


def test_lacunarity_across_bands_and_depths():
    image = shapes.texture(3, 0, (700, 300))
    sums = cv2.integral(image).astype(float)
    mass = sums[8:, 8:] - sums[:-8, 8:] - sums[8:, :-8] + sums[:-8, :-8]
    for stored in (image, *shapes.depths(image).values()):
        assert ss.lacunarity(stored) == pytest.approx((mass**2).mean() / mass.mean() ** 2, rel=1e-4)


@given(seeds, st.sampled_from([(20, 30), (9, 10, 11)]), st.booleans())
def test_lacunarity_by_size_in_regions_and_volumes(seed, shape, binary):
    random = np.random.default_rng(seed)
    mass = random.random(shape) < 0.3 if binary else random.integers(0, 4000, shape, np.uint16)
    region = random.random(shape) < 0.995
    curve = ss.lacunarity_curve(mass, region=region)
    assert curve.sizes.tolist()[:3] == [1, 2, 4]
    for size, found in zip(curve.sizes, curve.lacunarity, strict=True):
        box, axes = (size,) * len(shape), tuple(range(-len(shape), 0))
        sums = sliding_window_view(mass, box).sum(axis=axes, dtype=float)
        sums = sums[sliding_window_view(region, box).all(axis=axes)]
        assert found == pytest.approx((sums**2).mean() / sums.mean() ** 2)
