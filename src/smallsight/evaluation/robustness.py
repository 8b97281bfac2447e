"""Accuracy against the number of training images, and on an unseen kind of defect (table 4)."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from smallsight.data.dataset import Dataset
from smallsight.data.fingerprint import fingerprint
from smallsight.data.groups import find_groups
from smallsight.data.images import OnError, map_images
from smallsight.data.splits import hold_out
from smallsight.errors import InputError, require_choice, require_whole
from smallsight.evaluation.metrics import Metrics
from smallsight.evaluation.training import FOLDS, train
from smallsight.models.base import Learner
from smallsight.models.learners import number_classes
from smallsight.models.policy import find_normal
from smallsight.pixels import Array


@dataclass(frozen=True)
class Robustness:
    counts: list[int]
    scores: dict[str, list[Metrics]]
    """For each method, at each count of training images."""
    withheld: str | None
    warnings: list[str]

    @property
    def account(self) -> str:
        first = next(iter(self.scores.values()))[0]
        if self.withheld is None:
            return (
                f"Accuracy on the same {len(first.labels):,} images, against the number of "
                f"training images. The commonest class gets {first.majority_accuracy:.1%}."
            )
        good = int((first.labels == first.normal).sum())
        return (
            f"Trained to tell defects from good parts without seeing '{self.withheld}', and scored "
            f"on {len(first.labels) - good:,} of those and {good:,} good parts. The figures are "
            "balanced accuracy, so guessing gets 50%."
        )

    def figure(self, scores: Metrics) -> float:
        return scores.accuracy if self.withheld is None else scores.balanced_accuracy or 0

    def as_dict(self) -> dict[str, Any]:
        keys = (
            "images",
            "accuracy",
            "accuracy_interval",
            "balanced_accuracy",
            "auroc",
            "miss_rate",
        )
        results = {
            name: [{key: value for key, value in s.as_dict().items() if key in keys} for s in row]
            for name, row in self.scores.items()
        }
        return {"method": self.account, **vars(self), "scores": results}


def robustness(
    learners: Mapping[str, Learner],
    data: Dataset,
    test: Dataset | None = None,
    counts: Sequence[int] | None = None,
    withheld: str | None = None,
    normal: str | None = "auto",
    seed: int = 0,
    on_error: OnError | None = None,
) -> Robustness:
    """Each training set holds the smaller ones, and whole groups as far as its count allows."""
    classes, _ = number_classes(np.array(data.labels))
    index = find_normal(classes, normal)
    good = None if index is None else str(classes[index])
    if withheld is not None:
        require_choice("the withheld class", withheld, [c for c in classes.tolist() if c != good])
        if good is None or len(classes) < 3:
            raise InputError("withholding needs a --normal class and two kinds of defect or more")
    data, groups = _usable(data, on_error)
    test = test and _usable(test, on_error)[0]
    if test is None:
        held = hold_out(number_classes(np.array(data.labels))[1], groups, FOLDS, seed)
        data, test, groups = _part(data, ~held), _part(data, held), groups[~held]
        if not test:
            raise InputError("no group can be kept out of training to score on; add more")
    if withheld is not None and good is not None:
        unseen = np.array(data.labels) == withheld
        apart = np.isin(groups, groups[unseen])  # other shots of those objects too
        test = _part(test, np.isin(test.labels, [good, withheld])) + _part(data, unseen)
        data, test, groups = _binary(_part(data, ~apart), good), _binary(test, good), groups[~apart]
    order = _by_groups(np.unique(data.labels, return_inverse=True)[1], groups, seed)
    counts = sorted(set(counts or [max(len(data) // part, 1) for part in (4, 2, 1)]))
    for count in counts:
        require_whole("a count", count, 2 * len(set(data.labels)))
    if counts[-1] > len(data):
        raise InputError(f"there are {len(data):,} images to train on, fewer than {counts[-1]:,}")
    scores: dict[str, list[Metrics]] = {}
    for name, learner in learners.items():
        for count in counts:
            result = train(learner, data.take(sorted(order[:count])), test, on_error, good)
            scores.setdefault(name, []).append(result.scores)
    return Robustness(counts, scores, withheld, result.warnings)


def _usable(data: Dataset, on_error: OnError | None) -> tuple[Dataset, Array]:
    prints = dict(map_images(fingerprint, data.paths, "Reading images", on_error))
    if not prints:
        raise InputError("there is no usable image")
    data = data.take(list(prints))
    labels = np.unique(data.labels, return_inverse=True)[1]
    return data, find_groups(list(prints.values()), labels, data.groups)


def _part(data: Dataset, held: Array) -> Dataset:
    return data.take(np.flatnonzero(held).tolist())


def _binary(data: Dataset, good: str) -> Dataset:
    return replace(data, labels=[good if each == good else f"not {good}" for each in data.labels])


def _by_groups(labels: Array, groups: Array, seed: int) -> list[int]:
    """An order whose every start has all classes, in about their shares, and few split groups."""
    rank = np.random.default_rng(seed).permutation(groups.max() + 1)[groups]
    place = np.empty(len(labels))
    for label in np.unique(labels):
        members = np.flatnonzero(labels == label)
        turns = np.arange(len(members))
        place[members[np.argsort(rank[members], kind="stable")]] = turns * (turns > 1) / len(turns)
    return np.argsort(place, kind="stable").tolist()
