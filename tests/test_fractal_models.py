import pickle

import numpy as np
import pytest
from shapes import texture, textures
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.kernel_ridge import KernelRidge
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import smallsight as ss
from smallsight.backbones.base import FeatureGrid
from smallsight.heads import kernel_ridge
from smallsight.learners import zfrac_net
from smallsight.model.calibration import fit_calibration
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
    head = ss.FractalClassifier("paper").fit(*TRAIN).model_.branches[0].heads["zfrac-nn"]
    assert list(losses) == [0]
    assert [layer.shape[1] for layer in head.weights.values()] == [100, 50, 2]


def test_mixed_sizes_colour_and_whole_number_labels():
    def tinted(seed):
        grey = texture(1, seed, (20 + seed, 90 - seed))
        return (grey[..., None] * [(1, 0.8, 0.8), (0.8, 0.9, 0.8)][seed % 2]).astype(np.uint8)

    images, labels = [tinted(seed) for seed in range(60)], [7, 3] * 30
    model = ss.FractalClassifier().fit(images[:40], labels[:40])
    assert model.predict(images[40:]).tolist() == labels[40:]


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
    head, _ = kernel_ridge.fit_kernel_ridge(features, labels, 2, np.arange(80) % 5, 0)
    points = StandardScaler().fit_transform(features)
    exact = KernelRidge(kernel="rbf", gamma=0.3 / 6).fit(points, labels - labels.mean())
    found = head.score([FeatureGrid(features[:, None])]).images[:, 1]
    assert np.corrcoef(found, exact.predict(points))[0, 1] > 0.999


def test_out_of_fold_scores_do_not_depend_on_their_folds_labels():
    features, folds = np.random.default_rng(0).normal(size=(80, 6)).astype("f4"), np.arange(80) % 5
    labels = (features[:, 0] > 0).astype(int)
    shuffled = labels.copy()
    shuffled[folds == 0] = labels[folds == 0][::-1]
    one, other = (
        kernel_ridge.fit_kernel_ridge(features, y, 2, folds, 0)[1] for y in (labels, shuffled)
    )
    assert one[folds == 0] == pytest.approx(other[folds == 0], abs=1e-6)
    assert one[folds == 1] != pytest.approx(other[folds == 1], abs=1e-2)


def test_calibration_recovers_known_odds():
    random = np.random.default_rng(0)
    scores = random.normal(size=(20000, 3))
    labels = (2.5 * scores + [1, 0, -1] + random.gumbel(size=scores.shape)).argmax(axis=1)
    (slope,), offsets = fit_calibration([scores], labels, np.arange(len(labels)))
    assert [slope, *offsets] == pytest.approx([2.5, 1, 0, -1], abs=0.08)


def test_few_examples_give_modest_confidence():
    labels = np.array([0, 0, 1, 1])
    slope, offsets = fit_calibration([np.eye(2)[labels]], labels, np.arange(4))
    assert softmax(slope * np.eye(2) + offsets).max() == pytest.approx(0.75, abs=0.01)
