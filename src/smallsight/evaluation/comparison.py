"""Several models on the same images: their scores, costs, agreement and ensembles."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import combinations
from typing import Any

import numpy as np

from smallsight.data.dataset import Dataset
from smallsight.data.labels import UNKNOWN
from smallsight.evaluation.metrics import Metrics, difference_p
from smallsight.model.decision import Decision
from smallsight.pixels import Array

SIGNIFICANT = 0.05


@dataclass(frozen=True)
class Entrant:
    name: str
    description: str
    scores: Metrics
    training_seconds: float | None
    seconds_an_image: float
    """From the file to the answer, on all cores."""
    file_bytes: int
    threshold: float | None = None


@dataclass(frozen=True)
class Pair:
    first: str
    second: str
    agreement: float
    """The share of images on which they give the same answer."""
    difference: float
    """The first's accuracy less the second's."""
    p: float
    """By McNemar's test, with Holm's correction for the number of pairs."""
    ensemble_accuracy: float
    either_right: float


@dataclass(frozen=True)
class Comparison:
    data: Dataset
    entrants: list[Entrant]

    @property
    def best(self) -> Entrant:
        return max(self.entrants, key=lambda each: each.scores.accuracy)

    @cached_property
    def agreement(self) -> Array:
        """Figure 5."""
        answers = np.array([each.scores.predictions for each in self.entrants])
        return (answers[:, None] == answers).mean(axis=2)

    @cached_property
    def pairs(self) -> list[Pair]:
        both = list(combinations(self.entrants, 2))
        raw = np.array(
            [difference_p(a.scores.hits, b.scores.hits, a.scores.groups) for a, b in both]
        )
        order, corrected = np.argsort(raw), np.empty(len(raw))
        corrected[order] = np.maximum.accumulate(raw[order] * np.arange(len(raw), 0, -1))
        return [
            Pair(
                a.name,
                b.name,
                float((a.scores.predictions == b.scores.predictions).mean()),
                a.scores.accuracy - b.scores.accuracy,
                min(float(p), 1),
                float(_ensemble_hits([a, b]).mean()),
                float((a.scores.hits | b.scores.hits).mean()),
            )
            for (a, b), p in zip(both, corrected, strict=True)
        ]

    @cached_property
    def ensemble(self) -> dict[str, float]:
        """The mean of all the models' probabilities, against the best single model."""
        hits, best = _ensemble_hits(self.entrants), self.best.scores
        p = difference_p(hits, best.hits, best.groups)
        return {"accuracy": float(hits.mean()), "gain": float(hits.mean()) - best.accuracy, "p": p}

    @property
    def findings(self) -> list[str]:
        best, ensemble = self.best, self.ensemble
        if len(self.entrants) == 1:
            return [best.scores.verdict]
        own = [pair for pair in self.pairs if best.name in (pair.first, pair.second)]
        close = [p.second if p.first == best.name else p.first for p in own if p.p >= SIGNIFICANT]
        lead = (
            f"Its lead over {', '.join(close)} could be chance."
            if close
            else "Its lead over every other model is significant."
        )
        sure = "is significant" if ensemble["p"] < SIGNIFICANT else "could be chance"
        return [
            f"{best.name} is the most accurate, at {best.scores.accuracy:.1%} of "
            f"{len(self.data):,} images. {lead}",
            f"Averaging all the models gives {ensemble['accuracy']:.1%}; the difference of "
            f"{100 * ensemble['gain']:+.1f} points {sure}.",
        ]

    def as_dict(self) -> dict[str, Any]:
        keys: tuple[str, ...] = (
            "accuracy",
            "accuracy_interval",
            "balanced_accuracy",
            "f1",
            "auroc",
        )
        keys += ("defect_auroc", "miss_rate", "false_reject_rate", "per_class")
        models = [
            {key: value for key, value in vars(each).items() if key != "scores"}
            | {key: value for key, value in each.scores.as_dict().items() if key in keys}
            for each in self.entrants
        ]
        return {
            "images": len(self.data),
            "majority_accuracy": self.best.scores.majority_accuracy,
            "findings": self.findings,
            "models": models,
            "agreement": self.agreement.tolist(),
            "pairs": [vars(pair) | {"significant": pair.p < SIGNIFICANT} for pair in self.pairs],
            "ensemble": self.ensemble,
        }


def _ensemble_hits(entrants: Sequence[Entrant]) -> Array:
    """The mean probabilities meet the mean threshold. What all call unknown stays unknown."""
    first = entrants[0].scores
    mean = np.mean([each.scores.probabilities for each in entrants], axis=0)
    decision = Decision({"mean": 1.0}, [0.0] * len(first.classes), first.normal)
    if first.normal is not None:
        thresholds = [0.5 if each.threshold is None else each.threshold for each in entrants]
        decision = replace(decision, threshold=float(np.mean(thresholds)))
    answers = decision.decide({"mean": np.log(mean + 1e-300)}).choice
    if UNKNOWN in first.classes:
        unknown = first.classes.index(UNKNOWN)
        answers[np.all([x.scores.predictions == unknown for x in entrants], axis=0)] = unknown
    unseen = set.intersection(*(set(each.scores.unseen) for each in entrants))
    return replace(first, predictions=answers, unseen=list(unseen)).hits
