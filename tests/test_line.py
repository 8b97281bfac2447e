"""The normal class, thresholds, failed cameras, and choosing between models."""

import logging
from dataclasses import replace

import cv2
import numpy as np
import pytest
from conftest import write_classes
from shapes import marked, parts, texture, textures

import smallsight as ss
from smallsight.learners import blend
from smallsight.learners.base import Fit, validation_split, without_cells
from smallsight.learners.examples import Examples
from smallsight.learners.labels import find_normal
from smallsight.model.decision import Decision
from smallsight.model.thresholds import HeldOutScores, Target
from smallsight.probability import logit


def labels_alone(labels, groups=None):
    count, nothing = len(labels), np.zeros((len(labels), 2))
    groups = np.arange(count) if groups is None else groups
    return Examples([None] * count, None, False, nothing, nothing, labels, groups, np.arange(2), 0)


def worn(count, first_seed=0, side=48):
    """Classes that overlap, so that any threshold makes errors."""
    blurs = np.random.default_rng(first_seed).normal(np.arange(count) % 2 * 0.2 + 1, 0.14)
    images = [texture(blur, first_seed + i, (side, side)) for i, blur in enumerate(blurs)]
    return images, np.array(["ok", "worn"] * (count // 2))


@pytest.mark.parametrize(
    ("classes", "normal", "hint"),
    [
        (["NG", "OK"], 1, False),
        (["0_good", "crack"], 0, False),
        (["defect", "No Defect"], 1, False),
        (["good", "ok", "x"], None, True),
        (["IO", "NIO"], None, True),
        (["0", "1"], None, True),
        (["cat", "dog"], None, False),
    ],
)
def test_usual_names_of_the_normal_class(classes, normal, hint, caplog):
    with caplog.at_level(logging.WARNING):
        assert find_normal(np.array(classes), "auto") == normal
    assert ("--normal" in caplog.text) == hint


@pytest.mark.parametrize("shots", [1, 5])
@pytest.mark.parametrize("kind", ["miss", "false-reject"])
def test_a_threshold_keeps_its_rate_on_new_parts(kind, shots):
    random, defective, rates = np.random.default_rng(0), np.arange(58) < 29, []
    for _ in range(2000):
        known, new = random.normal(size=(2, 58)) + defective
        scores = HeldOutScores(*(x.repeat(shots) for x in (known, defective, np.arange(58))))
        rejected = new >= logit(Target(kind, 0.1).threshold(scores))
        rates.append((~rejected[defective] if kind == "miss" else rejected[~defective]).mean())
    assert 0.08 < np.mean(rates) < 0.105


def test_an_object_with_many_images_counts_once_towards_a_threshold():
    odds = np.r_[np.linspace(-5, -1, 100), np.full(50, 3.0)]
    scores = HeldOutScores(odds, np.zeros(150, bool), np.minimum(np.arange(150), 100))
    rejected = odds >= logit(Target("false-reject", 0.1).threshold(scores))
    assert len(np.unique(scores.groups[rejected])) == 9


@pytest.mark.parametrize(
    "estimator",
    [
        ss.FractalClassifier(),
        ss.FractalClassifier("paper"),
        ss.AutoClassifier(),
        ss.PatchClassifier([8, 16], epochs=2),
        ss.PatchClassifier([16], "photo", epochs=1),
        ss.AutoClassifier([16], epochs=1),
        ss.CNNClassifier("test_resnet", False, 32, epochs=2),
    ],
    ids=["fractal", "zfrac-nn", "inspection", "one-pass", "photo", "blend", "cnn"],
)
def test_both_rates_hold_on_new_images_for_every_kind_of_model(estimator):
    (images, labels), (new, truth) = worn(240, side=24), worn(200, 5000, side=24)
    model = estimator.set_params(miss_rate=0.2).fit(images, labels, range(240)).model_
    odds = np.array([record.defect_odds for record in ss.predict(model, new)])
    # 20 or more objects set each threshold, and 100 check it: two deviations are 0.19.
    assert (odds[truth == "worn"] < model.decision.rejects_from).mean() < 0.39
    threshold = Target("false-reject", 0.2).threshold(model.held_out)
    assert (odds[truth == "ok"] >= logit(threshold)).mean() < 0.39
    frames = [new[0] * 0, new[0] * 0 + 255, cv2.GaussianBlur(new[0], (0, 0), 4)]
    assert ss.predict(model, frames).labels == ["unknown"] * 3
    assert model.predict(frames).tolist() == ["worn"] * 3


def test_more_good_images_never_leave_fewer_defects_to_set_a_rate_on():
    for good in (500, 4800, 23_800):
        labels = (np.arange(good + 200) < 200).astype(int)
        held = validation_split(labels_alone(labels), Target("miss", 0.05), 0)
        assert 33 <= held[:200].sum() <= 34


def test_defect_against_good_comes_first_and_then_the_kind():
    logits = {"head": np.log([[0.27, 0.44, 0.29], [0.1, 0.7, 0.2], [0.05, 0.9, 0.05]])}
    decision = Decision({"head": 1}, [0, 0, 0], normal=1)
    assert decision.decide(logits).choice.tolist() == [2, 1, 1]
    assert replace(decision, threshold=0.25).decide(logits).choice.tolist() == [2, 2, 1]
    assert replace(decision, normal=None).decide(logits).choice.tolist() == [1, 1, 1]


def test_the_threshold_is_stored_applied_and_refused(cli, tmp_path):
    images, labels = worn(200)
    write_classes(tmp_path / "data", images, labels)
    train = ("train", tmp_path / "data", "-o", tmp_path / "m", "--method", "fractal", "--json")
    plain, careful = cli(*train), cli(*train, "--miss-rate", "5%").json
    assert "taking 'ok' as the normal class" in plain.err
    assert careful["miss_rate"]["interval"][0] < 0.05 < plain.json["miss_rate"]["interval"][0]
    model = ss.load(tmp_path / "m")
    chances = model.predict_proba(images)[:, 1]
    rejected = chances >= careful["threshold"]
    assert np.array_equal(model.predict(images) == "worn", rejected)
    rows = cli("predict", tmp_path / "m", tmp_path / "data").rows
    assert [row["label"] for row in rows].count("worn") == rejected.sum()

    doubtful = np.flatnonzero(rejected & (chances < 0.5))[0]
    ss.export_onnx(model, tmp_path / "m.onnx")
    for each in (model, tmp_path / "m.onnx"):
        found = ss.explain(each, images[doubtful], budget=30)
        assert (found.predicted, found.label) == ("worn", "worn")
        assert found.whole_confidence == pytest.approx(chances[doubtful], abs=1e-3)

    def last_line(*options):
        result = cli(*train, *options)
        assert result.status == 2
        return result.err.splitlines()[-1]

    assert "can promise 0.01 or more" in last_line("--miss-rate", "0.001")
    assert "between 0 and 1" in last_line("--miss-rate", "5")
    assert "needs a normal class" in last_line("--miss-rate", "0.1", "--no-normal")
    assert "'ok', 'worn'" in last_line("--normal", "fine")


def test_frames_that_fail_are_named_and_ordinary_ones_are_not():
    def leaf(seed):
        grey = texture(np.random.default_rng(seed).uniform(0.8, 2.5), seed, (64, 64))
        return (grey[..., None] * [0.6, 1, 0.5]).astype("u1")

    model = ss.FractalClassifier().fit(list(map(leaf, range(120))), ["good", "bad"] * 60)
    assert ss.predict(model, list(map(leaf, range(500, 900)))).labels.count("unknown") <= 4
    image, covered = leaf(999), leaf(999)
    covered[:32] = 0
    for frame, phrase in [
        (image * 0, "too dark"),
        (image * 0 + 255, "blank"),
        (image[..., 1], "in colour"),
        (cv2.resize(image, (128, 128)), "resolution"),
        (cv2.resize(image, (32, 32), interpolation=cv2.INTER_AREA), "resolution"),
        (image // 5, "--white"),
        (covered, "unlike"),
        (np.dstack([marked(2, side=64)[0][0]] * 3) * np.uint8([1, 1, 0]), "unlike"),
    ]:
        (record,) = ss.predict(model, [frame])
        assert (record.label, record.defect_probability > 0.5) == ("unknown", True)
        assert phrase in record.reason
    assert ss.explain(model, image * 0, budget=10).predicted == "unknown"


def test_a_region_keeps_the_background_from_deciding(tmp_path):
    from test_export import assert_agree

    def framed(image, background):
        return np.pad(image, ((30, 10), (20, 4)), constant_values=background)

    images, labels = textures(40)
    leaky = [framed(x, 250 * (y == "fine")) for x, y in zip(images, labels, strict=True)]
    misleading = [framed(x, 250 * (y != "fine")) for x, y in zip(images, labels, strict=True)]
    mask = framed(np.full((48, 48), 255, "u1"), 0)
    mask[30:40, 20:30] = 0
    for region in ([20, 30, 48, 48], mask):
        ss.FractalClassifier(region=region).fit(leaky, labels).save(tmp_path / "m")
        model = ss.load(tmp_path / "m")
        assert np.array_equal(model.predict_proba(leaky), model.predict_proba(misleading))
        assert model.predict(misleading).tolist() == labels
    ss.export_onnx(model, tmp_path / "m.onnx")
    assert_agree(model, tmp_path / "m.onnx", misleading[:4])
    box = ss.explain(model, leaky[0], budget=40).mrp
    assert min(box.left - 20, box.top - 30) >= 0
    with pytest.raises(ss.InputError, match="does not lie within"):
        ss.FractalClassifier(region=[20, 30, 480, 48]).fit(leaky, labels)


def test_auto_with_a_network_says_what_it_chose():
    fitted = ss.AutoClassifier(epochs=2, pretrained=False).fit(*parts(48)[:2])
    assert all(name in fitted.choice_ for name in ("patch model", "blend", "fractal model"))
    assert fitted.score(*parts(10, 700)[:2]) == 1


def test_auto_with_the_papers_recipe_trains_patches():
    fitted = ss.AutoClassifier([8], "one-pass", recipe="paper", epochs=1).fit(*marked(8)[:2])
    assert fitted.patch_scores(marked(2)[0][0])[8].shape == (9, 9, 2)


@pytest.mark.parametrize(
    ("skills", "chosen"), [((2, 0), "patch model"), ((0, 2), "fractal model"), ((2, 2), "blend")]
)
def test_a_blend_is_chosen_by_the_validation_loss(skills, chosen):
    random, labels, fits = np.random.default_rng(0), np.arange(600) % 2, []
    for name, skill in zip(("patch", "fractal"), skills, strict=True):
        odds = skill * (labels - 0.5) + random.normal(size=600)
        scores = without_cells({name: np.column_stack([np.zeros(600), odds])}, 600)
        fits.append(Fit(name, (), np.ones(600, bool), scores))
    fit = blend.choose(*fits, labels_alone(labels))
    assert (fit.selection.chosen, fit.kind) == (chosen, chosen.split()[0])
