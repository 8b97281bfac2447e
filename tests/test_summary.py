"""The first screen: escapes and false rejects, the verdict, and which labels are in doubt."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from smallsight.data.dataset import Dataset
from smallsight.evaluation import summary
from smallsight.evaluation.comparison import Comparison, Entrant
from smallsight.evaluation.metrics import Metrics
from smallsight.evaluation.mistakes import error_kinds, label_doubts
from smallsight.report.comparison import model_rows
from smallsight.report.page import table_paths, without_folders

CLASSES = ["good", "dent", "rust"]


def metrics(labels, answers, groups=None, normal=0, unseen=(), probabilities=None):
    groups = np.arange(len(labels)) if groups is None else np.array(groups)
    probabilities = np.eye(3)[answers] if probabilities is None else np.array(probabilities)
    return Metrics(
        CLASSES, np.array(labels), probabilities, np.array(answers), groups, normal, unseen
    )


@given(st.lists(st.tuples(st.integers(0, 2), st.integers(0, 2), st.integers(0, 9)), min_size=1))
def test_parts_are_counted_as_a_loop_over_them_would(rows):
    scores = metrics(*map(list, zip(*rows, strict=True)))
    parts = [[row for row in rows if row[2] == part] for part in {row[2] for row in rows}]
    for count, is_defective in ((scores.escapes, True), (scores.false_rejects, False)):
        images = [bool(answer) for label, answer, _ in rows if bool(label) == is_defective]
        own = [part for part in parts if any(row[0] for row in part) == is_defective]
        rejected = [any(row[1] for row in part) for part in own]
        if not images:
            assert count is None
            continue
        assert (count.images, count.of_images) == (images.count(not is_defective), len(images))
        assert (count.parts, count.of_parts) == (rejected.count(not is_defective), len(own))
    assert summary.headline(scores).endswith(".")
    assert len(summary.error_facts(scores)) >= 1


def test_the_headline_counts_parts_and_the_facts_count_images_too():
    scores = metrics([1, 1, 2, 2, 0, 0, 0], [0, 1, 0, 0, 0, 1, 0], [0, 0, 1, 1, 2, 2, 3])
    assert summary.headline(scores) == (
        "1 of 2 defective parts escaped, and 1 of 2 good parts was falsely rejected."
    )
    missed = summary.error_facts(scores)[0]
    assert "75.0% of 4 images" in missed
    assert "50.0% of 2 parts" in missed
    assert scores.as_dict()["escapes"]["parts"] == 1
    assert error_kinds(scores) == ["escape", "", "escape", "escape", "", "false reject", ""]


def test_good_parts_alone_promise_nothing_about_escapes():
    scores = metrics([0] * 20, [0] * 18 + [1, 1])
    assert summary.headline(scores) == (
        "2 of 20 good parts were falsely rejected. There were no defects to score on, so escapes "
        "are not measured."
    )
    assert "misses are not measured" in scores.verdict
    assert scores.as_dict()["escapes"] is None


def test_too_few_parts_are_told_with_the_number_that_would_do():
    labels, answers = [0] * 8 + [1] * 4, [0] * 7 + [1] * 4 + [0]
    few = metrics(labels, answers)
    assert not few.beats_majority
    assert "too few parts (12)" in few.verdict
    assert f"about {few.more_groups_needed} more" in few.verdict
    assert 12 < few.more_groups_needed <= 24
    assert not metrics(labels * 2, answers * 2).beats_majority
    assert metrics(labels * 3, answers * 3).beats_majority
    assert metrics(labels * 3, answers * 3).more_groups_needed == 0


@given(st.lists(st.tuples(st.integers(0, 1), st.integers(0, 1)), min_size=2))
def test_a_model_that_is_not_shown_to_beat_guessing_is_never_said_to(rows):
    scores = metrics([0, 1] + [row[0] for row in rows], [0, 0] + [row[1] for row in rows])
    assert ("no better than" in scores.verdict) != scores.beats_majority


def test_each_unseen_kind_has_its_own_miss_rate():
    scores = metrics([0, 0, 1, 1, 2, 2, 2, 2], [0, 0, 1, 1, 0, 1, 1, 1], unseen=[2])
    (fact,) = summary.unseen_facts(scores)
    assert "'rust'" in fact
    assert "25.0% of 4 images" in fact
    entrant = Entrant("m", "", scores, None, 0.01, 1000)
    header, row = model_rows(Comparison(Dataset([], [], [], []), [entrant]))
    assert header[-3:] == ("Escapes", "False rejects", "Missed: rust")
    assert row[-3:] == ("16.7%", "0.0%", "25.0%")


def test_a_label_is_doubted_as_far_as_another_class_outweighs_it():
    chances = [[0.9, 0.1, 0], [0.2, 0.8, 0], [0.99, 0.01, 0], [0.1, 0.9, 0], [0, 1, 0]]
    scores = metrics([0, 0, 1, 2, 0], [0, 1, 0, 1, 1], unseen=[2], probabilities=chances)
    doubts = label_doubts(scores)
    assert doubts[:4] == pytest.approx(np.log([1 / 9, 4, 99, 1 / 9]))
    assert doubts.argmax() == 4
    assert np.isfinite(doubts).all()


def test_no_name_in_a_report_is_an_absolute_path(tmp_path, monkeypatch):
    files = [str(tmp_path / "line/new/a/1.png"), str(tmp_path / "line/new/b/2.png")]
    for folder, first in ((tmp_path, "line/new/a/1.png"), (tmp_path.anchor, "new/a/1.png")):
        monkeypatch.chdir(folder)
        assert table_paths(files)[0] == first
    assert without_folders(f"{files[0]}: Input/output error") == "1.png: Input/output error"
    assert summary.source_name(tmp_path / "line/labels.csv") == "line/labels.csv"
