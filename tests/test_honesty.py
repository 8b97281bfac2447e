"""Groups, splits and metrics: all that a score rests on."""

import cv2
import numpy as np
import pytest
from conftest import write_classes
from hypothesis import given
from hypothesis import strategies as st
from shapes import texture, textures
from sklearn import metrics

from smallsight.data.fingerprint import fingerprint
from smallsight.data.groups import find_groups
from smallsight.data.repeats import join, nearest
from smallsight.data.splits import assign_folds, hold_out
from smallsight.evaluation.metrics import Metrics, is_better, wilson_interval

seeds = st.integers(0, 10**6)

TRAIN = ("train", "--method", "fractal")


def shots(seed, count=4):
    """One object, under changing light and with sensor noise."""
    random, scene = np.random.default_rng(seed), texture(2, seed, (96, 96))
    noisy = (
        scene * random.uniform(0.4, 1) + random.normal(0, 1, scene.shape) for _ in range(count)
    )
    return [shot.clip(0, 255).astype(np.uint8) for shot in noisy]


def groups_of(images, named=None):
    prints = [fingerprint(np.ascontiguousarray(image)) for image in images]
    return find_groups(prints, np.zeros(len(images), int), named or [""] * len(images)).tolist()


@pytest.mark.parametrize("objects", [4, 30])
def test_repeated_shots_are_found(objects):
    images = [shot for seed in range(objects) for shot in shots(seed)]
    assert groups_of(images) == np.repeat(range(objects), 4).tolist()


def test_altered_copies_are_found():
    first, *others = [texture(2, seed, (96, 96)) for seed in range(30)]
    compressed = cv2.imdecode(cv2.imencode(".jpg", first, [cv2.IMWRITE_JPEG_QUALITY, 60])[1], 1)
    copies = [first[::-1], np.rot90(first), cv2.resize(first, (150, 130)), compressed]
    assert groups_of([first, *copies, *others]) == [0] * 5 + list(range(1, 30))


def test_parts_of_one_design_stay_apart():
    design = texture(2, 999, (96, 96)).astype(float)
    parts = [0.8 * design + 0.2 * texture(2, seed, (96, 96)) for seed in range(60)]
    assert groups_of([*parts, parts[0] * 0.9]) == [*range(60), 0]


def test_named_groups_are_trusted_but_identical_images_join():
    a, b, c = shots(0, 3)
    assert groups_of([a, b, c, a], ["x", "y", "y", "z"]) == [0, 1, 1, 0]


@given(seeds, st.integers(2, 300))
def test_nearest_matches_trying_every_pose(seed, count):
    patterns = np.random.default_rng(seed).normal(size=(count, 32, 32)).astype("f4") / 32
    poses = [np.rot90(p, k, (1, 2)) for p in (patterns, patterns[:, ::-1]) for k in range(4)]
    expected = np.max([np.tensordot(patterns, pose, ([1, 2], [1, 2])) for pose in poses], axis=0)
    np.fill_diagonal(expected, -2)
    neighbours, similarity = nearest(patterns, np.arange(count), count)
    assert similarity == pytest.approx(-np.sort(-expected)[:, : min(21, count - 1)], abs=1e-5)
    assert similarity == pytest.approx(np.take_along_axis(expected, neighbours, 1), abs=1e-5)


@given(st.lists(st.tuples(st.integers(0, 9), st.integers(0, 9)), max_size=12))
def test_join_matches_reachability(pairs):
    linked = np.eye(10)
    for a, b in pairs:
        linked[a, b] = linked[b, a] = 1
    groups = join(10, np.array(pairs, int).reshape(-1, 2))
    assert np.array_equal(groups[:, None] == groups, np.linalg.matrix_power(linked, 10) > 0)


@given(seeds, st.integers(6, 80))
def test_splits_keep_groups_whole_and_classes_trainable(seed, count):
    random = np.random.default_rng(seed)
    groups = random.integers(count // 2, size=count)
    labels = groups % 3
    folds, held = assign_folds(labels, groups, 5, seed), hold_out(labels, groups, 5, seed)
    for group in set(groups):
        assert len(set(folds[groups == group])) == len(set(held[groups == group])) == 1
    assert set(labels[~held]) == set(labels)
    for label in set(labels):
        assert len(set(folds[labels == label])) == min(5, len(set(groups[labels == label])))


@given(seeds, st.integers(2, 5))
def test_metrics_match_scikit_learn(seed, classes):
    random = np.random.default_rng(seed)
    labels = np.r_[np.arange(classes), random.integers(classes, size=40)]
    chances = random.integers(1, 6, (len(labels), classes)) / 1.0  # with ties
    chances /= chances.sum(axis=1, keepdims=True)
    scores, said = (
        Metrics(list("abcde"[:classes]), labels, chances, chances.argmax(axis=1), labels),
        chances.argmax(axis=1),
    )
    assert scores.balanced_accuracy == pytest.approx(metrics.balanced_accuracy_score(labels, said))
    assert scores.f1 == pytest.approx(metrics.f1_score(labels, said, average="macro"))
    assert scores.auroc == pytest.approx(metrics.roc_auc_score(np.eye(classes)[labels], chances))
    assert np.array_equal(scores.confusion, metrics.confusion_matrix(labels, said))


def test_repeats_do_not_narrow_the_interval():
    hits, alone = np.arange(100) < 80, np.arange(100)
    assert wilson_interval(hits, alone) == pytest.approx((0.7112, 0.8666), abs=1e-4)
    assert wilson_interval(hits.repeat(5), alone.repeat(5)) == pytest.approx((0.7112, 0.8666), 1e-3)
    assert wilson_interval(np.ones(50, bool), alone[:50] // 5)[0] == pytest.approx(0.7225, 1e-3)


def test_a_small_lead_is_not_called_better():
    hits = np.arange(100) < 62
    assert not is_better(hits, np.arange(100) < 60, np.arange(100))
    assert is_better(hits, np.arange(100) < 50, np.arange(100))
    assert not is_better(hits, np.arange(100) < 50, np.arange(100) // 10)


def test_repeated_shots_with_random_labels_score_at_chance(cli, tmp_path):
    images = [shot for seed in range(40) for shot in shots(seed)]
    write_classes(tmp_path / "data", images, np.repeat(["a", "b"], 80))
    result = cli(*TRAIN, tmp_path / "data", "-o", tmp_path / "m", "--json").json
    assert result["groups"] == 40
    assert result["accuracy"] < 0.7
    assert "no better than" in result["verdict"]


def test_overlap_with_the_test_data_is_reported(cli, folder, tmp_path):
    fresh, labels = textures(10, first_seed=500)
    write_classes(tmp_path / "clean", fresh, labels)
    seen = textures(4)[0]
    write_classes(tmp_path / "leaky", [*seen[:2], seen[2] // 2, seen[3] // 2, *fresh[4:]], labels)
    clean = cli(*TRAIN, folder, "--test", tmp_path / "clean", "-o", tmp_path / "m", "--json")
    leaky = cli(*TRAIN, folder, "--test", tmp_path / "leaky", "-o", tmp_path / "m", "--json")
    assert (clean.json["images"], clean.json["warnings"]) == (10, [])
    assert leaky.json["overlapping_images"] == 4
    assert "overlaps the training data" in leaky.err
