"""Choosing a model, its normal class and its threshold."""

import sys

import numpy as np
import pytest
from conftest import write_classes
from shapes import parts, texture, textures
from smallsight.models import auto, choosing
from smallsight.models.base import Examples, Fit
from smallsight.models.policy import Policy, Target, find_normal

import smallsight as ss
from smallsight.data.cache import ArrayCache


@pytest.mark.parametrize(
    ("classes", "normal"),
    [
        (["NG", "OK"], 1),
        (["0_good", "crack"], 0),
        (["defect", "No Defect"], 1),
        (["good", "ok", "x"], None),
        (["cat", "dog"], None),
    ],
)
def test_usual_names_of_the_normal_class(classes, normal):
    assert find_normal(np.array(classes), "auto") == normal


@pytest.mark.parametrize("kind", ["miss", "false-reject"])
def test_a_threshold_keeps_its_rate_on_new_parts(kind):
    random, defective, rates = np.random.default_rng(0), np.arange(78) < 39, []
    for _ in range(2000):
        known, new = random.normal(size=(2, 78)) + defective
        rejected = new >= Target(kind, 0.1).threshold(known, defective)
        rates.append((~rejected[defective] if kind == "miss" else rejected[~defective]).mean())
    assert 0.08 < np.mean(rates) < 0.105


def test_a_rejected_part_gets_its_likeliest_defect():
    chances = np.array([[0.1, 0.7, 0.2], [0.05, 0.9, 0.05]])
    assert Policy(1, 0.25).decide(chances).tolist() == [2, 1]
    assert Policy(1).decide(chances).tolist() == [1, 1]


def test_the_threshold_is_stored_applied_and_refused(cli, tmp_path):
    blurs = np.random.default_rng(0).normal(np.arange(200) % 2 * 0.15 + 1, 0.12)
    images = [texture(blur, seed) for seed, blur in enumerate(blurs)]
    write_classes(tmp_path / "data", images, ["ok", "worn"] * 100)
    train = ("train", tmp_path / "data", "-o", tmp_path / "m", "--method", "fractal", "--json")
    plain, careful = cli(*train), cli(*train, "--miss-rate", "5%").json
    assert "taking 'ok' as the normal class" in plain.err
    assert careful["miss_rate"]["interval"][0] < 0.05 < plain.json["miss_rate"]["interval"][0]
    model = ss.load(tmp_path / "m")
    rejected = model.predict_proba(images)[:, 1] >= careful["threshold"]
    assert np.array_equal(model.predict(images) == "worn", rejected)
    assert [row["label"] for row in cli("predict", tmp_path / "m", tmp_path / "data").rows].count(
        "worn"
    ) == rejected.sum()

    def last_line(*options):
        result = cli(*train, *options)
        assert result.status == 2
        return result.err.splitlines()[-1]

    assert "too few defects" in last_line("--miss-rate", "0.001")
    assert "between 0 and 1" in last_line("--miss-rate", "5")
    assert "needs a normal class" in last_line("--miss-rate", "0.1", "--no-normal")
    assert "'ok', 'worn'" in last_line("--normal", "fine")


def test_auto_stops_at_the_fractal_model_where_that_is_right(cli, folder, tmp_path):
    result = cli("train", folder, "-o", tmp_path / "m", "--json").json
    assert (result["kind"], result["accuracy"]) == ("fractal", 1)
    assert "little to gain" in result["choice"]


def test_auto_goes_on_to_patches_where_it_is_not(monkeypatch):
    monkeypatch.setattr(choosing, "GOOD_ENOUGH", 2)
    fitted, (images, labels, _) = (
        ss.AutoClassifier(epochs=2, pretrained=False).fit(*parts(48)[:2]),
        parts(10, 700),
    )
    assert all(name in fitted.choice_ for name in ("patch model", "blend", "fractal model"))
    assert fitted.score(images, labels) == 1


@pytest.mark.parametrize(
    ("skills", "chosen"), [((2, 0), "patch model"), ((0, 2), "fractal model"), ((2, 2), "blend")]
)
def test_auto_chooses_by_the_validation_loss(photo_file, model_file, skills, chosen):
    random, labels = np.random.default_rng(0), np.arange(600) % 2
    held = Examples(ArrayCache(np.zeros((600, 1, 1))), labels, np.arange(600), np.arange(2))
    odds = [skill * (skill * (labels - 0.5) + random.normal(size=600)) for skill in skills]
    fits = [
        Fit(ss.load(path), np.ones(600, bool), np.column_stack([np.zeros(600), each]))
        for path, each in zip((photo_file, model_file), odds, strict=True)
    ]
    assert auto.AutoLearner(None).choose(*fits, held).choice.startswith(f"Chose the {chosen}.")


def test_auto_without_torch_trains_nothing_weaker(cli, tmp_path, monkeypatch):
    write_classes(tmp_path / "data", *textures(8))
    monkeypatch.setitem(sys.modules, "torch", None)
    result = cli("train", tmp_path / "data", "-o", tmp_path / "m")
    assert result.refused('".[torch]", or pass --method fractal')
    assert not (tmp_path / "m").exists()
