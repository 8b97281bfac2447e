"""Explaining labelled images, and what notebooks and figures show."""

import doctest
import json
from importlib import import_module

import numpy as np
import pandas as pd
import pytest
from conftest import write_classes
from matplotlib.figure import Figure
from matplotlib.text import Text
from shapes import textures
from test_any_model import by_area, scene

import smallsight as ss
from smallsight.adapters.whole_image import WholeImageModel
from smallsight.patches.explanation import Verdict
from smallsight.probability import softmax

CLASSES = ["plain", "square"]


def texts(figure):
    return " ".join(each.get_text() for each in figure.findobj(Text))


def test_the_docstring():
    failed, attempted = doctest.testmod(import_module("smallsight.explaining.explain"))
    assert (failed, attempted > 0) == (0, True)


def test_a_labelled_folder_is_explained_for_its_labels(tmp_path):
    images = [scene(seed, (30, 30), side) for seed, side in enumerate((18, 20, 24, 5))]
    write_classes(tmp_path, images, ["square"] * 4)
    found = ss.explain(by_area, tmp_path, classes=CLASSES)
    each = [ss.explain(by_area, image, "square", classes=CLASSES) for image in images]
    assert [one.mrp for one in found] == [one.mrp for one in each]
    assert "takes the image for 'plain'" in found[3].note

    summary = found.summary.as_dict()
    assert (summary["accuracy"], summary["complete"]) == (0.75, True)
    assert summary["mrp"] == {"images_with_one": 3, "proven": 3, "median_size": 18}
    assert list(summary["accuracy_by_size"].values()) == list(np.mean([e.right for e in each], 0))
    drops = [one.maximal_drop.amount for one in each]
    assert summary["maximal_drop"]["mean"] == pytest.approx(np.mean(drops))
    assert pd.DataFrame(found.table())["mrp_width"].isna().tolist() == [False] * 3 + [True]
    assert "3 of 4 images" in found._repr_html_()


@pytest.mark.parametrize("folder", ["", "images", "test", "monday"])
def test_images_without_labels_are_not_taken_for_good_parts(tmp_path, folder):
    write_classes(tmp_path, [scene(0), scene(1)], [folder] * 2)
    found = ss.explain(by_area, tmp_path, classes=["good", "square"], budget=10)
    assert [each.label for each in found] == ["square"] * 2
    assert found.summary.as_dict()["accuracy"] is None


def test_a_table_of_images_of_many_sizes(tmp_path):
    images = [scene(seed, (side, side)) for seed, side in enumerate((50, 100, 200))]
    paths = write_classes(tmp_path, images, ["images"] * 3)
    table = tmp_path / "labels.csv"
    table.write_text("path,label\n" + "".join(f"images/{path.name},box\n" for path in paths))
    with pytest.raises(ss.InputError, match="no class called 'box'"):
        ss.explain(by_area, table, classes=CLASSES)
    with pytest.raises(ss.InputError, match="no image has the label 'bx'"):
        ss.explain(by_area, table, classes=CLASSES, match={"box": 1, "bx": 1})

    found = ss.explain(by_area, table, classes=CLASSES, match={"box": "square"}, budget=60)
    shares = [100 * one.mrp_size / len(image) for one, image in zip(found, images, strict=True)]
    summary = found.summary.as_dict()
    assert summary["mrp"]["median_size"] == pytest.approx(np.median(shares))
    for size, share in summary["accuracy_by_size"].items():
        assert share == np.mean(np.array(shares) < 1.1 * float(size))
    assert "depend on the budget" in repr(found)
    assert "% of the image" in texts(found.plot())


def test_the_command_on_labelled_images(cli, model_file, tmp_path, open_page):
    images, labels = textures(4)
    write_classes(tmp_path / "data", images, [labels[1], *labels[1:3], "other"])
    command = "explain", model_file, tmp_path / "data", "--budget=12"
    result = cli(*command, "--json")
    assert "no class called 'other'" in result.err
    lines = [json.loads(line) for line in result.out.splitlines()]
    assert [line["label"] != line["predicted"] for line in lines].count(True) == 1
    lines = map(json.loads, cli(*command, "--json", "--predicted").out.splitlines())
    assert all(line["label"] == line["predicted"] for line in lines)
    matched = cli(*command, "--json", "--summary", "--match", f"other={labels[3]}").json
    assert (matched["images"], matched["accuracy"]) == (4, 0.75)

    printed = cli(*command, "--report", tmp_path / "r.html").out
    assert "gives 2 of 3 images their label" in printed
    assert "within the budget" in printed
    assert "2 of 3 images" in open_page(tmp_path / "r.html").inner_text(".summary")
    assert cli(*command, "--predicted", "--label=fine").refused("give only one")


def test_every_command_that_reads_a_table_takes_its_own_headers(cli, model_file, tmp_path):
    images, labels = textures(2)
    paths = write_classes(tmp_path, images, labels)
    rows = [f"{path},{label}" for path, label in zip(paths, labels[::-1], strict=True)]
    (table := tmp_path / "labels.csv").write_text("\n".join(["Bild,Urteil", *rows]))
    for command in [
        ("explain", model_file, table, "--budget=12"),
        ("explain", model_file, table, "--budget=12", "--predicted"),
        ("mircs", model_file, table),
        ("survey", "make", table, model_file, "-o", tmp_path / "survey.html"),
    ]:
        assert cli(*command).refused("-column")
        assert cli(*command, "--path-column=Bild", "--label-column=Urteil").status == 0
    found = ss.explain(model_file, table, budget=12, columns={"path": "Bild", "label": "Urteil"})
    assert [each.label for each in found] == list(labels[::-1])


def test_an_explanation_shows_itself_and_its_doubts():
    names = ["plain", "<b>$x$"]
    short = ss.explain(by_area, scene(), classes=names, budget=30, ullman=True)
    assert isinstance(short.plot(), Figure)
    assert short.plot()._repr_png_().startswith(b"\x89PNG")
    assert "not proven minimal" in texts(short.plot())
    page = short._repr_html_()
    assert "<b>" not in page
    assert page.count("found within the budget") == 2
    assert (short.as_dict()["complete"], short.as_dict()["mircs_complete"]) == (False, False)

    full = ss.explain(by_area, scene(0, (30, 30)))
    assert "not proven" not in texts(full.plot())
    sizes = pd.DataFrame(full.table())
    assert sizes["scored"].equals(sizes["patches"])
    assert sizes[sizes["recognized"]]["size"].min() == full.mrp_size
    assert len(pd.DataFrame(full.table("cmircs"))) == len(full.cmircs) > 0


def test_a_threshold_may_choose_a_class_that_is_not_the_likeliest():
    def doubtful(crops):
        return softmax(by_area(np.stack(crops)) - (0, 4))

    def decide(image):
        return Verdict(doubtful([image])[0], 1)

    model = WholeImageModel("m", doubtful, classes=CLASSES, decide=decide)
    found = ss.explain(model, scene(), budget=200)
    assert found.predicted == "square"
    assert found.whole_confidence <= found.mrp.confidence < 0.5
    assert found.mrp.width < 40
