import os
import time
import unicodedata

import cv2
import numpy as np
import pytest
from conftest import write_classes
from hypothesis import assume, given
from hypothesis import strategies as st
from PIL import Image
from shapes import texture, textures

import smallsight as ss
from smallsight.data.folders import find_images
from smallsight.data.labels import clean_name, is_missing
from smallsight.data.layouts import read_test_data, read_training_data
from smallsight.data.table import read_table
from smallsight.parallel import ordered_map

COLOUR = np.dstack([texture(2, seed, (24, 40)) for seed in range(3)])


@pytest.mark.parametrize(
    ("mode", "suffix"),
    [("RGB", s) for s in ("png", "tif", "bmp", "webp", "PNG")]
    + [("RGBA", "png"), ("RGBA", "tif"), ("CMYK", "tif"), ("P", "png"), ("P", "bmp")],
)
def test_colour_files(tmp_path, mode, suffix):
    image, path = Image.fromarray(COLOUR).convert(mode), tmp_path / f"größe 图.{suffix}"
    image.save(path, lossless=True)
    assert np.array_equal(ss.read_image(path), image.convert("RGB"))


@pytest.mark.parametrize("dtype", [np.uint16, np.float32])
@pytest.mark.parametrize("pixels", [COLOUR, COLOUR[..., 0]])
def test_depth_is_kept(tmp_path, dtype, pixels):
    deep = pixels.astype(dtype) * 16
    stored = deep[..., ::-1] if deep.ndim == 3 else deep
    cv2.imwrite(tmp_path / "a.tif", stored, [cv2.IMWRITE_TIFF_COMPRESSION, 1])
    found = ss.read_image(tmp_path / "a.tif")
    assert found.dtype == dtype
    assert np.array_equal(found, deep)


@pytest.mark.parametrize("suffix", ["jpg", "png", "tif", "webp"])
def test_exif_rotation(tmp_path, suffix):
    exif = Image.Exif()
    exif[274] = 6
    options = {"quality": 100, "subsampling": 0} if suffix == "jpg" else {"lossless": True}
    Image.fromarray(np.rot90(COLOUR)).save(tmp_path / f"a.{suffix}", exif=exif, **options)
    assert abs(ss.read_image(tmp_path / f"a.{suffix}") - COLOUR.astype(int)).max() <= 4


@pytest.mark.parametrize("suffix", ["jpg", "png", "tif", "bmp", "webp"])
@pytest.mark.parametrize("share", [0, 0.6])
def test_cut_off_files_are_named(tmp_path, suffix, share):
    path = tmp_path / f"cut.{suffix}"
    Image.fromarray(texture(1, 0, (99, 99))).save(path)
    os.truncate(path, int(path.stat().st_size * share))
    with pytest.raises(ss.ImageError, match=path.name):
        ss.read_image(path)


def test_stray_files_and_loops_are_passed_over(folder):
    before = read_test_data(folder)
    for name in ("fine/Thumbs.db", "fine/._000.png", "__MACOSX/fine/1.png", ".cache/1.png"):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(b"junk")
    (folder / "fine" / "up").symlink_to(folder)
    (folder / "fine" / "self").symlink_to(folder / "fine")
    assert read_test_data(folder) == before
    assert find_images([folder]) == before.paths


def test_nested_folders_belong_to_the_top_class(folder):
    (folder / "fine" / "monday").mkdir()
    (folder / "fine" / "000.png").rename(folder / "fine" / "monday" / "A.PNG")
    assert read_test_data(folder).labels.count("fine") == 15


def test_split_folders(tmp_path):
    for name, count in (("Train", 8), ("val", 4), ("test", 2)):
        write_classes(tmp_path / name, *textures(count))
    train, test = read_training_data(tmp_path)
    assert (len(train), len(test), len(read_test_data(tmp_path))) == (12, 2, 2)


def test_classes_may_be_called_valid_and_train(tmp_path):
    write_classes(tmp_path, textures(2)[0], ["train", "valid"])
    assert read_training_data(tmp_path)[0].labels == ["train", "valid"]


TABLE = "path,label,group\nim/é.png,rayé,1\nim/b.png,good,2\n"


@pytest.mark.parametrize(
    "content",
    [
        TABLE.encode(),
        TABLE.encode("utf-8-sig"),
        TABLE.encode("cp1252"),
        TABLE.replace(",", "\t").encode("utf-16"),
        ("sep=;\n" + TABLE.replace(",", ";")).encode(),
        TABLE.replace("\n", "\r\n").encode(),
        TABLE.replace("\n", "\r").encode(),
        TABLE.replace("/", "\\").encode(),
        TABLE.replace(",", " , ").encode(),
        TABLE.replace("\n", ",,\n,,,,\n").encode(),
        TABLE.replace("path,label", '"Path","LABEL"').encode(),
        ("Line 4, May\n\n" + TABLE + TABLE).encode(),
        unicodedata.normalize("NFD", TABLE).encode(),
    ],
)
def test_tables_as_people_save_them(tmp_path, content):
    (tmp_path / "im").mkdir()
    (tmp_path / "im" / "é.png").touch()
    (tmp_path / "im" / "b.png").touch()
    (tmp_path / "t.csv").write_bytes(content)
    data = read_test_data(tmp_path / "t.csv")
    assert data.paths == [str(tmp_path / "im" / name) for name in ("é.png", "b.png")]
    assert (data.labels, data.groups) == (["rayé", "good"], ["1", "2"])


@given(label=st.text(st.characters(categories=["L", "N"]), min_size=1, max_size=12))
def test_any_utf8_label_survives(tmp_path_factory, label):
    assume(not is_missing(label))
    table = tmp_path_factory.getbasetemp() / "any.csv"
    table.write_bytes(f"path,label\na.png,{label}\n".encode())
    assert read_table(table).rows[0].label == clean_name(label)


@pytest.mark.parametrize(
    ("text", "phrase"),
    [
        ("Datei,Klasse\na.png,x\n", "header row"),
        ("path,label\n", "no rows"),
        ("path,label\na.png,\n", "line 2.*no label"),
        ("path,label\na.png,bent, badly\n", "line 2.*quotes"),
        ('path,label\na.png,"x\nb.png,y\n', "line 2.*quote"),
        ("path,label\na.png,x\na.png,y\n", "lines 2 and 3.*both"),
        ("path,label\na.png,good\nb.png,Good\n", "one class"),
        ("path,label\na.png,good\nb.png,good.\n", "one class"),
        ("path,label,label\na.png,x,y\n", "two 'label'"),
        ("path,label\nc.png,x\n", "none of its images exists"),
    ],
)
def test_unclear_tables(tmp_path, text, phrase):
    (tmp_path / "a.png").touch()
    (tmp_path / "t.csv").write_text(text)
    with pytest.raises(ss.InputError, match=phrase):
        read_test_data(tmp_path / "t.csv")


def test_parallel_map_keeps_order_and_reads_little_ahead():
    source = iter(range(10**6))
    results = ordered_map(lambda item: -item, source)
    assert [next(results) for _ in range(999)] == [-item for item in range(999)]
    assert next(source) < 1000 + 4 * 64 * os.cpu_count()


def test_parallel_map_keeps_order_when_items_turn_slow():
    def work(item):
        time.sleep(0.11 if 500 <= item < 506 else 0)
        return item

    assert list(ordered_map(work, range(700))) == list(range(700))
