"""What a fractal measurement takes as its subject, and how it shows its result."""

import doctest
import json
import re
from importlib import import_module
from pathlib import Path

import cv2
import fractals
import numpy as np
import pandas as pd
import pytest
import shapes
import tifffile
from matplotlib.figure import Figure
from PIL import Image

import smallsight as ss
from smallsight.data.images import read_encoded
from smallsight.data.volumes import map_images_and_volumes


@pytest.mark.parametrize("edge", [cv2.LINE_8, cv2.LINE_AA])
@pytest.mark.parametrize("quality", [None, 95, 60, 25])
def test_a_drawing_stays_a_set(edge, quality):
    white = fractals.koch(500, 12, edge=edge)
    coloured = np.rint([245, 240, 220] - white[..., None] / 255 * [200, 190, 60]).astype(np.uint8)
    for picture, foreground in ((white, "light"), (255 - white, "dark"), (coloured, "dark")):
        fit = ss.measure_dimension(fractals.as_jpeg(picture, quality) if quality else picture)
        assert (fit.method, fit.foreground) == ("boxes", foreground)
        assert fit.dimension == pytest.approx(fractals.KOCH, abs=0.05)


def test_dense_and_solid_drawings_stay_sets():
    carpet = fractals.as_jpeg(shapes.carpet(5) * np.uint8(255), 50)
    assert ss.fractal_dimension(carpet) == pytest.approx(1.893, abs=0.05)
    disc = ss.measure_dimension(fractals.as_jpeg(255 - fractals.ellipse((90, 90), width=-1), 50))
    assert (disc.foreground, disc.dimension) == ("dark", pytest.approx(2, abs=0.05))


def test_photos_stay_surfaces():
    grain = shapes.texture(1, 0, (200, 200))
    hot_pixel = grain.astype(np.uint16)
    hot_pixel[50, 50] = 65535
    cut_out = np.where(fractals.ellipse((85, 60), width=-1), grain // 4, 255)
    noise = np.random.default_rng(0).integers(0, 256, (64, 64))
    for photo in (grain, hot_pixel, cut_out, noise, shapes.part(0, (90, 90), (5, 5))):
        assert ss.measure_dimension(photo).method == "variogram"


def test_a_threshold_overrules():
    grain = shapes.texture(2, 0, (99, 99))
    fit = ss.measure_dimension(grain, foreground="dark", threshold=120)
    assert (fit.dimension, fit.threshold) == (ss.fractal_dimension(grain <= 120), 120)
    assert ss.lacunarity(grain, threshold=140) == ss.lacunarity(grain > 140)
    assert ss.measure_dimension(fractals.koch(200), threshold="none").method == "variogram"


@pytest.mark.parametrize(
    ("options", "phrase"),
    [
        ({"threshold": "half"}, "threshold must be"),
        ({"threshold": 9, "method": "dbc"}, "leave out one"),
        ({"method": "boxes"}, "give a threshold"),
        ({"scales": 4}, "scales must be"),
        ({"scales": (0, 4)}, "scales must be"),
        ({"scales": (5, 7)}, "widen the range"),
        ({"scales": (1, 2, 99)}, "too large"),
        ({"region": np.ones((5, 5))}, "region's shape"),
        ({"region": np.zeros((48, 48))}, "region of interest is empty"),
        ({"region": np.eye(48)}, "too narrow"),
    ],
)
def test_bad_options(options, phrase):
    with pytest.raises(ss.InputError, match=phrase):
        ss.fractal_dimension(shapes.texture(1, 0), **options)


MEASURES = {
    "dimension": ss.fractal_dimension,
    "lacunarity": ss.lacunarity,
    "spectrum": lambda image, **options: ss.multifractal_spectrum(image, **options).width,
}


@pytest.mark.parametrize("measure", MEASURES.values(), ids=MEASURES)
@pytest.mark.parametrize("image", [shapes.texture(1, 0, (130, 130)), fractals.pores(0.3, side=130)])
def test_nothing_outside_a_region_counts(measure, image):
    disc, box = fractals.ellipse((50, 50), width=-1) > 0, np.zeros(image.shape, bool)
    box[10:90, 30:120] = True
    assert measure(image, region=box) == measure(image[10:90, 30:120])
    spoilt = np.where(disc, image, np.nan)
    expected = pytest.approx(measure(image, region=disc), rel=1e-4)
    assert measure(np.ma.masked_invalid(spoilt)) == expected
    assert measure(np.dstack([spoilt] * 3), region=disc) == expected
    assert measure(image) != expected


def test_the_outline_of_a_region_is_not_measured():
    disc = fractals.ellipse((113, 113), width=-1) > 0
    surface = shapes.brownian_surface(256, 2.3)
    assert ss.fractal_dimension(surface, region=disc) == pytest.approx(2.3, abs=0.05)
    whole = ss.fractal_dimension(surface, "dbc")
    assert ss.fractal_dimension(surface, "dbc", region=disc) == pytest.approx(whole, abs=0.1)


@pytest.mark.parametrize(
    "measure", [ss.measure_dimension, ss.lacunarity_curve, ss.multifractal_spectrum]
)
def test_results_show_themselves(measure):
    result = measure(fractals.koch(200))
    assert "the light pixels" in repr(result)
    assert "data:image/svg+xml" in result._repr_html_()
    assert isinstance(result.plot(), Figure)
    assert list(pd.DataFrame(result.table())) == list(result.columns())
    json.dumps(result.table(), allow_nan=False)


def test_a_flat_surface_has_no_line():
    fit = ss.measure_dimension(np.full((32, 32), 7))
    assert (fit.dimension, fit.interval, fit.r_squared, fit.scales) == (2, None, None, None)
    assert "Dimension 2.000" in fit._repr_html_()


def write_pages(path, volume):
    for plane in volume:
        tifffile.imwrite(path, plane, append=True)


def write_with_pillow(path, volume):
    first, *rest = map(Image.fromarray, volume)
    first.save(path, save_all=True, append_images=rest)


@pytest.mark.parametrize(
    "write",
    [
        tifffile.imwrite,
        write_pages,
        write_with_pillow,
        lambda path, v: tifffile.imwrite(path, v, imagej=True),
        lambda path, v: tifffile.imwrite(path, v, imagej=True, truncate=True),
        lambda path, v: tifffile.imwrite(path, v, ome=True, bigtiff=True, compression="zstd"),
        lambda path, v: tifffile.imwrite(path, ~v, photometric="miniswhite", byteorder=">"),
        lambda path, v: tifffile.imwrite(path, np.stack([v] * 3, -1), photometric="rgb"),
        lambda path, v: tifffile.imwrite(
            path, np.stack([v] * 3, 1), photometric="rgb", planarconfig="separate"
        ),
    ],
)
def test_stacks_are_read_however_they_were_written(write, tmp_path):
    volume = np.random.default_rng(0).integers(0, 65536, (6, 7, 9), np.uint16)
    write(tmp_path / "stack.tif", volume)
    assert np.array_equal(ss.read_volume(tmp_path / "stack.tif"), volume)
    sent = [read_encoded(str(tmp_path / "stack.tif"))]
    assert list(map_images_and_volumes(np.shape, sent, "Reading")) == [(0, (6, 7, 9))]


def test_what_is_not_one_volume_is_refused(tmp_path):
    volume = np.zeros((8, 20, 20), np.uint8)
    write_pages(tmp_path / "mixed.tif", [*volume, volume[0, :9]])
    write_pages(tmp_path / "thin.tif", volume[:2])
    tifffile.imwrite(tmp_path / "channels.tif", np.stack([volume] * 2, 1), imagej=True)
    tifffile.imwrite(tmp_path / "one.tif", volume[0])
    write_with_pillow(tmp_path / "cut.tif", volume)
    content = (tmp_path / "cut.tif").read_bytes()
    (tmp_path / "cut.tif").write_bytes(content[: len(content) * 3 // 4])
    reasons = {"mixed": "differ", "thin": "2 pages", "channels": "ZCYX", "one": "read_image"}
    for name, phrase in (reasons | {"cut": "cut off"}).items():
        with pytest.raises(ss.ImageError, match=f"{name}.tif: .*{phrase}"):
            ss.read_volume(tmp_path / f"{name}.tif")


def test_a_run_keeps_one_foreground_for_pores_and_each_drawings_own(cli, tmp_path):
    pictures = [fractals.ellipse((50, 50)), *map(fractals.pores, (0.4, 0.251, 0.249, 0.05))]
    pictures += [np.zeros((30, 30), np.uint8), 255 - fractals.koch(300)]
    paths = [tmp_path / f"{index}.png" for index in range(len(pictures))]
    for path, picture in zip(paths, pictures, strict=True):
        cv2.imwrite(path, picture)
    result = cli("fractal", tmp_path)
    assert result.out.startswith("path,dimension,lacunarity,")
    assert [row["foreground"] for row in result.rows] == ["light"] * 5 + ["dark"]
    assert result.err.count("the light pixels are the foreground") == 1
    assert (result.status, result.err.count("5.png: the image is empty")) == (1, 1)
    backwards = cli("fractal", *paths[4::-1]).rows
    assert [row["foreground"] for row in backwards] == ["dark"] * 4 + ["light"]


def test_the_command_takes_the_options_of_the_functions(cli, tmp_path):
    grain, disc = shapes.texture(2, 0, (130, 130)), fractals.ellipse((50, 50), width=-1)
    cv2.imwrite(tmp_path / "grain.png", grain)
    cv2.imwrite(tmp_path / "disc.jpg", disc)
    command = ("fractal", tmp_path / "grain.png", "--region", tmp_path / "disc.jpg")
    command += ("--threshold", 140, "--scales", "2,16", "--foreground", "dark", "--multifractal")
    options = {"foreground": "dark", "threshold": 140, "region": disc}
    fit = ss.measure_dimension(grain, scales=(2, 16), **options)
    spectrum = ss.multifractal_spectrum(grain, scales=(2, 16), **options)
    record, (row,) = cli(*command, "--json").json, cli(*command).rows
    assert (record["dimension"], record["by_size"]) == (fit.dimension, fit.table())
    assert record["lacunarity_by_size"] == ss.lacunarity_curve(grain, **options).table()
    assert record["multifractal"]["by_order"] == spectrum.table()
    assert float(row["d2"]) == pytest.approx(spectrum.dimensions[spectrum.q == 2][0], abs=1e-4)
    assert cli(*command, "--scales", "4").refused("scales must be")
    assert cli(*command, "--threshold", "nan").refused("threshold must be")
    assert cli(*command, "--region", tmp_path / "grain.png").refused("must be white")


def test_the_report(cli, tmp_path, open_page):
    stack = tmp_path / "<b>sponge.tif"
    tifffile.imwrite(stack, fractals.repeat(fractals.SPONGE, 4))
    (row,) = cli("fractal", stack, "--multifractal", "--report", tmp_path / "r.html").rows
    assert float(row["dimension"]) == pytest.approx(fractals.MENGER, abs=0.05)
    page = open_page(tmp_path / "r.html")
    assert page.inner_text("h2 >> nth=0") == stack.name
    assert row["dimension"][:4] in page.inner_text("h1")
    assert page.locator("img").count() == 4


@pytest.mark.parametrize(
    "name", ["blocks", "box_counting", "drawings", "gliding_boxes", "multifractal", "scaling"]
)
def test_docstrings(name):
    failed, attempted = doctest.testmod(import_module(f"smallsight.fractal.{name}"))
    assert (failed, attempted > 0) == (0, True)


def test_the_guide(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    cv2.imwrite("koch.png", fractals.koch(300))
    tifffile.imwrite("menger.tif", fractals.repeat(fractals.SPONGE, 3))
    guide, names = Path(__file__).parents[1] / "docs/measuring.md", {}
    for block in re.findall(r"(?s)```python\n(.*?)```", guide.read_text()):
        exec(block, names)
    assert names["fit"].dimension == pytest.approx(fractals.KOCH, abs=0.05)
    assert Path("koch.pdf").exists()
