"""Training and scoring so that the score can be believed."""

from dataclasses import dataclass, replace

import numpy as np

from smallsight.data.cache import ArrayCache
from smallsight.data.dataset import Dataset
from smallsight.data.fingerprint import Fingerprint
from smallsight.data.groups import find_groups, objects_per_class
from smallsight.data.images import OnError, measure
from smallsight.data.splits import assign_folds, hold_out
from smallsight.errors import ImageError, InputError
from smallsight.evaluation.assessment import (
    Assessment,
    assess,
    label_numbers,
    read_examples,
    scores_of,
)
from smallsight.evaluation.overlap import find_overlap
from smallsight.models.base import Examples, Learner, Model
from smallsight.models.fitting import fit
from smallsight.models.learners import number_classes, read_inputs
from smallsight.models.policy import Target, find_normal
from smallsight.patches.explanation import Verdict
from smallsight.pixels import Array
from smallsight.progress import track

FOLDS = 5


def train(
    learner: Learner,
    data: Dataset,
    test: Dataset | None = None,
    on_error: OnError | None = None,
    normal: str | None = "auto",
    target: Target | None = None,
) -> Assessment:
    """Train on ``data``, and score on ``test`` or else on groups kept out of training."""
    classes, _ = number_classes(np.array(data.labels))  # to refuse before the reading
    if test is not None:
        label_numbers(test.labels, classes)
    kept, inputs, prints, white, seconds = read_inputs(learner, data.paths, on_error)
    data = data.take(kept)
    classes, labels = number_classes(np.array(data.labels))
    groups = find_groups(prints, labels, data.groups, data.paths)
    examples = Examples(
        inputs, labels, groups, classes, find_normal(classes, normal), white, seconds
    )
    run = _Run(learner, target, examples, data, on_error)
    if test is not None:
        return run.on_test(test, prints)
    objects = objects_per_class(labels, groups)
    if objects.min() < 2:
        raise InputError(
            f"the class {str(classes[objects.argmin()])!r} has only one distinct image or group, "
            "and it takes one to train on and another to score on; add images, or --test"
        )
    result = run.cross_validated() if learner.quick else run.held_out()
    result.method += " " + _grouping(data, groups)
    return result


@dataclass(frozen=True)
class _Run:
    learner: Learner
    target: Target | None
    examples: Examples
    data: Dataset
    on_error: OnError | None

    def on_test(self, test: Dataset, prints: list[Fingerprint]) -> Assessment:
        test, scored, test_prints = read_examples(
            self.learner, test, self.examples.classes, self.examples.white, self.on_error
        )
        overlap = find_overlap(
            prints, self.data.groups, test_prints, test.groups, self.data.paths, test.paths
        )
        result = self._fit_and_assess(self.examples, scored, test)
        result.method = f"Trained on {len(self.data):,} images, and scored on the test images."
        result.details["overlapping_images"] = int(overlap.mask.sum())
        if overlap.mask.any():
            unseen = np.isin(result.scored.paths, np.array(test.paths)[~overlap.mask])
            result.warnings.append(overlap.warning(result.scores.hits[unseen]))
        return result

    def held_out(self) -> Assessment:
        examples = self.examples
        held = hold_out(examples.labels, examples.groups, FOLDS, self.learner.seed)
        if not held.any():
            raise InputError(
                "no group can be kept out of training to score on; add more, or --test"
            )
        scored = self.data.take(np.flatnonzero(held).tolist())
        result = self._fit_and_assess(examples.take(~held), examples.take(held), scored)
        result.method = f"Trained and tuned on {(~held).sum():,} images, and scored on the rest."
        return result

    def cross_validated(self) -> Assessment:
        examples = self.examples
        fold_of = assign_folds(examples.labels, examples.groups, FOLDS, self.learner.seed)
        folds, verdicts = np.unique(fold_of), dict[int, Verdict]()
        for fold in track(folds, "Cross-validating", len(folds)):
            held = fold_of == fold
            model = fit(self.learner, examples.take(~held), self.target).model
            judged = model.judge(examples.take(held).inputs)
            verdicts.update(zip(np.flatnonzero(held).tolist(), judged, strict=True))
        model = fit(self.learner, examples, self.target).model
        method = (
            f"Scored by {len(folds)}-fold cross-validation: each image by a model that was neither "
            "trained nor tuned on it. The saved model is trained on all of them."
        )
        scores = scores_of(model, examples, [verdicts[index] for index in range(len(examples))])
        return Assessment(
            model, self.data, scores, method, details={"training_images": len(examples)}
        )

    def _fit_and_assess(self, shown: Examples, scored: Examples, data: Dataset) -> Assessment:
        fitted = fit(self.learner, shown, self.target)
        if not self.learner.quick:
            scored, data = self._prepared_for(fitted.model, scored, data)
        result = assess(fitted.model, scored, data, self.on_error)
        result.choice, result.details["training_images"] = fitted.choice, len(shown)
        return result

    def _prepared_for(
        self, model: Model, scored: Examples, data: Dataset
    ) -> tuple[Examples, Dataset]:
        """A slow learner keeps whole images, and only its model knows what it needs of them."""
        kept, inputs = [], ArrayCache()
        for index, image in enumerate(scored.inputs):
            try:
                inputs.append(measure(image, model.prepare, data.paths[index]))
                kept.append(index)
            except ImageError as error:
                if self.on_error is None or (not kept and index == len(scored) - 1):
                    raise
                self.on_error(error)
        usable = scored.take(np.isin(range(len(scored)), kept))
        return replace(usable, inputs=inputs), data.take(kept)


def _grouping(data: Dataset, groups: Array) -> str:
    count = len(np.unique(groups))
    if any(data.groups):
        return f"Each of the {count:,} groups stayed on one side."
    if count == len(data):
        return "No copies or repeated shots were found."
    return (
        f"Copies and look-alike shots stayed on one side: the {len(data):,} images form "
        f"{count:,} groups."
    )
