import json
import pickle

import numpy as np
import pytest
import safetensors.numpy
from shapes import depths, texture, textures
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.kernel_ridge import KernelRidge
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from smallsight.models import kernel_ridge, zfrac_net
from smallsight.models.calibration import fit_calibration
from smallsight.models.file import read_model, write_model

import smallsight as ss
from smallsight.probability import softmax

TRAIN, TEST = textures(60), textures(20, first_seed=700)


@pytest.mark.parametrize("recipe", ["default", "paper"])
def test_learns_repeats_and_survives_saving(recipe, tmp_path):
    fitted = ss.FractalClassifier(recipe).fit(*TRAIN)
    assert fitted.score(*TEST) >= 0.9
    fitted.save(tmp_path / "m")
    for twin in (
        ss.load(tmp_path / "m"),
        clone(fitted).fit(*TRAIN),
        pickle.loads(pickle.dumps(fitted)),
    ):
        assert twin.classes_.tolist() == ["coarse", "fine"]
        assert np.array_equal(twin.predict_proba(TEST[0]), fitted.predict_proba(TEST[0]))


def test_the_papers_net_stops_three_epochs_after_its_best(monkeypatch):
    losses = iter([5, 4, 4.5, 3, 3.1, 3.2, 3, 0])
    monkeypatch.setattr(zfrac_net, "log_loss", lambda *_: next(losses))
    tensors = ss.FractalClassifier("paper").fit(*TRAIN).model_.tensors
    assert list(losses) == [0]
    assert [tensors[f"weights.{layer}"].shape[1] for layer in range(3)] == [100, 50, 2]


def test_mixed_sizes_colour_and_whole_number_labels():
    def tinted(seed):
        grey = texture(1, seed, (20 + seed, 90 - seed))
        return (grey[..., None] * [(1, 0.8, 0.8), (0.8, 0.9, 0.8)][seed % 2]).astype(np.uint8)

    images, labels = [tinted(seed) for seed in range(60)], [7, 3] * 30
    model = ss.FractalClassifier().fit(images[:40], labels[:40])
    assert model.predict(images[40:]).tolist() == labels[40:]


def test_bit_depth_does_not_change_the_answer(model_file):
    model, image = ss.load(model_file), texture(1.0, 5)
    chances = model.predict_proba([image, *depths(image).values(), np.dstack([image] * 3)])
    assert np.ptp(chances, axis=0).max() < 0.02


def test_scikit_learn_tools():
    search = GridSearchCV(ss.FractalClassifier(), {"grey": [False, True]}, cv=2).fit(*TRAIN)
    assert search.best_score_ > 0.9
    pipeline = make_pipeline(
        ss.FractalFeatures("zfrac", [8]), StandardScaler(), LogisticRegression()
    )
    assert cross_val_score(pipeline, np.stack(TRAIN[0]), TRAIN[1], cv=2).mean() > 0.9


def test_misuse_is_explained(model_file):
    with pytest.raises(NotFittedError):
        ss.FractalClassifier().predict(TEST[0])
    with pytest.raises(ss.InputError, match="recipe must be one of"):
        ss.FractalClassifier("best").fit(*TRAIN)
    with pytest.raises(ss.InputError, match="y must have shape"):
        ss.FractalClassifier().fit(TRAIN[0], TEST[1])
    for lone in (TEST[0][0], np.zeros((9, 9, 3)), "a.png"):
        with pytest.raises(ss.InputError, match=r"pass \[image\]"):
            ss.load(model_file).predict(lone)


def test_ridge_matches_the_exact_solution(monkeypatch):
    monkeypatch.setattr(kernel_ridge, "PENALTIES", (1.0,))
    features = np.random.default_rng(0).normal(size=(80, 6)).astype("f4")
    labels = (features[:, 0] * features[:, 1] > 0).astype(int)
    tensors, _ = kernel_ridge.fit_ridge(features, labels, np.arange(80), 2, 0)
    points = StandardScaler().fit_transform(features)
    exact = KernelRidge(kernel="rbf", gamma=0.3 / 6).fit(points, labels - labels.mean())
    found = kernel_ridge.ridge_logits(features, tensors)[:, 1]
    assert np.corrcoef(found, exact.predict(points))[0, 1] > 0.999


def test_calibration_recovers_known_odds():
    random = np.random.default_rng(0)
    scores = random.normal(size=(20000, 3))
    labels = (2.5 * scores + [1, 0, -1] + random.gumbel(size=scores.shape)).argmax(axis=1)
    slope, offsets = fit_calibration(scores, labels)
    assert [slope, *offsets] == pytest.approx([2.5, 1, 0, -1], abs=0.08)


def test_few_examples_give_modest_confidence():
    labels = np.array([0, 0, 1, 1])
    slope, offsets = fit_calibration(np.eye(2)[labels], labels)
    assert softmax(slope * np.eye(2) + offsets).max() == pytest.approx(0.75, abs=0.01)


def test_strided_tensors_are_saved_right(tmp_path):
    tensor = np.arange(12.0).reshape(3, 4).T
    write_model(tmp_path / "m", {}, {"t": tensor})
    assert np.array_equal(read_model(tmp_path / "m")[1]["t"], tensor)


def test_bad_model_files(model_file, tmp_path):
    header, tensors = read_model(model_file)

    def saved(header, tensors):
        return safetensors.numpy.save(tensors, {"smallsight": json.dumps(header)})

    for content, phrase in [
        (model_file.read_bytes()[:-9], "cut off"),
        (b"", "not a smallsight model"),
        (safetensors.numpy.save(tensors), "not a smallsight model"),
        (saved(header | {"format": 99}, tensors), "upgrade"),
        (saved(header | {"kind": "other"}, tensors), "upgrade"),
        (saved(header | {"classes": ["one"]}, tensors), "damaged"),
        (saved(header, tensors | {"weights": tensors["weights"][1:]}), "damaged"),
    ]:
        (tmp_path / "m").write_bytes(content)
        with pytest.raises(ss.InputError, match=phrase):
            ss.load(tmp_path / "m")


def test_dark_frames_of_a_16_bit_camera_stay_dark(tmp_path):
    # Judged alone, a dim frame would pass for a bright one from a 12-bit camera.
    gains = [256, 16] * 20
    images = [texture(1, seed).astype(np.uint16) * gain for seed, gain in enumerate(gains)]
    ss.FractalClassifier().fit(images[:30], gains[:30]).save(tmp_path / "m")
    assert ss.load(tmp_path / "m").predict(images[30:]).tolist() == gains[30:]
    assert ss.export_onnx(tmp_path / "m", tmp_path / "m.onnx", images[:4])[0] == 16
