"""A model's answers for labelled images, and what they say about the model."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, field, replace
from datetime import date
from itertools import chain
from typing import Any

import numpy as np

from smallsight.backbones.base import SeesContext
from smallsight.data.dataset import Dataset
from smallsight.data.images import OnError
from smallsight.data.labels import UNKNOWN, find_slip, is_normal_name
from smallsight.errors import InputError
from smallsight.evaluation import summary
from smallsight.evaluation.localization import Localization, localize
from smallsight.evaluation.metrics import Metrics
from smallsight.explaining.pyramids import explain_all
from smallsight.learners.selection import Selection
from smallsight.model.model import Model
from smallsight.model.prediction import Prediction
from smallsight.patches.explanation import Criteria, Explanation
from smallsight.patches.study import Study
from smallsight.pixels import Array


@dataclass(repr=False)
class Assessment:
    """A model, and how it did on some labelled images.

    Attributes
    ----------
    data, predictions
        The images that were scored, and the record of each.
    method
        How the score was got, in a sentence or two.
    selection
        Why this model, where there was a choice.
    details
        Further entries for ``as_dict``.
    study
        The patch paper's statistics, for its own networks.
    localization
        How often the evidence lies on the defect, where masks or boxes say where that is.
    skipped
        What was wrong with each image that could not be used.
    data_name, model_name
        What a summary calls the images and the model's file. Neither is an absolute path.
    scored_on
        The day on which this was made.
    """

    model: Model
    data: Dataset
    predictions: list[Prediction]
    metrics: Metrics
    method: str = ""
    selection: Selection | None = None
    warnings: list[str] = field(default_factory=list)
    details: dict[str, Any] = field(default_factory=dict)
    study: Study | None = None
    localization: Localization | None = None
    skipped: list[str] = field(default_factory=list)
    data_name: str = ""
    model_name: str = ""
    scored_on: date = field(default_factory=date.today)

    @property
    def choice(self) -> str:
        return "" if self.selection is None else self.selection.sentence

    @property
    def account(self) -> str:
        """What the model is, why, and how it was scored."""
        sentences = [f"Method: {self.model.describe()}.", self.choice, self.method]
        return " ".join(filter(None, sentences))

    @property
    def headline(self) -> str:
        """The escapes and false rejects, or the verdict where no class is normal."""
        return summary.headline(self.metrics)

    @property
    def line_facts(self) -> list[str]:
        """What a production line needs to know, in sentences."""
        return [
            *summary.error_facts(self.metrics),
            *summary.unseen_facts(self.metrics),
            *summary.unknown_facts(self.predictions),
            *summary.threshold_facts(self.model),
            *([self.localization.sentence] if self.localization else []),
        ]

    @property
    def provenance(self) -> dict[str, str]:
        """Which data and model this is about, and when and by which version it was scored."""
        images, parts = len(self.data), self.metrics.objects
        size = summary.counted(images, "image")
        if parts < images:
            size += (
                f" of {summary.counted(parts, 'object' if self.metrics.normal is None else 'part')}"
            )
        return summary.provenance(self.model, self.model_name, self.data_name, size, self.scored_on)

    def table(self) -> list[dict[str, Any]]:
        """A row for each image, which ``pandas.DataFrame`` takes: its truth, answer and score."""
        rows = []
        for index, record in enumerate(self.predictions):
            row = record.as_row()
            truth = {"path": row.pop("path"), "truth": self.data.labels[index]}
            answer = {"answer": row.pop("label"), "correct": bool(self.metrics.hits[index])}
            rows.append(truth | answer | row | {"object": int(self.metrics.groups[index])})
        return rows

    def as_dict(self) -> dict[str, Any]:
        """What ``--json`` prints."""
        about = {
            "model": self.model.describe(),
            "kind": self.model.kind,
            "choice": self.choice or None,
            "threshold": self.model.decision.threshold,
            "localization": self.localization and asdict(self.localization),
            "method": self.method,
            "warnings": self.warnings,
            "skipped_images": len(self.skipped),
            "unknown_images": sum(record.is_unknown for record in self.predictions),
            "unknown_reasons": summary.unknown_reasons(self.predictions),
            "headline": self.headline,
        }
        patches = self.study.as_dict() if self.study else {}
        return self.metrics.as_dict() | about | self.details | patches


def assess(
    model: Model,
    data: Dataset,
    groups: Array,
    on_error: OnError | None,
    criteria: Criteria = Criteria(),  # noqa: B008 (it is frozen)
) -> Assessment:
    """Run a model on labelled images. ``groups`` numbers the object that each shows."""
    records, study = dict[int, Prediction](), None
    numbers = {str(name): index for index, name in enumerate(model.classes_)}

    def explanations() -> Iterator[Explanation]:
        labels = [numbers.get(label) for label in data.labels]
        for index, found, record in explain_all(
            model, data.paths, labels, criteria, on_error, True
        ):
            records[index] = record
            if labels[index] is not None:
                yield found

    # Patches that must be run alone take ten times as long, so only explain scores those.
    is_local = model.has_patches and not isinstance(model.branches[0].backbone, SeesContext)
    if is_local:
        explained = explanations()
        first = next(explained, None)
        study = None if first is None else Study.of(chain([first], explained))
    else:
        records.update(model.predictions(data.paths, on_error, heat_maps=True))
    if not records:
        raise InputError("there is no usable image")
    kept = list(records)
    result = assess_records(model, data.take(kept), list(records.values()), groups[kept], on_error)
    return replace(result, study=study)


def assess_records(
    model: Model,
    data: Dataset,
    records: Sequence[Prediction],
    groups: Array,
    on_error: OnError | None,
) -> Assessment:
    """Set a model's records of some images beside their labels."""
    named = [replace(each, path=path) for each, path in zip(records, data.paths, strict=True)]
    metrics = metrics_of(model, data, named, groups)
    return Assessment(model, data, named, metrics, localization=localize(data, named, on_error))


def metrics_of(
    model: Model,
    data: Dataset,
    records: Sequence[Prediction],
    groups: Array,
    classes: Sequence[str] = (),
) -> Metrics:
    """Its classes are ``classes``, the model's, the unseen ones, and ``unknown`` if it occurs."""
    own = [str(name) for name in model.classes_]
    unseen = unseen_classes(data.labels, own, model.decision.normal)
    answers = [str(record.label) for record in records]
    names = list(dict.fromkeys([*classes, *own, *unseen, *{UNKNOWN}.intersection(answers)]))
    numbers = {name: index for index, name in enumerate(names)}
    # An image with several kinds of defect is right for any of them.
    truths = [
        answer if answer in data.accepted_labels(index) else data.labels[index]
        for index, answer in enumerate(answers)
    ]
    probabilities = np.zeros((len(records), len(names)))
    probabilities[:, [numbers[name] for name in own]] = [each.probabilities for each in records]
    normal = model.decision.normal
    return Metrics(
        names,
        np.array([numbers[truth] for truth in truths]),
        probabilities,
        np.array([numbers[answer] for answer in answers]),
        groups,
        None if normal is None else numbers[own[normal]],
        [numbers[name] for name in unseen],
        np.array([record.confidence for record in records]),
    )


def unseen_classes(labels: Sequence[str], classes: Sequence[Any], normal: int | None) -> list[str]:
    """The labels that a model does not learn. They count as defects, so it needs a normal class."""
    names = [str(name) for name in classes]
    unseen = sorted(set(labels) - set(names))
    if unseen and normal is None:
        raise InputError(
            f"the images to score have the class {unseen[0]!r}, which the model does not learn; "
            f"its classes are {', '.join(map(repr, names))}"
        )
    for label in unseen:  # it would turn every good part into a missed defect
        assert normal is not None
        if is_normal_name(label) or find_slip([*names, label]):
            twin = (find_slip([*names, label]) or [names[normal]])[0]
            raise InputError(
                f"the images to score have the class {label!r}, and the model has {twin!r}; "
                "if those are one class, spell them alike"
            )
    return unseen
