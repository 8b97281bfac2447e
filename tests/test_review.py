"""The report's gallery, labels and slider, driven in Chromium."""

import csv
import json
import re
import shlex
from dataclasses import replace

import numpy as np
import pytest
from conftest import write_classes
from PIL import Image
from shapes import parts, texture, textures

import smallsight as ss
from smallsight.data.dataset import Dataset
from smallsight.data.layouts import read_training_data
from smallsight.evaluation.assessment import assess_records
from smallsight.model.decision import NOVEL
from smallsight.model.prediction import Defect, Prediction
from smallsight.patches.pyramid import Box
from smallsight.probability import logit
from smallsight.report import review, thumbnails
from smallsight.report.assessment import write_report
from smallsight.report.predictions import write_predictions

DARK = "it is too dark"
# Each image's label, part, log-odds of a defect, and reason for being unknown.
CASES = [
    ("good", 0, -9.0, None),
    ("good", 0, 0.5, None),
    ("good", 1, -2.0, None),
    ("good", 2, -4.0, DARK),
    ("dent", 3, -6.0, None),
    ("dent", 4, -1.0, None),
    ("dent", 4, 12.0, None),
    ("dent", 5, 12.001, None),
    ("dent", 6, 1.0, NOVEL),
]


@pytest.fixture(scope="module")
def model(model_file):
    loaded = ss.load(model_file)
    decision = replace(loaded.decision, normal=1)
    return replace(
        loaded, kind="inspection", classes_=np.array(["dent", "good"]), decision=decision
    )


def record(odds, reason=None, shape=(48, 48)):
    """Even one that passes has boxes, which no page may draw."""
    chance = 1 / (1 + np.exp(-(max(odds, 0.01) if reason else odds)))
    label = "unknown" if reason else "dent" if odds >= 0 else "good"
    first, second = Box(4, 6, 10, 12, chance), Box(30, 30, 8, 8, chance)
    defects = Defect(label, first), Defect("rust", second)
    chances, heat = np.array([chance, 1 - chance]), np.eye(6, dtype=np.uint8) * 255
    index = int(label == "good")
    return Prediction(label, index, chances, chance, odds, reason, first, defects, shape, heat)


@pytest.fixture
def assessment(model, tmp_path):
    labels, groups, odds, reasons = map(list, zip(*CASES, strict=True))
    paths = write_classes(tmp_path / "data", [texture(1, seed) for seed in range(9)], labels)
    mask = tmp_path / "mask.png"
    Image.fromarray(np.pad(np.full((8, 8), 255, np.uint8), [(10, 30), (20, 20)])).save(mask)
    masks = [str(mask) if label == "dent" else "" for label in labels]
    data = Dataset(list(map(str, paths)), labels, [f"p{group}" for group in groups], masks)
    result = assess_records(
        model, data, list(map(record, odds, reasons, strict=True)), np.array(groups), None
    )
    return replace(result, model_name="line 3.safetensors")


@pytest.fixture
def show(open_page, tmp_path):
    def write_and_open(assessment, name="report.html"):
        write_report(tmp_path / name, assessment)
        return open_page(tmp_path / name)

    return write_and_open


@pytest.fixture(autouse=True)
def without_the_roc_chart(monkeypatch):
    """Drawing it would take most of each test's time."""
    monkeypatch.setattr("smallsight.report.assessment.roc_chart", lambda scores: None)
    monkeypatch.setattr("smallsight.report.assessment.chart_url", lambda figure: None)


def listed(page):
    return [int(name[-7:-4]) for name in page.locator(".tile .name").all_inner_texts()]


def save(page, path):
    with page.expect_download() as download:
        page.click("#save")
    download.value.save_as(path)
    return list(csv.DictReader(path.read_text("utf-8-sig").splitlines()))


def slide(page, odds):
    script = "(cut, odds) => { cut.value = Math.asinh(odds / 3); cut.oninput(); }"
    page.locator("#cut").evaluate(script, odds)
    return shlex.split(page.inner_text("#command"))


def test_the_first_screen_and_the_gallerys_order(assessment, show):
    page = show(assessment)
    assert page.inner_text("h1").startswith("1 of 4 defective parts escaped, and 2 of 3 good")
    assert "2 of 5 images" in page.inner_text(".errors")
    assert f"'unknown' for 1 image: {DARK}" in page.inner_text(".facts")
    assert page.locator("nav").bounding_box()["y"] < 800
    assert assessment.as_dict()["unknown_reasons"] == {DARK: 1, NOVEL: 1}
    assert listed(page) == [4, 5, 1, 3, 8, 2, 0, 6, 7]
    page.select_option("#sort", "high")
    assert listed(page) == [7, 6, 8, 1, 3, 5, 2, 4, 0]
    for choice, expected in {"escapes": [5, 4], "false-rejects": [1, 3], "wrong-kind": [8]}.items():
        page.select_option("#show", choice)
        assert listed(page) == expected
    page.select_option("#show", "all")
    page.select_option("#answered", "good")
    assert listed(page) == [5, 2, 4, 0]
    assert page.locator(".tile .box").count() == 0
    page.select_option("#labelled", "dent")
    assert listed(page) == [5, 4]


def test_the_enlarged_view_on_a_phone(assessment, show):
    page = show(assessment)
    page.set_viewport_size({"width": 360, "height": 700})
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")
    page.click(".tile[title='dent/008.png']")
    assert page.locator("#viewer").evaluate("view => view.scrollWidth <= view.clientWidth")
    assert page.locator("#stage text").all_text_contents() == ["unknown", "rust"]
    assert page.get_attribute("#stage .box >> nth=0", "y") == "6"
    assert NOVEL in page.inner_text("#viewer-facts")
    outline = page.locator("#stage .outline").evaluate("path => path.getBBox().x")
    assert outline == pytest.approx(20, abs=1)
    assert page.locator("img[alt='Its fractal map']").count() == 0
    assert page.locator("#stage .heat").count() == 1
    page.keyboard.press("h")
    assert page.locator("#stage .heat").count() == 0
    page.keyboard.press("ArrowRight")
    assert page.inner_text("#viewer-name") == "good/002.png"
    assert page.locator("#stage .box, #stage .outline").count() == 0


def test_the_slider_counts_what_its_command_would_do(assessment, show):
    page = show(assessment)
    assert "differ" not in page.inner_text("#threshold-notes")
    for wanted in (-9.5, -3, 0.7, 5, 12.0005, 12.3):
        *start, at, _, output = slide(page, wanted)
        assert start == ["smallsight", "threshold", "line 3.safetensors", "--at"]
        assert output == "line 3.safetensors"
        passes = [odds < logit(float(at)) and not reason for _, _, odds, reason in CASES]
        assert passes == [odds < wanted and not reason for _, _, odds, reason in CASES]
        assert f"{sum(passes[4:])} of 5 images" in page.inner_text("#cut-escapes")
        assert f"{4 - sum(passes[:4])} of 4 images" in page.inner_text("#cut-false-rejects")
    assert "3 of 4 parts" in page.inner_text("#cut-escapes")
    page.click("#reset")
    assert "--at 0.5 " in page.inner_text("#command")


def test_the_slider_of_good_parts_alone_and_of_folds(assessment, show):
    decision = replace(assessment.model.decision, rejects_as_unknown=True, threshold=0.7)
    page = show(replace(assessment, model=replace(assessment.model, decision=decision)))
    assert "differ from those at the top of the page in 1 image" in page.inner_text("#threshold")
    slide(page, 5)
    assert "3 of 5 images" in page.inner_text("#cut-escapes")  # the novel one passes too
    assert "1 of 4 images" in page.inner_text("#cut-false-rejects")  # the dark one does not


def test_labels_outlast_a_reload_and_keep_to_their_report(assessment, show, tmp_path):
    page = show(assessment)
    page.locator(".tile").first.focus()
    for key in ("1", "a", "2", "ArrowLeft", "Delete"):
        page.keyboard.press(key)
    page.reload()
    assert page.inner_text("#saved") == "You have labelled 2 images, and changed 2."
    rows = save(page, tmp_path / "labels.csv")
    assert [(row["path"], row["label"], row["group"]) for row in rows] == [
        ("data/dent/004.png", "good", "p3"),
        ("data/dent/005.png", "good", "p4"),
    ]
    other = replace(assessment, predictions=assessment.predictions[::-1])
    assert "labelled 0 images" in show(other).inner_text("#saved")


def test_train_reads_the_saved_table(cli, tmp_path, monkeypatch, open_page):
    paths = write_classes(tmp_path / "photos", *textures(24))
    names = ['a,"b";.png', "=cmd|x.png", "<!--<script>.png", " 傷'.png"]
    for path, name in zip(paths, names, strict=False):
        path.rename(path.with_name(name))
    (tmp_path / "Downloads").mkdir()
    train = ("train", "--method=fractal", tmp_path / "photos")
    cli(*train, "-o", tmp_path / "m", "--report", tmp_path / "r.html")
    assert str(tmp_path) not in (tmp_path / "r.html").read_text()
    page, kind = open_page(tmp_path / "r.html"), '=SUM(1,"2")</script>'
    for name, typed in zip(names, [kind, kind.lower(), "Coarse", "fine"], strict=True):
        page.locator(".tile").filter(has_text=name.strip()).click()
        for refused in ("unknown", "N/A", "?"):
            page.fill("#new-name", refused)
            page.keyboard.press("Enter")
            assert refused in page.inner_text("#new-name-fault")
        page.fill("#new-name", typed)
        page.keyboard.press("Enter")
        page.keyboard.press("Escape")
    table = tmp_path / "Downloads/labels.csv"
    rows = save(page, table)
    assert not any(cell.startswith("=") for row in rows for cell in row.values())

    monkeypatch.chdir(tmp_path / "Downloads")
    data, _ = read_training_data([tmp_path / "photos", table])
    labels = {
        path.split("/")[-1]: label for path, label in zip(data.paths, data.labels, strict=True)
    }
    assert [labels[name] for name in names] == [kind, kind, "coarse", "fine"]
    result = cli(*train, table, "-o", tmp_path / "m", "--json").json
    assert (result["images"], result["per_class"][kind]["images"]) == (24, 2)


def test_new_images_are_labelled_and_join_the_data(model, folder, monkeypatch, open_page):
    new = folder.with_name("new")
    new.mkdir()
    names = ["=1.png", "2.png", "3.png"]
    for seed, name in enumerate(names):
        Image.fromarray(texture(1, 100 + seed)).save(new / name)
    monkeypatch.chdir(new)
    records = [record(-3), record(4), record(-1, DARK)]
    write_predictions(new / "r.html", model, records, names, [f"{new}/4.png: it is cut off"])
    assert str(new) not in (new / "r.html").read_text()
    page = open_page(new / "r.html")
    assert page.inner_text("h1") == "The model rejected 2 of 3 images (66.7%)."
    assert "4.png: it is cut off" in page.text_content(".skipped")
    slide(page, 4.1)
    assert "1 of 3 images" in page.inner_text("#cut-rejected")
    page.click("#accept-page")  # which leaves the unknown one to the reader
    page.select_option("#show", "open")
    page.click(".tile")
    page.click("#choices button >> text=dent")
    page.click("#close")
    table = folder.with_name("labels.csv")
    save(page, table)
    data, _ = read_training_data([folder, table])
    assert sorted(zip(data.paths[-3:], data.labels[-3:], strict=True)) == [
        ("2.png", "dent"),
        ("3.png", "dent"),
        ("=1.png", "good"),
    ]


def test_a_large_gallery_is_paged_and_says_what_it_leaves_out(
    model, tmp_path, monkeypatch, open_page
):
    monkeypatch.setattr(review, "MOST_IMAGES", 130)
    monkeypatch.setattr(thumbnails, "LARGE_BYTES", 20_000)
    records = [record(odds) for odds in np.linspace(-5, 5, 200)]
    write_predictions(tmp_path / "r.html", model, records, [texture(1, 0)] * 200)
    page = open_page(tmp_path / "r.html")
    assert page.locator(".tile").count() == 60
    assert "only the 130 of 200 images" in page.inner_text("#shown")
    assert re.search(r"only \d have a larger picture", page.inner_text("#shown"))
    assert "100 of 200 images" in page.inner_text("#cut-rejected")
    assert page.is_hidden("#save")  # arrays have no path to save
    page.locator(".tile").last.click()
    page.keyboard.press("ArrowRight")
    assert "only a thumbnail" in page.inner_text("#details")
    page.keyboard.press("Escape")
    page.wait_for_selector(".tile:focus[title='image 139']")
    assert "Showing 61 to 120 of 130" in page.inner_text("#shown")


def test_large_frames_get_a_close_up_and_lost_files_no_picture(model, tmp_path):
    frame = np.tile(texture(1, 0), (25, 40))
    subjects = [
        thumbnails.Subject(frame, record(3, shape=frame.shape)),
        thumbnails.Subject(tmp_path / "gone.png", record(3)),
    ]
    drawn, lost = thumbnails.draw_all(model, subjects)
    assert drawn.keys() == {"thumbnail", "heat", "large", "closeUp"}
    assert len(json.dumps(drawn)) < frame.size / 3
    assert lost == {}


def test_a_report_of_no_usable_image(model, tmp_path, open_page):
    write_predictions(tmp_path / "r.html", model, [], [], ["a.png: it is cut off"])
    assert "0 images" in open_page(tmp_path / "r.html").inner_text("h1")


def test_the_default_models_page_agrees_with_its_summary(cli, inspection_file, tmp_path, open_page):
    images, labels, _ = parts(8, first_seed=500)
    write_classes(tmp_path / "data", images, [*labels[:-1], "chip"])
    outcome = cli("evaluate", inspection_file, tmp_path / "data", "--report", tmp_path / "r.html")
    page = open_page(tmp_path / "r.html")
    assert outcome.out.startswith(page.inner_text("h1"))
    assert "Missed of 'chip'" in outcome.out
    assert "Model:  model.safetensors" in outcome.out
    assert "differ" not in page.inner_text("#threshold-notes")
    page.select_option("#labelled", "spot")
    page.click(".tile >> nth=-1")
    assert page.locator("#stage .heat").count() == 1
    assert page.locator("#stage .box").count() >= 1
