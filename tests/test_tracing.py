"""NumPy code gives the same on arrays as it does when it is traced to ONNX."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from smallsight.distances import coreset, nearest
from smallsight.graph.builder import Graph
from smallsight.graph.runtime import open_session
from smallsight.model.decision import Decision, Limit
from smallsight.patches.evidence import evidence_box
from smallsight.patches.geometry import Lattice
from smallsight.patches.mrp import minimal_level
from smallsight.patches.pyramid import Level
from smallsight.probability import softmax

seeds = st.integers(0, 10**6)


def traced(function, array):
    graph = Graph()
    results = function(graph.input("x", [f"axis{n}" for n in range(array.ndim)]))
    for number, result in enumerate(results):
        graph.output(f"y{number}", result)
    return open_session(graph.serialize()).run(None, {"x": array})


@pytest.mark.parametrize(
    "function",
    [
        lambda x: x[1, :, 2:],
        lambda x: x[..., None, 1],
        lambda x: x[:, None, -2:, 0],
        lambda x: x[..., 1, None],
        lambda x: x[[2, 0], 1:],
        lambda x: x[: x.shape[1] - 2].reshape(x.shape[2], -1),
        lambda x: np.sort(x, axis=1)[:, -9:].mean(axis=1),
        lambda x: np.where((x > 0) & ~(x > 1), 1 - x, abs(x) / 2),
        lambda x: np.arange(x.shape[1], like=x) * 3 // 2 % 4,
        lambda x: np.stack([x.max(axis=0), np.clip(x, 0, 1).sum(axis=0)], axis=-1),
    ],
)
def test_operations(function):
    array = np.random.default_rng(0).normal(size=(3, 4, 5)).astype("f4")
    (found,), expected = traced(lambda x: [function(x)], array), function(array)
    assert (found.shape, found.dtype) == (expected.shape, expected.dtype)
    assert found == pytest.approx(expected, abs=1e-6)


def test_traced_code_cannot_branch_on_content():
    with pytest.raises(TypeError, match=r"np\.where"):
        traced(lambda x: [x if x.max() > 0 else -x], np.ones(2, "f4"))


def slow_verdict(decision, logits, anomaly, check):
    chances = softmax(logits * 2.0 + decision.offsets)
    known = np.log((1 - chances[1]) / chances[1])
    defect = 1 / (1 + np.exp(-(0.7 * known + 1.5 * anomaly - 0.2)))
    reason = "odd" if check > 1 else ""
    is_rejected = defect >= decision.threshold or reason
    return (0 if chances[0] > chances[2] else 2) if is_rejected else 1, reason, defect


@given(seeds, st.floats(0.05, 0.95))
def test_the_decision_matches_its_rule_in_numpy_and_in_onnx(seed, threshold):
    limits = [Limit("check", 0, 1, "odd")]
    decision = Decision(
        {"a": 2}, [0.1, 0.5, 0], 1, "memory", (0.7, 1.5, -0.2), threshold, limits=limits
    )
    table = np.random.default_rng(seed).normal(size=(40, 5)).astype("f4")

    def decide(x):
        return decision.decide({"a": x[:, :3], "memory": x[:, 3:4], "check": x[:, 4:]})

    verdicts = decide(table)
    for row, chances, index, reason in zip(table, *verdicts[1:3], verdicts.reason, strict=True):
        *expected, defect = slow_verdict(decision, row[:3], *row[3:])
        assert [index, decision.reasons[reason]] == expected
        if reason:
            assert 1 - chances[1] >= max(defect, threshold, 0.5) - 1e-5
        else:
            assert 1 - chances[1] == pytest.approx(defect, abs=1e-5)
    for found, expected in zip(traced(decide, table), verdicts, strict=True):
        assert found == pytest.approx(expected, abs=1e-4)


def slow_box(pyramid, label):
    right = np.array([level.scores.max(axis=(0, 1)).argmax() == label for level in pyramid])
    minimal = minimal_level(right, "stable")
    for level in pyramid[-1 if minimal is None else minimal :][::-1]:
        box = level.best_box(label, 1)
        if box.width * box.height <= 12 * 14 / 10:
            break
    return [box.left, box.top, box.left + box.width, box.top + box.height]


@given(seeds, st.integers(0, 1))
def test_the_box_rule_matches_its_definition(seed, label):
    random = np.random.default_rng(seed)
    pyramid = [Level.regular(d, random.normal(size=(13 - d, 15 - d, 2))) for d in (2, 4, 6, 8)]
    levels = [(x.scores.reshape(-1, 2), Lattice(x.size, x.rows, x.columns)) for x in pyramid]
    assert evidence_box(levels, label, 12 * 14).tolist() == slow_box(pyramid, label)


@given(seeds, st.integers(1, 600))
def test_nearest_matches_trying_every_pair(seed, count):
    random = np.random.default_rng(seed)
    points, references = random.normal(size=(count, 5)), random.normal(size=(30, 5))
    distances = ((points[:, None] - references) ** 2).sum(axis=2)
    indices, found = nearest(points, references)
    assert indices.tolist() == distances.argmin(axis=1).tolist()
    assert found == pytest.approx(distances.min(axis=1))


def test_a_coreset_keeps_what_is_rare():
    random = np.random.default_rng(0)
    points = random.normal(size=(5000, 4))
    points[:20] += 30
    chosen = coreset(points, 200, 0.5, random)
    assert len(set(chosen)) == 200
    assert nearest(points[:20], points[chosen])[1].max() < 30
