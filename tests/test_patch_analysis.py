"""The paper's definitions, against plain loops over random score pyramids."""

from itertools import combinations, product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from smallsight.patches.explanation import Criteria, Explanation, PyramidMetadata
from smallsight.patches.mrp import minimal_level
from smallsight.patches.pyramid import Level
from smallsight.patches.recognizability import expected_false_scores
from smallsight.patches.study import Study

seeds = st.integers(0, 10**6)
size_lists = st.sampled_from([(2, 4, 6, 8), (3, 8), (4,)])


def random_explanation(seed, sizes=(2, 4, 6, 8), aggregation="independent", label=1, **criteria):
    random = np.random.default_rng(seed)
    pyramid = [Level.regular(d, 2 * random.normal(size=(9 - d, 11 - d, 3))) for d in sizes]
    metadata = PyramidMetadata(list("abc"), aggregation, 1 + random.normal(size=(len(sizes), 3)))
    return Explanation(pyramid, metadata, Criteria(**criteria), label)


def cells(level):
    return list(np.ndindex(level.scores.shape[:2]))


def softmax(values):
    return np.exp(values) / np.exp(values).sum()


@given(seeds, st.sampled_from(["independent", "winner"]))
def test_confidence_is_the_softmax_after_aggregation(seed, aggregation):
    found = random_explanation(seed, aggregation=aggregation)
    for level in found.pyramid:
        patches = [level.scores[cell] for cell in cells(level)]
        pooled = max(patches, key=max) if aggregation == "winner" else np.max(patches, axis=0)
        assert found.confidence_by_size[level.size] == pytest.approx(softmax(pooled)[1])
    curve = found.confidence_by_size
    amount, size = max((curve[d] - curve[d - 2], d) for d in (4, 6, 8))
    assert found.maximal_drop == (size, pytest.approx(amount))


@given(seeds, size_lists, st.floats(0.1, 0.9))
def test_cmircs_match_their_definition(seed, sizes, q):
    found, confidence, recognized = random_explanation(seed, sizes, q=q), {}, set()
    for level, false in zip(found.pyramid, found.metadata.false_scores, strict=True):
        for cell in cells(level):
            chances = softmax(np.array([false[0], level.scores[cell][1], false[2]]))
            confidence[level.size, *cell] = chances[1]
            if chances[1] > q and chances.argmax() == 1:
                recognized.add((level.size, *cell))
        mask = found.recognizable(level.size)
        assert {(level.size, *cell) for cell in np.argwhere(mask).tolist()} <= recognized

    def parts(size, top, left):
        smaller = max((d for d in sizes if d < size), default=None)
        shifts = product(range(size - smaller + 1), repeat=2) if smaller else ()
        return [(smaller, top + down, left + across) for down, across in shifts]

    expected = {patch for patch in recognized if not recognized & set(parts(*patch))}
    assert sorted((box.width, box.top, box.left) for box in found.cmircs) == sorted(expected)
    for box in found.cmircs:
        inside = parts(box.width, box.top, box.left)
        assert [(sub.width, sub.top, sub.left) for sub in box.sub_patches] == inside
        assert box.confidence == pytest.approx(confidence[box.width, box.top, box.left])
        drop = box.confidence - max(map(confidence.get, inside)) if inside else None
        assert box.drop == pytest.approx(drop)


@given(seeds)
def test_leaving_out_shifts_keeps_a_spread_out_cover(seed):
    found = random_explanation(seed)

    def adjacent(a, b):
        return a.width == b.width and max(abs(a.top - b.top), abs(a.left - b.left)) <= 1

    assert not any(adjacent(a, b) for a, b in combinations(found.distinct_cmircs, 2))
    for box in found.cmircs:
        assert any(
            adjacent(box, k) and k.confidence >= box.confidence for k in found.distinct_cmircs
        )


@given(seeds)
def test_local_and_global_recognizability(seed):
    found = random_explanation(seed)
    for level, right in zip(found.pyramid, found.right, strict=True):
        rival = level.scores[..., [0, 2]]
        local, overall = (found.recognizable(level.size, kind) for kind in ("local", "global"))
        for cell in cells(level):
            assert local[cell] == (level.scores[cell][1] > rival[cell].max())
            assert overall[cell] == (level.scores[cell][1] > rival.max())
        assert overall.any() == right


@pytest.mark.parametrize(
    ("right", "stable", "literal"),
    [("1011", 2, 0), ("0111", 1, 1), ("1111", 0, 0), ("0110", None, 1), ("0000", None, None)],
)
def test_the_two_rules_for_the_mrp(right, stable, literal):
    mask = np.array([digit == "1" for digit in right])
    assert (minimal_level(mask, "stable"), minimal_level(mask, "literal")) == (stable, literal)


@given(seeds)
def test_the_predicted_class_always_has_an_mrp_on_its_best_patch(seed):
    found = random_explanation(seed, label=None)
    assert (found.label, found.note) == (found.predicted, None)
    for box in filter(None, (found.mrp, found.unrecognizable)):
        scores = found.pyramid[found.sizes.index(box.width)].scores
        assert scores[box.top, box.left, found.index] == scores[..., found.index].max()
        assert (scores.max() == scores[..., found.index].max()) == (box == found.mrp)


def test_false_scores_come_from_images_of_other_classes():
    best = np.array([[[9.0, 1]], [[7, 3]], [[4, 8]]])
    assert expected_false_scores(best, np.array([0, 0, 1])).tolist() == [[4, 2]]


def test_a_study_sums_up_its_explanations():
    each = [random_explanation(seed, label=seed % 3) for seed in range(30)]
    result = Study.of(each).as_dict()
    drops = [box.drop for found in each for box in found.cmircs if box.drop is not None]
    assert result["accuracy_by_size"]["4"] == np.mean([found.right[1] for found in each])
    assert result["maximal_drop"]["mean"] == pytest.approx(
        np.mean([f.maximal_drop.amount for f in each])
    )
    assert result["cmircs"]["per_image"] == np.mean([len(found.cmircs) for found in each])
    assert result["cmircs"]["mean_drop"] == pytest.approx(np.mean(drops))
    at_drop = sum(found.mrp_size == found.maximal_drop.size for found in each)
    assert result["mrp"]["stable"]["images_at_maximal_drop"] == at_drop


@given(seeds, st.floats(0.2, 0.9))
def test_an_mrp_among_the_smallest_cmircs_is_counted(seed, q):
    each = [random_explanation(seed + n, q=q, rule="literal") for n in range(6)]
    expected = 0
    for found in each:
        least = min((cmirc.size for cmirc in found.cmircs), default=None)
        places = [(x.left, x.top, x.size) for x in found.cmircs if x.size == least]
        expected += bool(found.mrp) and (found.mrp.left, found.mrp.top, found.mrp_size) in places
    assert Study.of(each).as_dict()["mrp"]["literal"]["images_at_smallest_cmirc"] == expected
