"""Training each method on several numbers of images, and scoring all on the same ones."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from smallsight.data.dataset import Dataset
from smallsight.data.images import OnError
from smallsight.data.splits import hold_out
from smallsight.errors import InputError, require_choice, require_whole
from smallsight.evaluation.metrics import Metrics
from smallsight.evaluation.robustness import Robustness
from smallsight.learners.examples import FOLDS
from smallsight.learners.labels import number_classes
from smallsight.pixels import Array
from smallsight.workflows.evaluate import group_images
from smallsight.workflows.methods import Method
from smallsight.workflows.train import train_and_score


def robustness(
    methods: Mapping[str, Method],
    data: Dataset,
    test: Dataset | None = None,
    counts: Sequence[int] | None = None,
    withheld: str | None = None,
    normal: str | None = "auto",
    seed: int = 0,
    on_error: OnError | None = None,
) -> Robustness:
    """Each training set holds the smaller ones, and whole groups as far as its count allows."""
    classes, _, index = number_classes(np.array(data.labels), normal)
    good = None if index is None else str(classes[index])
    if withheld is not None:
        require_choice("the withheld class", withheld, [c for c in classes.tolist() if c != good])
        if good is None or len(classes) < 3:
            raise InputError("withholding needs a --normal class and two kinds of defect or more")
    data, groups, _ = group_images(data, on_error)
    test = test and group_images(test, on_error)[0]
    if test is None:
        data = replace(data, groups=list(map(str, groups)))  # so that no training searches again
        held = hold_out(np.unique(data.labels, return_inverse=True)[1], groups, FOLDS, seed)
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
    for name, given in methods.items():
        method = replace(given, options=replace(given.options, normal=good))
        for count in counts:
            result, _ = train_and_score(method, data.take(sorted(order[:count])), test, on_error)
            scores.setdefault(name, []).append(result.metrics)
    return Robustness(counts, scores, withheld, result.warnings)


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
