"""The splits and metrics that a score rests on."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics

from smallsight.data.splits import assign_folds, hold_out
from smallsight.evaluation.metrics import Metrics, is_better, wilson_interval

seeds = st.integers(0, 10**6)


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
