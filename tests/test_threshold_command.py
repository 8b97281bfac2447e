"""A new threshold keeps its rate, and what is printed about it is what ``predict`` then does."""

import json
import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy
from conftest import write_classes
from hypothesis import given
from hypothesis import strategies as st
from shapes import texture

import smallsight as ss
from smallsight.model.file import read_file
from smallsight.model.thresholds import UNKNOWN_ODDS, HeldOutScores
from smallsight.workflows.threshold import shown

FORMAT_1 = Path(__file__).parent / "models" / "format-1"


def write_parts(root, count, seed, defect="worn"):
    """Two classes whose grains overlap, so that every threshold makes errors."""
    labels, random = ["good", defect] * (count // 2), np.random.default_rng(seed)
    blurs = [random.normal(0.9 if label == "good" else 1.0, 0.05) for label in labels]
    write_classes(root, [texture(blur, seed + i) for i, blur in enumerate(blurs)], labels)
    return root


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    root = tmp_path_factory.mktemp("threshold")
    ss.train(write_parts(root / "data", 80, 0), root / "model", method="fractal")
    return root / "model"


def errors_of(model, folder):
    """The escapes and the false rejects of ``predict``, in images."""
    pairs = [
        (Path(x.path).parent.name == "good", x.label == "good") for x in ss.predict(model, folder)
    ]
    return pairs.count((False, True)), pairs.count((True, False))


def counts(point):
    return point["escapes"]["images"], point["false_rejects"]["images"]


def with_scores(path, odds, is_defective, groups=None):
    groups = np.arange(len(odds)) if groups is None else groups
    scores = HeldOutScores(np.float32(odds), np.array(is_defective), np.array(groups))
    return replace(ss.load(path), held_out=scores)


def test_parts_are_counted_as_the_summary_counts_them(trained):
    odds, groups = [2, -2, -2, -2, 2, -2, 2], [0, 0, 1, 1, 1, 2, 3]
    model = with_scores(trained, odds, [True, True, True, True, False, False, False], groups)
    point = ss.threshold(model, at=0.5).after
    assert (point.escapes.images, point.escapes.parts, point.escapes.of_parts) == (3, 0, 2)
    rejects = point.false_rejects
    assert (rejects.images, rejects.parts, rejects.of_parts) == (2, 1, 2)


@pytest.mark.parametrize(
    ("option", "errors"), [("--miss-rate", "escapes"), ("--false-reject-rate", "false_rejects")]
)
def test_a_rate_is_set_from_the_kept_scores_in_place(cli, trained, tmp_path, option, errors):
    model = shutil.copy(trained, tmp_path / "model")
    result = cli("threshold", model, option, "10%", "-o", model, "--json").json
    assert 0 < result["after"][errors]["rate"] <= 0.1
    assert ss.load(model).decision.threshold == result["threshold"] != 0.5
    assert ss.load(model).held_out.odds.tolist() == ss.load(trained).held_out.odds.tolist()
    printed = cli("threshold", model, "--at", "0.25", "-o", model).out
    assert all(text in printed for text in (shown(result["threshold"]), "0.25", "Escapes"))


def test_new_images_replace_the_scores_and_the_counts_are_those_of_predict(cli, trained, tmp_path):
    data, output = write_parts(tmp_path / "new", 40, 500, defect="never-seen"), tmp_path / "out"
    (data / "good" / "broken.png").write_bytes(b"no image")
    write_classes(data, [np.zeros((48, 48), np.uint8)], ["never-seen"])
    write_classes(data, [np.full((48, 48), 255, np.uint8)], ["good"])
    done = cli("threshold", trained, "--miss-rate", "0.2", data, "-o", output, "--json")
    assert (done.status, done.json["skipped_images"]) == (1, 1)
    assert counts(done.json["before"]) == errors_of(trained, data)
    assert counts(done.json["after"]) == errors_of(output, data)
    assert done.json["after"]["escapes"]["rate"] <= 0.2
    lenient = ss.threshold(output, at=1 - 1e-9)
    assert counts(lenient.after.as_dict()) == errors_of(lenient.model, data)
    assert lenient.after.false_rejects.images >= 1
    assert "are unknown" in repr(lenient)


def test_a_model_of_good_parts_alone_follows_its_threshold(trained, tmp_path):
    model = ss.load(trained)
    model = replace(model, decision=replace(model.decision, rejects_as_unknown=True))
    data = write_parts(tmp_path, 30, 700)
    change = ss.threshold(model, data, at=0.9)
    assert counts(change.after.as_dict()) == errors_of(change.model, data)
    assert change.after.escapes.images > change.before.escapes.images


def test_objects_count_and_not_their_images(cli, trained, tmp_path):
    data = write_parts(tmp_path / "new", 40, 500)
    rows = [f"{x},{x.parent.name},{x.parent.name}{int(x.stem) // 10}" for x in data.glob("*/*")]
    (table := tmp_path / "new.csv").write_text("\n".join(["path,label,group", *rows]))
    arguments = "threshold", trained, table, "-o", tmp_path / "out"
    assert cli(*arguments, "--miss-rate", "0.1").refused("there are 4, which can promise 0.2")
    assert not (tmp_path / "out").exists()
    assert "of 4 parts" in cli(*arguments, "--at", "0.3").out


@given(st.integers(0, 1000), st.sampled_from([0.1, 0.2, 0.5]), st.booleans())
def test_the_rate_holds_on_the_scores_with_unknown_images(trained, seed, rate, is_miss):
    random, is_defective = np.random.default_rng(seed), np.arange(60) % 2 == 0
    odds = random.normal(2 * is_defective - 1, 2)
    odds[random.choice(60, 2)] = UNKNOWN_ODDS
    option = {"miss_rate" if is_miss else "false_reject_rate": rate}
    after = ss.threshold(with_scores(trained, odds, is_defective), **option).after
    passes = 1 / (1 + np.exp(-odds)) < after.threshold
    assert after.escapes.images == (passes & is_defective).sum()
    assert after.false_rejects.images == (~passes & ~is_defective).sum()
    assert (after.escapes if is_miss else after.false_rejects).rate <= rate


def test_unknown_images_never_loosen_the_threshold(trained):
    odds, is_defective = [*np.linspace(-5, -1, 20), *[UNKNOWN_ODDS] * 20], np.arange(40) >= 20
    model = with_scores(trained, odds, is_defective)
    assert ss.threshold(model, miss_rate=0.1).threshold == 0.5
    assert ss.threshold(model, false_reject_rate=0.1).threshold < 0.5
    with pytest.raises(ss.InputError, match="20 of the 20 images of good parts"):
        ss.threshold(with_scores(trained, odds, ~is_defective), false_reject_rate=0.1)


def test_format_1_takes_a_threshold_or_images(cli, tmp_path):
    header, tensors = read_file(FORMAT_1 / "fractal.safetensors")
    header |= {"classes": ["good", "worn"], "normal": 0}
    old, new = tmp_path / "old", tmp_path / "new"
    safetensors.numpy.save_file(tensors, old, {"smallsight": json.dumps(header)})
    assert cli("threshold", old, "--miss-rate", "0.1", "-o", new).refused("keeps no scores")
    assert (
        cli("threshold", old, "--at", "0.2", "-o", new, "--json").json["after"]["escapes"] is None
    )
    image = [texture(1, 0)]
    assert ss.load(new).decision.threshold == 0.2
    assert ss.load(new).predict_proba(image) == pytest.approx(ss.load(old).predict_proba(image))
    data = write_parts(tmp_path / "data", 30, 900)
    result = cli("threshold", old, data, "--miss-rate", "0.2", "-o", new, "--json").json
    assert counts(result["after"]) == errors_of(new, data)


def test_what_is_refused(cli, trained, model_file, tmp_path):
    data, out = write_parts(tmp_path / "new", 6, 500), ("-o", tmp_path / "out")
    image = next(data.glob("*/*"))
    assert cli("threshold", model_file, "--at", "0.3", *out).refused("no class of good parts")
    assert cli("threshold", trained, *out).refused("--miss-rate")
    assert cli("threshold", trained, "--miss-rate", "0.001", *out).refused("--at")
    assert cli("threshold", trained, data, "--at", "0.3", "-o", image).refused("is an input")
    for value in ("0", "1", "30", "nan"):
        assert cli("threshold", trained, "--at", value, *out).refused("between 0 and 1")
    with pytest.raises(ss.InputError, match="exactly one"):
        ss.threshold(trained, at=0.3, miss_rate=0.1)
    assert not out[1].exists()


def test_white_is_not_stored(trained, tmp_path):
    change = ss.threshold(trained, write_parts(tmp_path, 6, 500), at=0.3, white=255)
    assert change.model.preprocessing.white.given is None


def test_a_threshold_near_an_end_keeps_its_digits():
    assert [shown(x) for x in (0.5, 0.0000123456, 0.99999123456)] == [
        "0.5",
        "0.00001235",
        "0.999991235",
    ]


def test_it_needs_no_torch(trained):
    code = (
        "import sys, smallsight as ss; sys.modules['torch'] = None;"
        "print(ss.threshold(sys.argv[1], miss_rate=0.1).target.rate)"
    )
    assert subprocess.check_output([sys.executable, "-c", code, trained], text=True) == "0.1\n"
