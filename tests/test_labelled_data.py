"""Labelled images as users keep them: folders, tables, YOLO, COCO, and corrections to them."""

import csv
import doctest
import json
import shutil
import zlib
from importlib import import_module
from pathlib import Path

import numpy as np
import openpyxl
import pytest
from PIL import Image

import smallsight as ss
from smallsight.cli.tables import csv_line, path_cell
from smallsight.data.annotations import Annotation, draw_annotations
from smallsight.data.dataset import Dataset
from smallsight.data.layouts import read_test_data, read_training_data
from smallsight.data.table import read_table

SHAPE = (20, 40)
MARK = np.zeros(SHAPE, bool)
MARK[5:15, 10:20] = True


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def at(name):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    return Path(name)


def photos(*names):
    for name in names:
        random = np.random.default_rng(zlib.crc32(name.encode()))
        Image.fromarray(random.integers(0, 256, SHAPE, np.uint8)).save(at(name))


def masks(*names):
    for name in names:
        Image.fromarray(MARK * np.uint8(255)).save(at(name))


def labels_of(data):
    return {Path(path).stem: label for path, label in zip(data.paths, data.labels, strict=True)}


def refused(phrase):
    return pytest.raises(ss.InputError, match=phrase)


def test_a_plain_folder_holds_good_parts():
    photos("shots/a.png", "shots/b.png", "sorted/OK/c.png", "sorted/dent/d.png", "new/dent/e.png")
    assert read_training_data("shots")[0].labels == ["good", "good"]
    assert read_test_data("shots", normal="free").labels == ["free", "free"]
    train, _ = read_training_data(["shots", "sorted", "new/dent"])
    assert labels_of(train) == {"a": "OK", "b": "OK", "c": "OK", "d": "dent", "e": "dent"}
    with refused("in doubt"):
        read_training_data(["sorted/OK", "sorted/dent"])


@pytest.mark.parametrize(
    ("name", "text"), [("labels.csv", "file,class\na.png,dent"), ("a.xml", "<bndbox></bndbox>")]
)
def test_a_folder_with_labels_beside_its_images_is_not_good_parts(name, text):
    photos("shots/a.png")
    at(f"shots/{name}").write_text(text)
    with refused(name):
        read_training_data("shots")


def test_the_folder_around_an_unpacked_archive_is_not_a_class():
    photos("set/set/good/a.png", "set/set/dent/b.png")
    assert labels_of(read_test_data("set")) == {"a": "good", "b": "dent"}


@pytest.mark.parametrize(("train", "scored"), [("train", "eval"), ("seg_train", "Test Set")])
def test_names_of_splits(train, scored, caplog):
    photos(f"d/{train}/good/a.png", f"d/{scored}/good/b.png", "d/extra/good/c.png")
    assert [list(labels_of(data)) for data in read_training_data("d")] == [["a"], ["b"]]
    assert list(labels_of(read_test_data("d"))) == ["b"]
    assert "extra: left out 1 image" in caplog.text


def test_an_unlabelled_test_folder_is_not_good_parts(caplog):
    photos("d/train/good/a.png", "d/train/dent/b.png", "d/test/c.png")
    assert read_training_data("d")[1] is None
    assert "have no labels" in caplog.text


def test_folders_get_the_checks_of_tables(caplog):
    photos("d/good/a.png", "d/dent/b.png", "other/Good/c.png")
    with refused("one class"):
        read_training_data(["d", "other"])
    shutil.copy("d/good/a.png", "d/dent/copy.png")
    read_training_data("d")
    assert "exact copies with another label" in caplog.text
    shutil.copy("d/good/a.png", "d/dent/a.png")
    with refused("labelled both 'dent' and 'good'"):
        read_training_data("d")


def test_mvtec():
    photos("m/train/good/000.png", "m/test/good/000.png", "m/test/cut/000.png")
    masks("m/ground_truth/cut/000_mask.png")
    train, test = read_training_data("m")
    assert (train.labels, train.masks, test.labels) == (["good"], [""], ["cut", "good"])
    assert (test.has_outline(0), test.has_outline(1)) == (True, False)
    assert np.array_equal(test.true_mask(0, SHAPE), MARK)
    assert test.true_mask(1, SHAPE) is None
    assert read_test_data("m/test").has_outline(0)
    with pytest.raises(ss.ImageError, match=r"000_mask.*not 9x9"):
        test.true_mask(0, (9, 9))


@pytest.mark.parametrize(
    "mask", ["cut/a_mask.png", "cut/a.png", "cut/a-gt.bmp", "cut/masks/a.png", "masks/cut/a.png"]
)
def test_masks_are_not_photos(mask):
    photos("d/cut/a.jpg", "d/good/b.jpg")
    masks(f"d/{mask}")
    data = read_test_data("d")
    assert (data.labels, data.masks) == (["cut", "good"], [str(Path("d", mask)), ""])
    assert data.masks[0] in data.files


def test_photos_are_not_masks():
    photos("d/mask/1.png", "d/no_mask/1.png", "d/no_mask/1.jpg", "d/no_mask/1_label.png")
    assert read_test_data("d").labels == ["mask", "no_mask", "no_mask", "no_mask"]


@pytest.mark.parametrize(
    ("image", "entry", "root"),
    [
        ("images/{}", "images/{}", ""),
        ("{}/images", "../{}/images", ""),
        ("images/{}", "images/{}", "path: ../datasets/elsewhere"),
        ("{}/images", "/content/set/{}/images", ""),
        ("images/{}", "{}.txt", ""),
    ],
)
def test_yolo(image, entry, root):
    train, valid = (f"y/{image.format(split)}" for split in ("train", "valid"))
    photos(f"{train}/a.png", f"{train}/b.png", f"{valid}/c.png")
    at("y/train.txt").write_text("./images/train/a.png\n./images/train/b.png\n")
    at("y/valid.txt").write_text("./images/valid/c.png\n")
    lines = "0 .3 .4 .05 .1\n1 .25 .25 .5 .25 .5 .75 .25 .75\n"
    at(f"{train.replace('images', 'labels')}/a.txt").write_text(lines)
    at(f"{valid.replace('images', 'labels')}/c.txt").write_text("0 0.375 0.5 0.25 0.5\n")
    entries = {"train": "train", "val": "valid", "test": "test"}
    text = "".join(f"{key}: {entry.format(split)}\n" for key, split in entries.items())
    at("y/data.yaml").write_text(f"{root}\n{text}names:\n  0: no\n  1: rust\n")
    for source in ("y", "y/data.yaml"):
        data, test = read_training_data(source)
        assert (labels_of(data), labels_of(test)) == ({"a": "rust", "b": "good"}, {"c": "no"})
        assert data.accepted_labels(0) == {"no", "rust"}
        assert np.array_equal(test.true_mask(0, SHAPE), MARK)
        assert {"data.yaml", "a.txt"} <= {Path(file).name for file in data.files}


def test_yolo_without_a_description():
    photos("y/images/a.png", "y/images/b.png")
    at("y/labels/b.txt").write_text("1 0.5 0.5 0.1 0.1\n")
    at("y/classes.txt").write_text("dent\nrust\n")
    assert labels_of(read_test_data("y")) == {"a": "good", "b": "rust"}


@pytest.mark.parametrize(
    ("line", "phrase"),
    [("3 .5 .5 .1 .1", "class 3"), ("0 10 10 5 5", "fractions"), ("dent .5", "expected")],
)
def test_unclear_yolo_labels(line, phrase):
    photos("y/images/a.png")
    at("y/data.yaml").write_text("train: images\nnames: [dent]")
    with refused("no image has a label file"):
        read_training_data("y")
    at("y/labels/a.txt").write_text(f"\n{line}")
    with refused(f"a.txt, line 2: .*{phrase}"):
        read_training_data("y")


def write_coco(file, names):
    images = [{"id": n, "file_name": x, "width": 40, "height": 20} for n, x in enumerate(names)]
    categories = [{"id": n, "name": name} for n, name in enumerate(["all", "dent", "rust"])]
    run_lengths = {"counts": "abc", "size": SHAPE}
    annotations = [
        {"image_id": 0, "category_id": 1, "bbox": [10, 5, 10, 10], "segmentation": run_lengths},
        {"image_id": 0, "category_id": 2, "bbox": [], "segmentation": [[12, 7, 17, 7, 17, 12]]},
    ]
    content = {"images": images, "categories": categories, "annotations": annotations}
    at(file).write_text(json.dumps(content))


@pytest.mark.parametrize(
    ("folder", "file"),
    [
        ("{}2017", "annotations/instances_{}2017.json"),
        ("images/{}", "annotations/{}.json"),
        ("{}", "{}/_annotations.coco.json"),
    ],
)
def test_coco(folder, file, caplog):
    for split in ("train", "valid"):
        photos(*(f"c/{folder.format(split)}/{name}.png" for name in ("a", "b", "unlisted")))
        write_coco(f"c/{file.format(split)}", ["a.png", "b.png"])
    train, test = read_training_data("c")
    assert labels_of(train) == labels_of(test) == {"a": "dent", "b": "good"}
    assert "valid" in test.paths[0]
    assert test.paths == read_test_data(f"c/{file.format('valid')}").paths
    assert test.accepted_labels(0) == {"dent", "rust"}
    assert np.array_equal(test.true_mask(0, SHAPE), MARK)
    assert test.true_mask(0, (40, 80)).sum() == 4 * MARK.sum()
    with pytest.raises(ss.ImageError, match="annotated at 40x20"):
        test.true_mask(0, (40, 20))
    assert "left out 2 image(s)" in caplog.text
    broken = Path("c", file.format("train"))
    broken.write_text(broken.read_text()[:-30])
    with refused("not well-formed JSON"):
        read_training_data("c")


def test_a_box_marks_the_pixels_that_it_overlaps():
    random = np.random.default_rng(0)
    rows, columns = np.indices(SHAPE)
    for left, top, width, height in random.integers(1, 60, (50, 4)) / 4:
        across = (columns + 1 > left) & (columns < left + width)
        down = (rows + 1 > top) & (rows < top + height)
        drawn = draw_annotations([Annotation("x", (left, top, width, height))], SHAPE)
        assert np.array_equal(drawn, across & down)


def test_taking_and_adding_keep_each_images_annotations():
    marks = (Annotation("rust", (0, 0, 1, 1)),)
    both = Dataset(["a"], ["good"], [""], [""]) + Dataset(["b"], ["dent"], [""], [""], [marks])
    turned = both.take(np.array([1, 0]))
    assert [turned.accepted_labels(index) for index in (0, 1)] == [{"dent", "rust"}, {"good"}]


def write_predictions(file, rows):
    lines = [("path", "label", "confidence"), *((path_cell(p), label, "0.9") for p, label in rows)]
    at(file).write_text("".join(map(csv_line, lines)))


def test_later_sources_correct_earlier_ones(caplog):
    for split in ("train", "valid"):
        photos(f"c/{split}/{split}1.png", f"c/{split}/{split}2.png")
        write_coco(f"c/{split}/_annotations.coco.json", [f"{split}1.png", f"{split}2.png"])
    photos("=new.png", "odd.png")
    rows = [("c/valid/valid1.png", "-cut"), ("c/train/train2.png", "good"), ("=new.png", "dent")]
    write_predictions("out/fixes.csv", [*rows, ("odd.png", "unknown")])
    train, test = read_training_data(["c", "out/fixes.csv"])
    assert labels_of(train) == {"train1": "dent", "train2": "good", "=new": "dent"}
    assert labels_of(test) == {"valid1": "-cut", "valid2": "good"}
    assert (test.accepted_labels(0), test.has_outline(0)) == ({"-cut"}, True)
    assert str(Path("out/fixes.csv")) in train.files
    assert "changes the labels of 1 of the 2" in caplog.text
    assert "left out 1 row(s) labelled 'unknown'" in caplog.text
    assert "train2" not in labels_of(read_test_data(["c", "out/fixes.csv"]))


def test_a_correction_keeps_the_group_and_a_plain_folder_corrects_nothing():
    photos("p/a.png", "p/b.png")
    at("first.csv").write_text("path,label,group\np/a.png,dent,7")
    at("p/second.csv").write_text("path,label\na.png,rust")
    data, _ = read_training_data(["first.csv", "p/second.csv", "p"])
    assert (labels_of(data), data.groups) == ({"a": "rust", "b": "good"}, ["7", ""])


def test_tables_are_read_wherever_they_were_saved():
    photos("line/one/good/a.png", "line/two/good/a.png")
    for table in ("Downloads/fixes.csv", "line/one/out/deep/fixes.csv"):
        write_predictions(table, [("good/a.png", "dent")])
        assert read_training_data(["line/one", table])[0].labels == ["dent"]
    assert read_test_data("line/one/out/deep/fixes.csv").labels == ["dent"]
    with refused("fit both"):
        read_training_data(["line/one", "line/two", "Downloads/fixes.csv"])
    with refused("none of its images exists"):
        read_training_data("Downloads/fixes.csv")


def rows_of(content, columns=None):
    at("t.csv").write_bytes(content if isinstance(content, bytes) else content.encode())
    return [row[1:4] for row in read_table(Path("t.csv"), columns).rows]


@pytest.mark.parametrize(
    "header", ["filename,class,x", "Image Path,Category,x", "image,label,class", "file,defect,id"]
)
def test_usual_headers(header):
    assert rows_of(f"{header}\na.png,dent,1") == [("a.png", "dent", "")]


def test_options_name_other_columns():
    text = "Bild;label;Befund;Teil\na.png;x;Delle;7\nb.png;x;Delle;NA"
    columns = {"path": "bild", "label": "Befund", "group": "Teil"}
    assert rows_of(text, columns) == [("a.png", "Delle", "7"), ("b.png", "Delle", "")]
    with refused("'Bild'.*--path-column"):
        rows_of(text)
    with refused("no column 'Maske'.*--mask-column"):
        rows_of(text, columns | {"mask": "Maske"})


def test_workbooks():
    book = openpyxl.Workbook()
    book.active.append(["Notes"])
    for row in (
        [],
        ["Line 4"],
        ["File name", "Class", "Group"],
        ["a.png", 1, "P7"],
        ["b.png", "rayé"],
    ):
        (book["Labels"] if "Labels" in book else book.create_sheet("Labels")).append(row)
    book["Labels"].merge_cells("C4:C5")
    book.save("t.xlsx")
    assert [row[:4] for row in read_table(Path("t.xlsx")).rows] == [
        (4, "a.png", "1", "P7"),
        (5, "b.png", "rayé", "P7"),
    ]
    book.copy_worksheet(book["Labels"])
    book.save("t.xlsx")
    with refused("on the sheets"):
        read_table(Path("t.xlsx"))
    for name in ("t.xlsx", "t.xls", "t.ods"):
        at(name).write_text("path,label")
        with refused("not a readable workbook"):
            read_table(Path(name))


@pytest.mark.parametrize(
    ("rows", "phrase"),
    [(f"a.png,dent,\nb.png,{text},", "line 3.*no label") for text in ("NA", "#N/A", "nan", "?")]
    + [
        ('a.png,dent,"5 inch\nb.png,good,\n', "line 2.*quote"),
        ('a.png,dent,"5 inch\nb.png,good,\nc.png,good,6"\n', "line 2.*quote"),
        ('a.png,dent,"5 inch\nb.png,good,"fine"\n', "line 2.*quote"),
        ("a\0.png,dent,", "line 2.*NUL"),
    ],
)
def test_rows_that_would_be_misread(rows, phrase):
    with refused(phrase):
        rows_of(f"path,label,note\n{rows}")


def test_notes_may_run_over_lines():
    with Path("t.csv").open("w", newline="") as file:
        rows = [("path", "label", "note"), ("a.png", "none", 'as\nb.png, 5"'), ("b.png", "x", "")]
        csv.writer(file).writerows(rows)
    assert [row.label for row in read_table(Path("t.csv")).rows] == ["none", "x"]


@pytest.mark.parametrize(
    ("label", "encoding"),
    [
        ("良品", "shift_jis"),
        ("キズ", "shift_jis"),
        ("好", "gbk"),
        ("划痕", "gbk"),
        ("불량", "euc_kr"),
        ("裂縫", "big5"),
        ("брак", "cp1251"),
    ],
)
def test_other_encodings_are_refused(label, encoding):
    with refused("line 2.*save it as UTF-8"):
        rows_of(f"path,label\na.png,{label}\n".encode(encoding))


@pytest.mark.parametrize("label", ["rayé", "Größe", "deformação", "à jeter", "5 µm", "d\u2019été"])
def test_windows_1252_is_read_unless_it_is_mixed_with_utf_8(label):
    row = f"a.png,{label}\n"
    assert rows_of(b"path,label\n" + row.encode("cp1252"))[0][1] == label
    with refused("line 3.*UTF-8"):
        rows_of(b"path,label\n" + row.encode() + row.encode("cp1252"))


@pytest.mark.parametrize(
    "name", ["annotations", "dataset", "labels", "layouts.parts", "decoders.headers"]
)
def test_docstrings(name):
    failed, attempted = doctest.testmod(import_module(f"smallsight.data.{name}"))
    assert (failed, attempted > 0) == (0, True)
