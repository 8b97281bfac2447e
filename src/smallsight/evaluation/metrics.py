"""How good a set of predictions is, and how sure one can be of that."""

import math
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from functools import cached_property
from typing import Any

import numpy as np

from smallsight.data.labels import UNKNOWN
from smallsight.pixels import Array

Z_95 = 1.959964  # two-sided
Z_95_ONE_SIDED = 1.644854
NEGLIGIBLE_LEAD = 10
"""A lead over guessing that would take this many times more parts to confirm is called none."""


def wilson_interval(hits: Array, groups: Array) -> tuple[float, float]:
    """A 95% interval for a rate. Images of one group count for less the more they agree.

    Parameters
    ----------
    hits, groups
        Shape (images,): whether each image counts towards the rate, and the number of its group.
    """
    rate, sizes = float(hits.mean()), np.bincount(groups)
    variance = float((np.bincount(groups, hits - rate) ** 2).sum()) / len(hits) ** 2
    fewest = len(hits) ** 2 / float((sizes**2).sum())  # if each group were a single trial
    trials = rate * (1 - rate) / variance if variance > 1e-18 else fewest
    trials = min(max(trials, fewest), len(hits))
    centre = rate + Z_95**2 / (2 * trials)
    margin = Z_95 * (rate * (1 - rate) / trials + Z_95**2 / (4 * trials**2)) ** 0.5
    scale = 1 + Z_95**2 / trials
    low, high = (centre - margin) / scale, (centre + margin) / scale
    return max(0.0, min(rate, low)), min(1.0, max(rate, high))


def lead_z(hits: Array, other_hits: Array, groups: Array) -> float:
    """McNemar's statistic, with groups as the unit: the lead of ``hits``, in standard errors."""
    gains = np.bincount(groups, hits.astype(float) - other_hits)
    return float(gains.sum() / np.sqrt((gains**2).sum())) if gains.any() else 0.0


def is_better(hits: Array, other_hits: Array, groups: Array) -> bool:
    """McNemar's test, one-sided at 5%, with groups as the unit."""
    return lead_z(hits, other_hits, groups) > Z_95_ONE_SIDED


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
    """A share of some images, with its 95% interval."""

    rate: float
    interval: tuple[float, float]
    images: int

    def __str__(self) -> str:
        low, high = self.interval
        return f"{self.rate:.1%} of {self.images:,} (95% interval {low:.1%} to {high:.1%})"


@dataclass(frozen=True)
class ErrorCount:
    """Escapes or false rejects: so many of so many images, and so many of so many parts.

    A part is a group of images. It is defective if any of them is, and rejected if any of them is.
    ``part_interval`` is the 95% interval of the share of parts, or None if there are none.
    """

    images: int
    of_images: int
    parts: int
    of_parts: int
    part_interval: tuple[float, float] | None


def count_errors(defective: Array, rejected: Array, groups: Array, of_defects: bool) -> ErrorCount:
    """The escapes if ``of_defects``, or else the false rejects. The arrays have shape (images,)."""
    wrong_images = (rejected != defective)[defective == of_defects]
    part = np.unique(groups, return_inverse=True)[1]
    defective, rejected = np.bincount(part, defective) > 0, np.bincount(part, rejected) > 0
    wrong_parts = (rejected != defective)[defective == of_defects]
    parts = len(wrong_parts)
    interval = wilson_interval(wrong_parts, np.arange(parts)) if parts else None
    return ErrorCount(
        int(wrong_images.sum()), len(wrong_images), int(wrong_parts.sum()), parts, interval
    )


@dataclass(frozen=True)
class ClassScore:
    """How the images of one class fared."""

    name: str
    images: int
    precision: float | None
    """None if the class was never predicted."""
    recall: float | None
    """None if no image is of the class."""
    f1: float | None
    auroc: float | None
    miss_rate: float | None = None
    """For a kind of defect: the share of its images that pass as good."""


@dataclass(frozen=True)
class Metrics:
    """Predictions beside the truth.

    Attributes
    ----------
    labels, predictions
        Shape (images,): indices into ``classes``.
    probabilities
        Shape (images, classes).
    groups
        Shape (images,): the number of the object that each image shows.
    normal
        The index of the class of good parts, or None.
    unseen
        The kinds of defect that the model has not learnt. Any rejection of those is right.
    stated_confidence
        Shape (images,). By default it is the probability of the prediction.
    """

    classes: list[str]
    labels: Array
    probabilities: Array
    predictions: Array
    groups: Array
    normal: int | None = None
    unseen: Sequence[int] = ()
    stated_confidence: Array | None = None

    @cached_property
    def hits(self) -> Array:
        is_caught = np.isin(self.labels, self.unseen) & (self.predictions != self.normal)
        return (self.predictions == self.labels) | is_caught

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
        if self.stated_confidence is not None:
            return self.stated_confidence
        return self.probabilities[np.arange(len(self.labels)), self.predictions]

    @property
    def more_groups_needed(self) -> int | None:
        """How many more groups like these would confirm a lead over the commonest class.

        It is 0 where the lead is confirmed, and None where there is no lead.
        """
        z = lead_z(self.hits, self.labels == self.commonest, self.groups)
        if z <= 0:
            return None
        # The statistic grows with the square root of the number of groups.
        needed = math.floor(self.objects * (Z_95_ONE_SIDED / z) ** 2) + 1
        return max(needed - self.objects, 0)

    @property
    def line_rates(self) -> dict[str, Rate]:
        """With a normal class: the defects that pass, and the good parts that are rejected."""
        if self.normal is None:
            return {}
        good, passed = self.labels == self.normal, self.predictions == self.normal
        cases = {"miss_rate": (~good, passed), "false_reject_rate": (good, ~passed)}
        rates = {}
        for name, (among, wrong) in cases.items():
            if among.any():
                interval = wilson_interval(wrong[among], self.groups[among])
                rates[name] = Rate(float(wrong[among].mean()), interval, int(among.sum()))
        return rates

    @property
    def escapes(self) -> ErrorCount | None:
        """The defects that pass as good. None without a normal class, or without defects."""
        return self._count_errors(of_defects=True)

    @property
    def false_rejects(self) -> ErrorCount | None:
        """The good parts that are rejected. None without a normal class, or without good parts."""
        return self._count_errors(of_defects=False)

    def _count_errors(self, of_defects: bool) -> ErrorCount | None:
        if self.normal is None:
            return None
        defective, rejected = self.labels != self.normal, self.predictions != self.normal
        count = count_errors(defective, rejected, self.groups, of_defects)
        return count if count.of_images else None

    @property
    def defect_auroc(self) -> float | None:
        """Of any defect against the normal class."""
        return None if self.normal is None else _area(self.curves.get(self.classes[self.normal]))

    @property
    def calibration_error(self) -> float:
        """The mean gap between confidence and accuracy, over ten bins of confidence."""
        confidence = self.confidence
        bins = np.minimum((confidence * 10).astype(int), 9)
        return float(abs(np.bincount(bins, confidence - self.hits)).sum() / len(bins))

    @cached_property
    def curves(self) -> dict[str, tuple[Array, Array]]:
        """The ROC of each class against the rest; of an unseen defect, against good parts."""
        curves = {}
        for index, name in enumerate(self.classes):
            among, scores = np.ones(len(self.labels), bool), self.probabilities[:, index]
            if index in self.unseen:
                among = (self.labels == index) | (self.labels == self.normal)
                scores = -self.probabilities[:, self.normal]
            is_member = self.labels[among] == index
            if is_member.any() and not is_member.all():
                curves[name] = roc_curve(is_member, scores[among])
        return curves

    @cached_property
    def per_class(self) -> list[ClassScore]:
        """``unknown`` is among them only if some image is labelled so."""
        rows = []
        for index, name in enumerate(self.classes):
            is_member = self.labels == index
            true, said = int(is_member.sum()), int(self.confusion[:, index].sum())
            if name == UNKNOWN and not true:
                continue
            right, miss_rate = int(self.hits[is_member].sum()), None
            if self.normal not in (None, index):
                miss_rate = _ratio(int(self.confusion[index, self.normal]), true)
            precision, recall = _ratio(right, said), _ratio(right, true)
            f1 = None if index in self.unseen else _ratio(2 * right, true + said)
            auroc = _area(self.curves.get(name))
            rows.append(ClassScore(name, true, precision, recall, f1, auroc, miss_rate))
        return rows

    @property
    def verdict(self) -> str:
        """The accuracy, and whether it beats always answering the commonest class."""
        low, high = self.interval
        result = (
            f"right on {self.accuracy:.1%} of {len(self.labels):,} images "
            f"(95% interval {low:.1%} to {high:.1%})"
        )
        guess = f"always answering '{self.classes[self.commonest]}'"
        baseline, more = self.majority_accuracy, self.more_groups_needed
        if baseline == 1 and self.commonest == self.normal:
            return f"The model is {result}, but they are all good, so its misses are not measured."
        if baseline == 1:
            return f"The model is {result}, but they are all of one class."
        if more is None:
            return f"The model is no better than {guess} ({baseline:.1%}): it is {result}."
        both = f"The model is {result}; {guess} would get {baseline:.1%}."
        if self.beats_majority:
            return both
        if more > NEGLIGIBLE_LEAD * self.objects:
            return f"{both} A lead so small is no better than chance."
        unit = "image" if self.objects == len(self.labels) else "group"
        unit = unit if self.normal is None else "part"
        return (
            f"{both} There are too few {unit}s ({self.objects:,}) to rule out that it is no better "
            f"than that guess; at this rate, it would take about {more:,} more."
        )

    def as_dict(self) -> dict[str, Any]:
        """The keys of ``--json`` that the predictions alone decide."""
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
            "escapes": self.escapes and asdict(self.escapes),
            "false_rejects": self.false_rejects and asdict(self.false_rejects),
            "unseen_classes": [self.classes[index] for index in self.unseen],
            "more_groups_needed": self.more_groups_needed,
        }


def _area(curve: tuple[Array, Array] | None) -> float | None:
    return None if curve is None else float(np.trapezoid(curve[1], curve[0]))


def _ratio(part: int, whole: int) -> float | None:
    return part / whole if whole else None


def _mean(values: list[float | None]) -> float | None:
    known = [value for value in values if value is not None]
    return sum(known) / len(known) if known else None
