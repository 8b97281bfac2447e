"""Training and scoring so that the score can be believed."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from smallsight.data.fingerprint import Fingerprint
from smallsight.data.groups import find_groups, objects_per_class
from smallsight.data.images import OnError
from smallsight.data.labelled import LabelledSet
from smallsight.data.splits import assign_folds, hold_out
from smallsight.errors import InputError
from smallsight.evaluation.metrics import Scores
from smallsight.evaluation.overlap import find_overlap
from smallsight.models.base import Examples, Learner, Model, PyramidModel
from smallsight.models.learners import number_classes, read_inputs
from smallsight.parallel import batches
from smallsight.patches.explanation import Criteria, Explanation
from smallsight.patches.study import Study
from smallsight.pixels import Array
from smallsight.probability import softmax
from smallsight.progress import track

FOLDS = 5


@dataclass
class Assessment:
    """A model, its scores on the images ``scored``, and how those were got."""

    model: Model
    scored: LabelledSet
    scores: Scores
    method: str
    warnings: list[str] = field(default_factory=list)
    details: dict[str, Any] = field(default_factory=dict)
    study: Study | None = None

    def as_dict(self) -> dict[str, Any]:
        about = {"model": self.model.describe(), "method": self.method, "warnings": self.warnings}
        patches = self.study.as_dict() if self.study else {}
        return self.scores.as_dict() | about | self.details | patches


def train(
    learner: Learner,
    data: LabelledSet,
    test: LabelledSet | None = None,
    on_error: OnError | None = None,
) -> Assessment:
    """Train on ``data``, and score on ``test`` or else on groups kept out of training."""
    classes, _ = number_classes(np.array(data.labels))  # to refuse before the reading
    if test is not None:
        _label_numbers(test.labels, classes)
    kept, inputs, prints = read_inputs(learner, data.paths, on_error)
    data = data.take(kept)
    classes, labels = number_classes(np.array(data.labels))
    groups = find_groups(prints, labels, data.groups)
    examples = Examples(inputs, labels, groups, classes)
    if test is not None:
        result = _score_on_test(learner, examples, data, prints, test, on_error)
    else:
        _require_two_objects(examples)
        result = (_cross_validate if learner.quick else _hold_out)(learner, examples, data)
        result.method += " " + _grouping(data, groups)
    return result


def evaluate(
    model: Model,
    data: LabelledSet,
    on_error: OnError | None = None,
    criteria: Criteria | None = None,
) -> Assessment:
    """Score a trained model on labelled images."""
    _label_numbers(data.labels, model.classes_)
    kept, inputs, prints = read_inputs(model, data.paths, on_error)
    data = data.take(kept)
    labels = _label_numbers(data.labels, model.classes_)
    examples = Examples(inputs, labels, find_groups(prints, labels, data.groups), model.classes_)
    method = "Scored on the given images. That is fair only if the model was not trained on them."
    return _assess(model, examples, data, method, criteria)


def _score_on_test(
    learner: Learner,
    examples: Examples,
    data: LabelledSet,
    prints: Sequence[Fingerprint],
    test: LabelledSet,
    on_error: OnError | None,
) -> Assessment:
    kept, inputs, test_prints = read_inputs(learner, test.paths, on_error)
    test = test.take(kept)
    labels = _label_numbers(test.labels, examples.classes)
    groups = find_groups(test_prints, labels, test.groups)
    overlap = find_overlap(prints, data.groups, test_prints, test.groups)
    method = f"Trained on {len(data):,} images, and scored on the test images."
    result = _assess(
        learner.fit(examples), Examples(inputs, labels, groups, examples.classes), test, method
    )
    result.details |= {"training_images": len(data), "overlapping_images": int(overlap.mask.sum())}
    if overlap.mask.any():
        result.warnings.append(overlap.warning(result.scores.hits))
    return result


def _cross_validate(learner: Learner, examples: Examples, data: LabelledSet) -> Assessment:
    fold_of = assign_folds(examples.labels, examples.groups, FOLDS, learner.seed)
    folds = np.unique(fold_of)
    probabilities = np.empty((len(examples), len(examples.classes)))
    for fold in track(folds, "Cross-validating", len(folds)):
        model = learner.fit(examples.take(fold_of != fold))
        probabilities[fold_of == fold] = _probabilities(model, examples.take(fold_of == fold))
    method = (
        f"Scored by {len(folds)}-fold cross-validation: each image by a model that was neither "
        "trained nor tuned on it. The saved model is trained on all of them."
    )
    scores = _scores(examples, probabilities)
    return Assessment(
        learner.fit(examples), data, scores, method, [], {"training_images": len(data)}
    )


def _hold_out(learner: Learner, examples: Examples, data: LabelledSet) -> Assessment:
    held = hold_out(examples.labels, examples.groups, FOLDS, learner.seed)
    if not held.any():
        raise InputError("no group can be kept out of training to score on; add more, or --test")
    trained = int((~held).sum())
    method = f"Trained and tuned on {trained:,} images, and scored on the rest."
    model, scored = learner.fit(examples.take(~held)), data.take(np.flatnonzero(held).tolist())
    result = _assess(model, examples.take(held), scored, method)
    result.details["training_images"] = trained
    return result


def _assess(
    model: Model,
    examples: Examples,
    data: LabelledSet,
    method: str,
    criteria: Criteria | None = None,
) -> Assessment:
    if not isinstance(model, PyramidModel):
        return Assessment(model, data, _scores(examples, _probabilities(model, examples)), method)
    pyramids = track(model.pyramids(examples.inputs), "Scoring patches", len(examples))
    study = Study.of(
        Explanation(pyramid, model.reading, criteria or Criteria(), label)
        for pyramid, label in zip(pyramids, examples.labels.tolist(), strict=True)
    )
    return Assessment(
        model, data, _scores(examples, study.probabilities[:, -1]), method, study=study
    )


def _probabilities(model: Model, examples: Examples) -> Array:
    logits = [model.logits(batch) for batch in batches(examples.inputs, model.batch_size)]
    return softmax(np.concatenate(logits).astype(float))


def _scores(examples: Examples, probabilities: Array) -> Scores:
    names = [str(name) for name in examples.classes]
    return Scores(names, examples.labels, probabilities, examples.groups)


def _label_numbers(labels: Sequence[str], classes: Array) -> Array:
    numbers = {str(name): index for index, name in enumerate(classes)}
    if unknown := sorted(set(labels) - set(numbers)):
        raise InputError(
            f"the images to score have the class {unknown[0]!r}, which the model does not learn; "
            f"its classes are {', '.join(map(repr, numbers))}"
        )
    return np.array([numbers[label] for label in labels])


def _require_two_objects(examples: Examples) -> None:
    objects = objects_per_class(examples.labels, examples.groups)
    if objects.min() < 2:
        raise InputError(
            f"the class {str(examples.classes[objects.argmin()])!r} has only one distinct image or "
            "group, and it takes one to train on and another to score on; add images, or --test"
        )


def _grouping(data: LabelledSet, groups: Array) -> str:
    count = len(np.unique(groups))
    if any(data.groups):
        return f"Each of the {count:,} groups stayed on one side."
    if count == len(data):
        return "No copies or repeated shots were found."
    return (
        f"Copies and look-alike shots stayed on one side: the {len(data):,} images form "
        f"{count:,} groups."
    )
