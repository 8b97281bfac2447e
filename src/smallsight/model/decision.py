"""From the heads' scores to a verdict. ``predict`` runs this code, and ``export`` traces it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from smallsight.pixels import Array
from smallsight.probability import log_sum_exp, logit, softmax

NOVEL = "it has something that no good part has"
LEFT_OUT = np.float32(-1e30)  # a logit that gives a class no probability

Scores = Mapping[str, Array]
"""Each head's scores, under its name: shape (images, scores)."""


@dataclass(frozen=True)
class Limit:
    """An image is ``unknown``, for this reason, if a head's score in a column is above ``most``."""

    head: str
    column: int
    most: float
    reason: str


class Verdicts(NamedTuple):
    """The verdicts on some images. Each array has one entry or row for each image.

    Attributes
    ----------
    logits
        The calibrated evidence for each class, whether or not the image is ``unknown``.
    probabilities
        Of each class. An ``unknown`` image is never more likely good than not.
    choice
        The class's index. For an ``unknown`` image it is the likeliest that is not the normal one.
    is_flagged
        Whether there is evidence for that class to point at. A good part has none.
    reason
        An index into ``Decision.reasons``; 0 unless the image is ``unknown``.
    """

    logits: Array
    probabilities: Array
    choice: Array
    is_flagged: Array
    reason: Array


@dataclass(frozen=True)
class Decision:
    """Calibration, the normal class, the threshold and the limits of what is known.

    The classifying heads' scores are weighted and summed to logits. With a normal class the part
    is first judged as defect against good, where an anomaly head may have a say too, and only then
    given a kind of defect.

    Attributes
    ----------
    weights, offsets
        The weight of each classifying head, by name, and each class's offset.
    normal
        The index of the class of good parts, or None.
    anomaly_head
        The name of a head that scores how unlike good parts an image is, or None.
    defect_weights
        The log-odds of a defect are the first times those of the classifying heads, plus the
        second times the anomaly score, plus the third.
    threshold
        A part is rejected where its probability of a defect reaches this. None means one half.
    rejects_as_unknown
        Whether no kind of defect is known, so that every rejected part is ``unknown``.
    limits
        The checks for what is unlike any training image. The first that fails is named.
    """

    weights: dict[str, float]
    offsets: Sequence[float]
    normal: int | None = None
    anomaly_head: str | None = None
    defect_weights: Sequence[float] = (1.0, 0.0, 0.0)
    threshold: float | None = None
    rejects_as_unknown: bool = False
    limits: Sequence[Limit] = field(default_factory=tuple)

    def __post_init__(self) -> None:
        numbers = [*self.weights.values(), *self.offsets, *self.defect_weights]
        numbers += [limit.most for limit in self.limits]
        if not np.isfinite(numbers).all() or not -1e-6 <= (self.threshold or 0) <= 1 + 1e-6:
            raise ValueError("a number of the decision is out of range")
        if self.normal not in (None, *range(len(self.offsets))):
            raise ValueError("there is no such normal class")
        if self.normal is None and self.threshold is not None:
            raise ValueError("a threshold needs a normal class")

    @property
    def reasons(self) -> list[str]:
        """Why an image can be ``unknown``, after an empty first entry for one that is not."""
        return ["", NOVEL, *(limit.reason for limit in self.limits)]

    @property
    def heads(self) -> set[str]:
        """The names of the heads that the logits depend on."""
        return {*self.weights, *filter(None, [self.anomaly_head])}

    @property
    def rejects_from(self) -> float:
        """The log-odds of a defect from which a part is rejected."""
        return 0.0 if self.threshold is None else logit(self.threshold)

    @property
    def _is_normal(self) -> Array:
        return np.arange(len(self.offsets)) == self.normal

    def class_logits(self, scores: Scores) -> Array:
        """The classifying heads' evidence alone: shape (images, classes)."""
        logits: Array = np.array([self.offsets], np.float32)
        for name, weight in self.weights.items():
            logits = scores[name] * weight + logits
        return logits

    def logits(self, scores: Scores) -> Array:
        """All the evidence: shape (images, classes). It takes the scores of cells as well."""
        logits = self.class_logits(scores)
        if self.anomaly_head is None:
            return logits
        known_weight, anomaly_weight, offset = self.defect_weights
        anomaly = scores[self.anomaly_head][..., 0]
        odds = anomaly * anomaly_weight + self.defect_odds(logits) * known_weight + offset
        kinds = self._kinds(logits)
        log_shares = kinds - log_sum_exp(kinds)[..., None]
        return np.where(self._is_normal, 0, odds[..., None] + log_shares)

    def defect_odds(self, logits: Array) -> Array:
        """The log-odds of any defect against the normal class. The last axis is dropped."""
        return log_sum_exp(self._kinds(logits)) - logits[..., self.normal]

    def against_threshold(self, logits: Array) -> Array:
        """Logits in which a kind of defect comes first exactly where the part is rejected.

        The patch paper takes the highest score for the answer, and knows no threshold.
        """
        if self.normal is None:
            return logits
        margin = self.defect_odds(logits) - self.rejects_from
        normal_logit = self._kinds(logits).max(axis=-1) - margin
        return np.where(self._is_normal, normal_logit[..., None], logits)

    def decide(self, scores: Scores) -> Verdicts:
        logits = self.logits(scores)
        index = self._kinds(logits).argmax(axis=-1)
        reason = index * 0 + self.failed_limit(scores)
        if self.normal is None:
            return Verdicts(logits, softmax(logits), index, index >= 0, reason)
        odds = self.defect_odds(logits)
        is_flagged = odds >= self.rejects_from
        if self.rejects_as_unknown:
            reason = np.where(is_flagged & (reason == 0), 1, reason)
        is_unknown = reason > 0
        shortfall = np.maximum(max(self.rejects_from, 0) + 0.01 - odds, 0)
        lift = np.where(is_unknown, shortfall, 0)[..., None]
        probabilities = softmax(np.where(self._is_normal, logits, logits + lift))
        index = np.where(is_flagged | is_unknown, index, self.normal)
        return Verdicts(logits, probabilities, index, is_flagged, reason)

    def failed_limit(self, scores: Scores) -> Any:
        """Each image's index into ``reasons``, or a plain 0 where there are no limits."""
        reason: Any = 0
        for number, limit in reversed(list(enumerate(self.limits, 2))):
            reason = np.where(scores[limit.head][..., limit.column] > limit.most, number, reason)
        return reason

    def _kinds(self, logits: Array) -> Array:
        return np.where(self._is_normal, LEFT_OUT, logits)
