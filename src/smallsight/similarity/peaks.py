"""Comparing many layers with many features, and how far the best of them can be believed."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any, NamedTuple

import numpy as np

from smallsight.parallel import batches
from smallsight.pixels import Array
from smallsight.progress import track
from smallsight.similarity.cka import SIGMA
from smallsight.similarity.gram import Gram
from smallsight.similarity.measures import Measure, grams_of, measure_named, signature

SHUFFLES = 19  # so that chance beats them all one time in 20
PARTS, T_95 = 10, 2.262  # of the jackknife, and Student's t for 9 degrees of freedom
HELD_VALUES = 1 << 27  # of signatures, at a time


@dataclass(frozen=True)
class Score:
    value: float
    baseline: float
    """The highest that any shuffling of the samples gave, in any layer."""
    interval: tuple[float, float]
    """95%, by the jackknife."""

    @property
    def is_above_chance(self) -> bool:
        return self.value > self.baseline + 1e-4


class Curves(NamedTuple):
    """``values`` has shape (layers, features), and ``peaks`` has each feature's best."""

    values: Array
    peaks: list[Score]


def similarity_score(x: Any, y: Any, metric: str = "cka", *, sigma: float = SIGMA) -> Score:
    """Any measure of two arrays of (samples, features), with a shuffled baseline and an interval.

    ``metric`` is ``"cka"``, ``"rbf-cka"``, ``"cca"``, ``"svcca"``, ``"pearson"``, ``"spearman"``,
    ``"kendall"``, or the paper's ``"plain-cka"``, ``"plain-rbf-cka"`` or ``"plain-cca"``.
    """
    measure, (one, other) = measure_named(metric, sigma), grams_of(x, y)
    return find_peaks(measure, [one], [other]).peaks[0]


def find_peaks(measure: Measure, layers: Sequence[Gram], features: Sequence[Gram]) -> Curves:
    random, count = np.random.default_rng(0), len(features[0])
    orders = [np.arange(count), *(random.permutation(count) for _ in range(SHUFFLES))]
    found = all_scores(measure, layers, features, orders)
    values, chance = found[..., 0], found[..., 1:].max(axis=(0, 2))
    peaks = [
        score_of(measure, layers[int(own.argmax())], feature, own.max(), baseline)
        for feature, own, baseline in zip(features, values.T, chance, strict=True)
    ]
    return Curves(values, peaks)


def all_scores(
    measure: Measure, some: Sequence[Gram], others: Sequence[Gram], orders: Sequence[Array]
) -> Array:
    """Shape (some, others, orders), with the samples of the others in each order."""
    found, first = np.empty((len(some), len(others), len(orders))), 0
    stacks = (np.stack(list(measure.signatures(each, orders))) for each in others)
    for held in batches(stacks, len(others), HELD_VALUES, np.size):
        rest = iter(track(some, f"Measuring {measure.title}", len(some)))
        for start in range(0, len(some), 32):
            own = [signature(measure, each) for each in islice(rest, 32)]
            for index, stack in enumerate(held, first):
                found[start : start + 32, index] = measure.scores(own, stack)
        next(rest, None)  # ends the display of progress
        first += len(held)
    return found


def score_of(measure: Measure, one: Gram, other: Gram, value: float, baseline: float) -> Score:
    """The interval comes from leaving out each tenth of the samples in turn.

    The bootstrap would repeat samples, and a repeated sample is alike in every representation.
    """
    part_of = np.random.default_rng(1).permutation(len(one)) % PARTS
    kept = [np.flatnonzero(part_of != part) for part in range(PARTS)]
    both = zip(measure.signatures(one, kept), measure.signatures(other, kept), strict=True)
    without = [measure.scores([a], b[None]).item() for a, b in both]
    margin, value = T_95 * float(np.std(without)) * (PARTS - 1) ** 0.5, float(value)
    return Score(value, float(baseline), (max(value - margin, -1), min(value + margin, 1)))
