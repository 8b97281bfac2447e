"""Scoring a trained model."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, field
from typing import Any

import numpy as np

from smallsight.data.dataset import Dataset
from smallsight.data.fingerprint import Fingerprint
from smallsight.data.groups import find_groups
from smallsight.data.images import OnError
from smallsight.errors import InputError
from smallsight.evaluation.localization import Localization, localize
from smallsight.evaluation.metrics import Metrics
from smallsight.models.base import Examples, Learner, Model, PyramidModel
from smallsight.models.learners import read_inputs
from smallsight.patches.explanation import Criteria, Explanation, Verdict
from smallsight.patches.pyramid import Box
from smallsight.patches.study import Study
from smallsight.pixels import Array
from smallsight.progress import track


@dataclass
class Assessment:
    """A model, its scores on the images ``scored``, and how those were got."""

    model: Model
    scored: Dataset
    scores: Metrics
    method: str = ""
    choice: str = ""
    warnings: list[str] = field(default_factory=list)
    details: dict[str, Any] = field(default_factory=dict)
    study: Study | None = None
    evidence: list[Box | None] = field(default_factory=list)
    localization: Localization | None = None

    @property
    def account(self) -> str:
        """What the model is, why, and how it was scored."""
        return " ".join(
            filter(None, [f"Model: {self.model.describe()}.", self.choice, self.method])
        )

    @property
    def line_facts(self) -> list[str]:
        """What a production line needs to know, in sentences."""
        names = {"miss_rate": "Defects missed", "false_reject_rate": "Good parts rejected"}
        facts = [f"{names[name]}: {rate}." for name, rate in self.scores.line_rates.items()]
        if (threshold := self.model.policy.threshold) is not None:
            facts.append(
                f"A part is rejected where its chance of a defect is {threshold:.1%} or more."
            )
        return facts + ([self.localization.sentence] if self.localization else [])

    def as_dict(self) -> dict[str, Any]:
        about = {
            "model": self.model.describe(),
            "kind": self.model.kind,
            "choice": self.choice or None,
            "threshold": self.model.policy.threshold,
            "localization": self.localization and asdict(self.localization),
            "method": self.method,
            "warnings": self.warnings,
        }
        patches = self.study.as_dict() if self.study else {}
        return self.scores.as_dict() | about | self.details | patches


def evaluate(
    model: Model,
    data: Dataset,
    on_error: OnError | None = None,
    criteria: Criteria | None = None,
) -> Assessment:
    """Score a trained model on labelled images."""
    data, examples, _ = read_examples(model, data, model.classes_, model.white, on_error)
    result = assess(model, examples, data, on_error, criteria)
    result.method = (
        "Scored on the given images. That is fair only if the model was not trained on them."
    )
    return result


def read_examples(
    reader: Learner | Model,
    data: Dataset,
    classes: Array,
    white: float | None,
    on_error: OnError | None,
) -> tuple[Dataset, Examples, list[Fingerprint]]:
    """The usable part of a set whose classes are already known."""
    labels = label_numbers(data.labels, classes)
    kept, inputs, prints, *_ = read_inputs(reader, data.paths, on_error, white)
    data, labels = data.take(kept), labels[kept]
    groups = find_groups(prints, labels, data.groups, data.paths)
    return data, Examples(inputs, labels, groups, classes), prints


def assess(
    model: Model,
    examples: Examples,
    data: Dataset,
    on_error: OnError | None,
    criteria: Criteria | None = None,
) -> Assessment:
    """``examples`` hold the images of ``data``, as the model prepares them."""
    if not isinstance(model, PyramidModel):
        return Assessment(
            model, data, scores_of(model, examples, list(model.judge(examples.inputs)))
        )
    verdicts: list[Verdict] = []

    def explanations() -> Iterator[Explanation]:
        found = model.explanations(
            examples.inputs, criteria or Criteria(), examples.labels.tolist()
        )
        for each in track(found, "Scoring patches", len(examples)):
            verdicts.append(each.verdict._replace(evidence=each.evidence))
            yield each

    study, boxes = Study.of(explanations()), [verdict.evidence for verdict in verdicts]
    return Assessment(
        model,
        data,
        scores_of(model, examples, verdicts),
        study=study,
        evidence=boxes,
        localization=localize(boxes, data.masks, examples.inputs.shapes, on_error),
    )


def scores_of(model: Model, examples: Examples, verdicts: Sequence[Verdict]) -> Metrics:
    return Metrics(
        [str(name) for name in examples.classes],
        examples.labels,
        np.array([verdict.probabilities for verdict in verdicts]),
        np.array([verdict.choice for verdict in verdicts]),
        examples.groups,
        model.policy.normal,
    )


def label_numbers(labels: Sequence[str], classes: Array) -> Array:
    numbers = {str(name): index for index, name in enumerate(classes)}
    if unknown := sorted(set(labels) - set(numbers)):
        raise InputError(
            f"the images to score have the class {unknown[0]!r}, which the model does not learn; "
            f"its classes are {', '.join(map(repr, numbers))}"
        )
    return np.array([numbers[label] for label in labels])
