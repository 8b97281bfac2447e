"""Accuracy against the number of training images, and on an unseen kind of defect (table 4)."""

from dataclasses import dataclass
from typing import Any

from smallsight.evaluation.metrics import Metrics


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
