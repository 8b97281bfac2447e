"""How good a set of predictions is, and how sure one can be of that."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from smallsight.pixels import Array

Z_95 = 1.959964  # two-sided
Z_95_ONE_SIDED = 1.644854


def wilson_interval(hits: Array, groups: Array) -> tuple[float, float]:
    """A 95% interval for a rate. Images of one group count for less the more they agree."""
    rate, sizes = float(hits.mean()), np.bincount(groups)
    variance = float((np.bincount(groups, hits - rate) ** 2).sum()) / len(hits) ** 2
    fewest = len(hits) ** 2 / float((sizes**2).sum())  # if each group were a single trial
    trials = rate * (1 - rate) / variance if variance > 1e-18 else fewest
    trials = min(max(trials, fewest), len(hits))
    centre = rate + Z_95**2 / (2 * trials)
    margin = Z_95 * (rate * (1 - rate) / trials + Z_95**2 / (4 * trials**2)) ** 0.5
    scale = 1 + Z_95**2 / trials
    return max(0.0, min(rate, (centre - margin) / scale)), min(
        1.0, max(rate, (centre + margin) / scale)
    )


def is_better(hits: Array, other_hits: Array, groups: Array) -> bool:
    """McNemar's test, one-sided at 5%, with groups as the unit."""
    gains = np.bincount(groups, hits.astype(float) - other_hits)
    return bool(gains.sum() > Z_95_ONE_SIDED * np.sqrt((gains**2).sum()))


def difference_p(hits: Array, other_hits: Array, groups: Array) -> float:
    """The two-sided p of McNemar's test, with groups as the unit. It is exact for single images."""
    gains = np.bincount(groups, hits.astype(float) - other_hits)
    if not gains.any():
        return 1.0
    if abs(gains).max() > 1:
        return math.erfc(abs(gains.sum()) / math.sqrt(2 * (gains**2).sum()))
    wins, losses = int((gains > 0).sum()), int((gains < 0).sum())
    tail = sum(math.comb(wins + losses, count) for count in range(min(wins, losses) + 1))
    return min(1.0, 2 * tail / 2 ** (wins + losses))


def roc_curve(positive: Array, scores: Array) -> tuple[Array, Array]:
    """False and true positive rates, from the strictest threshold to the loosest."""
    order = np.argsort(-scores, kind="stable")
    ends = np.r_[np.flatnonzero(np.diff(scores[order])), len(order) - 1]
    true, false = np.cumsum(positive[order])[ends], np.cumsum(~positive[order])[ends]
    return np.r_[0, false / false[-1]], np.r_[0, true / true[-1]]


@dataclass(frozen=True)
class Rate:
    rate: float
    interval: tuple[float, float]
    images: int

    def __str__(self) -> str:
        low, high = self.interval
        return f"{self.rate:.1%} of {self.images:,} (95% interval {low:.1%} to {high:.1%})"


@dataclass(frozen=True)
class ClassScore:
    name: str
    images: int
    precision: float | None
    """None if the class was never predicted."""
    recall: float | None
    """None if no image is of the class."""
    f1: float | None
    auroc: float | None


@dataclass(frozen=True)
class Metrics:
    """Predictions beside the truth. ``labels`` index ``classes``; ``groups`` number objects."""

    classes: list[str]
    labels: Array
    probabilities: Array
    predictions: Array
    groups: Array
    normal: int | None = None

    @cached_property
    def hits(self) -> Array:
        return self.predictions == self.labels

    @cached_property
    def confusion(self) -> Array:
        """Counts, with a row for each true class and a column for each predicted one."""
        counts = np.zeros((len(self.classes),) * 2, int)
        np.add.at(counts, (self.labels, self.predictions), 1)
        return counts

    @property
    def accuracy(self) -> float:
        return float(self.hits.mean())

    @property
    def interval(self) -> tuple[float, float]:
        return wilson_interval(self.hits, self.groups)

    @property
    def objects(self) -> int:
        return len(np.unique(self.groups))

    @property
    def commonest(self) -> int:
        return int(np.bincount(self.labels).argmax())

    @property
    def majority_accuracy(self) -> float:
        return float((self.labels == self.commonest).mean())

    @property
    def beats_majority(self) -> bool:
        return is_better(self.hits, self.labels == self.commonest, self.groups)

    @property
    def balanced_accuracy(self) -> float | None:
        return _mean([each.recall for each in self.per_class])

    @property
    def f1(self) -> float | None:
        return _mean([each.f1 for each in self.per_class])

    @property
    def auroc(self) -> float | None:
        return _mean([each.auroc for each in self.per_class])

    @property
    def confidence(self) -> Array:
        return self.probabilities[np.arange(len(self.labels)), self.predictions]

    @property
    def line_rates(self) -> dict[str, Rate]:
        """With a normal class: the defects that pass, and the good parts that are rejected."""
        if self.normal is None:
            return {}
        good, passed = self.labels == self.normal, self.predictions == self.normal
        cases = {"miss_rate": (~good, passed), "false_reject_rate": (good, ~passed)}
        return {
            name: Rate(
                float(wrong[among].mean()),
                wilson_interval(wrong[among], self.groups[among]),
                int(among.sum()),
            )
            for name, (among, wrong) in cases.items()
            if among.any()
        }

    @property
    def defect_auroc(self) -> float | None:
        """Of any defect against the normal class."""
        return None if self.normal is None else self.per_class[self.normal].auroc

    @property
    def calibration_error(self) -> float:
        """The mean gap between confidence and accuracy, over ten bins of confidence."""
        confidence = self.confidence
        bins = np.minimum((confidence * 10).astype(int), 9)
        return float(abs(np.bincount(bins, confidence - self.hits)).sum() / len(bins))

    @cached_property
    def curves(self) -> dict[str, tuple[Array, Array]]:
        """The ROC of each class against the rest, where both are present."""
        return {
            name: roc_curve(self.labels == index, self.probabilities[:, index])
            for index, name in enumerate(self.classes)
            if 0 < self.confusion[index].sum() < len(self.labels)
        }

    @cached_property
    def per_class(self) -> list[ClassScore]:
        rows = []
        for index, name in enumerate(self.classes):
            right = int(self.confusion[index, index])
            true, said = int(self.confusion[index].sum()), int(self.confusion[:, index].sum())
            curve = self.curves.get(name)
            auroc = None if curve is None else float(np.trapezoid(curve[1], curve[0]))
            f1 = _ratio(2 * right, true + said)
            rows.append(ClassScore(name, true, _ratio(right, said), _ratio(right, true), f1, auroc))
        return rows

    @property
    def verdict(self) -> str:
        low, high = self.interval
        result = (
            f"right on {self.accuracy:.1%} of {len(self.labels):,} images "
            f"(95% interval {low:.1%} to {high:.1%})"
        )
        guess, baseline = (
            f"always answering '{self.classes[self.commonest]}'",
            self.majority_accuracy,
        )
        if baseline == 1:
            return f"The model is {result}, but they are all of one class."
        if self.beats_majority:
            return f"The model is {result}; {guess} would get {baseline:.1%}."
        if self.accuracy > baseline:
            return (
                f"As far as these images can show, the model is no better than {guess} "
                f"({baseline:.1%}): it is {result}."
            )
        return f"The model is no better than {guess} ({baseline:.1%}): it is {result}."

    def as_dict(self) -> dict[str, Any]:
        return {
            "verdict": self.verdict,
            "images": len(self.labels),
            "groups": self.objects,
            "accuracy": self.accuracy,
            "accuracy_interval": self.interval,
            "balanced_accuracy": self.balanced_accuracy,
            "f1": self.f1,
            "auroc": self.auroc,
            "calibration_error": self.calibration_error,
            "majority_accuracy": self.majority_accuracy,
            "beats_majority": self.beats_majority,
            "classes": self.classes,
            "per_class": {
                each.name: {key: value for key, value in vars(each).items() if key != "name"}
                for each in self.per_class
            },
            "confusion": self.confusion.tolist(),
            "normal": None if self.normal is None else self.classes[self.normal],
            "defect_auroc": self.defect_auroc,
            **{name: vars(rate) for name, rate in self.line_rates.items()},
        }


def _ratio(part: int, whole: int) -> float | None:
    return part / whole if whole else None


def _mean(values: list[float | None]) -> float | None:
    known = [value for value in values if value is not None]
    return sum(known) / len(known) if known else None
