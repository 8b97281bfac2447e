import cv2
import numpy as np
import pytest
import shapes
from hypothesis import given
from hypothesis import strategies as st

import smallsight as ss
from smallsight.fractal.box_counting import _plane_counts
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
    assert ss.fractal_dimension(np.zeros((32, 32))) == 2
    assert ss.fractal_dimension(np.add.outer(np.arange(99), np.arange(99)) // 3) == 2
    assert ss.fractal_dimension(np.pad([[True]], 5)) == 0
    assert ss.fractal_dimension(np.random.default_rng(0).random((99, 99))) > 2.97


@pytest.mark.parametrize(
    ("image", "phrase"),
    [
        (np.zeros((9, 9), bool), "empty"),
        (np.arange(9).reshape(3, 3), "at least 8x8"),
        (np.full((9, 9), np.nan), "NaN"),
        (np.zeros(9), "shape"),
        (np.zeros((0, 9)), "no pixels"),
    ],
)
def test_unmeasurable_images(image, phrase):
    with pytest.raises(ss.ImageError, match=phrase):
        ss.fractal_dimension(image)


@given(seeds, sides, sides)
def test_box_counts_match_a_plain_count(seed, height, width):
    cells = np.random.default_rng(seed).random((height, width)) < 0.2

    def occupied(size, within):
        points = np.argwhere(cells[: height // within * within, : width // within * within])
        return len({(y // size, x // size) for y, x in points})

    sizes = [size for size in (1, 2, 4, 8, 16) if occupied(2 * size, 2 * size)]
    expected = [occupied(s, 2 * s) for s in sizes], [occupied(2 * s, 2 * s) for s in sizes]
    assert _plane_counts(cells.view(np.uint8)) == expected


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
    assert grey_step(image) == steps[steps > 0].min()


@given(seeds, sides, sides, st.integers(1, 8), st.booleans())
def test_lacunarity_matches_a_gliding_box(seed, height, width, box, binary):
    image = shapes.texture(1, seed, (height, width))
    image = image > np.median(image) if binary else image
    mass = np.lib.stride_tricks.sliding_window_view(image, (box, box)).sum(axis=(2, 3), dtype=float)
    assert ss.lacunarity(image, box) == pytest.approx((mass**2).mean() / mass.mean() ** 2)


def test_lacunarity_across_bands_and_depths():
    image = shapes.texture(3, 0, (700, 300))
    sums = cv2.integral(image).astype(float)
    mass = sums[8:, 8:] - sums[:-8, 8:] - sums[8:, :-8] + sums[:-8, :-8]
    for stored in (image, *shapes.depths(image).values()):
        assert ss.lacunarity(stored) == pytest.approx((mass**2).mean() / mass.mean() ** 2, rel=1e-4)
