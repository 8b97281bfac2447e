"""Training a model, and scoring it so that the score can be believed."""

import os
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any

import numpy as np

from smallsight.data.dataset import Dataset
from smallsight.data.fingerprint import Fingerprint
from smallsight.data.groups import DOUBT, objects_per_class
from smallsight.data.images import OnError
from smallsight.data.labels import is_normal_name
from smallsight.data.layouts import read_test_data, read_training_data
from smallsight.data.splits import hold_out
from smallsight.errors import InputError
from smallsight.evaluation.assessment import Assessment, assess, assess_records, unseen_classes
from smallsight.evaluation.overlap import find_overlap
from smallsight.learners.base import Learner
from smallsight.learners.examples import FOLDS, Examples, read_examples
from smallsight.learners.fitting import DEFAULT_TARGET, Trained, fit_model
from smallsight.learners.options import Options
from smallsight.outputs import PathLike, check_outputs, weight_files
from smallsight.parallel import is_leader
from smallsight.workflows.evaluate import group_images
from smallsight.workflows.methods import Method
from smallsight.workflows.results import Evaluation
from smallsight.workflows.skipping import SkipLog


def train(
    data: Any,
    output: PathLike | None = None,
    *,
    test: Any = None,
    report: PathLike | None = None,
    columns: Mapping[str, str] | None = None,
    on_error: OnError | None = None,
    **options: Any,
) -> Evaluation:
    """Train a model and score it on images that it has not seen, as ``smallsight train`` does.

    Parameters
    ----------
    data
        A folder or a table, or a list of them. A plain folder of images holds good parts.
    output, report
        Where to write the model and its report, if anywhere. Both are checked before the work.
    test
        Images to score on. By default the score comes from groups that are kept out of training.
    columns
        A table's own headers for ``"path"``, ``"label"``, ``"group"`` or ``"mask"``.
    on_error
        Is called with the ``ImageError`` of each image that is skipped. By default it is logged.
    **options
        The command's options, such as ``method``, ``normal``, ``miss_rate`` and ``region``.
        ``smallsight.Options`` describes them all.

    Returns
    -------
    Evaluation
        With ``model``, ``metrics``, ``table()``, ``as_dict()`` and ``write_report(path)``.
    """
    if strange := options.keys() - {field.name for field in fields(Options)}:
        raise InputError(f"train has no option {min(strange)!r}; see smallsight.Options")
    chosen, skipped = Options(**options), SkipLog(on_error)
    training, scored = read_sets(data, test, columns, chosen.normal)
    outputs = [None if path is None else Path(path) for path in (output, report)]
    check_outputs(outputs, inputs_of(training, scored, chosen))
    assessment, clean_up = train_and_score(Method.of(chosen), training, scored, skipped)
    result = Evaluation.of(assessment, skipped)
    result.name_sources(data if test is None else test)
    if is_leader():
        if output is not None:
            result.save(output)
        clean_up()
        if report is not None:
            result.write_report(report)
    return result


def read_sets(
    data: Any, test: Any, columns: Mapping[str, str] | None, normal: Any
) -> tuple[Dataset, Dataset | None]:
    """The images to train on, and those to score on if there are any."""
    named = None if normal in (None, "auto") else str(normal)
    training, scored = (
        (data, None) if isinstance(data, Dataset) else read_training_data(data, columns, named)
    )
    if test is None:
        return training, scored
    usual = [label for label in set(training.labels) if is_normal_name(label)]
    named = named or (usual[0] if len(usual) == 1 else None)
    return training, test if isinstance(test, Dataset) else read_test_data(test, columns, named)


def inputs_of(training: Dataset, scored: Dataset | None, options: Options) -> list[PathLike]:
    """Every file that a training reads, which no output may replace."""
    named = (options.network, options.weights, options.region)
    given = [file for x in named if isinstance(x, str | os.PathLike) for file in weight_files(x)]
    return [*training.files, *(scored.files if scored else ()), *given]


def train_and_score(
    method: Method, data: Dataset, test: Dataset | None, on_error: OnError | None
) -> tuple[Assessment, Callable[[], None]]:
    """The assessment, and what removes the training's checkpoint once the model is safe."""
    started, labels = time.perf_counter(), np.array(data.labels)
    examples, kept, prints = read_examples(
        data.paths, labels, data.groups, method.options, on_error
    )
    learner = method.learner_for(examples)
    run = _Run(learner, method.options, examples, data.take(kept), on_error, started)
    if test is not None:
        trained, result = run.on_test(test, prints)
    else:
        trained, result = run.cross_validated() if learner.cross_validates else run.held_out()
        result.method += " " + _grouping(run.data, examples)
    result.selection = trained.fit.selection
    result.details["training_images"] = len(trained.examples)
    result.details["validation_loss"] = trained.validation_loss
    result.warnings += [DOUBT] if examples.has_doubtful_groups else []
    result.warnings += _threshold_warnings(trained)
    return result, trained.fit.clean_up


@dataclass(frozen=True)
class _Run:
    """The three ways to score a training. ``data`` holds the same images as ``examples``."""

    learner: Learner
    options: Options
    examples: Examples
    data: Dataset
    on_error: OnError | None
    started: float

    def on_test(self, test: Dataset, prints: list[Fingerprint]) -> tuple[Trained, Assessment]:
        unseen_classes(test.labels, self.examples.classes.tolist(), self.examples.normal)
        trained = self._fit(self.examples)
        test, groups, test_prints = group_images(test, self.on_error)
        sources = self.data.paths, test.paths
        overlap = find_overlap(prints, self.data.groups, test_prints, test.groups, *sources)
        result = assess(trained.model, test, groups, self.on_error)
        result.method = f"Trained on {len(self.data):,} images, and scored on the test images."
        result.details["overlapping_images"] = int(overlap.mask.sum())
        if overlap.mask.any():
            is_new = np.isin(result.data.paths, np.array(test.paths)[~overlap.mask])
            result.warnings.append(overlap.warning(result.metrics.hits[is_new]))
        return trained, result

    def held_out(self) -> tuple[Trained, Assessment]:
        examples = self.examples
        self._require_two_objects_a_class()
        held = hold_out(examples.labels, examples.groups, FOLDS, self.options.seed)
        if not held.any():
            raise InputError(
                "no group can be kept out of training to score on; add more, or --test"
            )
        trained, scored = self._fit(examples.take(~held)), self.data.take(np.flatnonzero(held))
        result = assess(trained.model, scored, examples.groups[held], self.on_error)
        result.method = f"Trained and tuned on {(~held).sum():,} images, and scored on the rest."
        return trained, result

    def cross_validated(self) -> tuple[Trained, Assessment]:
        if self.examples.normal is None:  # a rare defect can still be told from good parts
            self._require_two_objects_a_class()
        trained = self._fit(self.examples)
        records, groups = trained.out_of_fold(heat_maps=True), self.examples.groups
        result = assess_records(trained.model, self.data, records, groups, self.on_error)
        result.method = (
            f"Scored by {min(FOLDS, len(set(groups)))}-fold cross-validation: each image by a "
            "model that was not trained on it. The saved model learns from all of them."
        )
        return trained, result

    def _fit(self, examples: Examples) -> Trained:
        return fit_model(self.learner, examples, self.options, self.started)

    def _require_two_objects_a_class(self) -> None:
        objects = objects_per_class(self.examples.labels, self.examples.groups)
        if objects.min() < 2:
            raise InputError(
                f"the class {str(self.examples.classes[objects.argmin()])!r} has only one distinct "
                "image or group, and it takes one to train on and another to score on; add "
                "images, or --test"
            )


def _grouping(data: Dataset, examples: Examples) -> str:
    count = len(np.unique(examples.groups))
    if any(data.groups):
        return f"Each of the {count:,} groups stayed on one side."
    if count == len(data) and examples.has_doubtful_groups:
        return "Each image was taken for an object of its own."
    if count == len(data):
        return "No copies or repeated shots were found."
    return (
        f"Copies and look-alike shots stayed on one side: the {len(data):,} images form "
        f"{count:,} groups."
    )


def _threshold_warnings(trained: Trained) -> list[str]:
    model, needed = trained.model, DEFAULT_TARGET.objects_needed
    is_by_default = trained.options.target is None and model.decision.threshold is not None
    if not is_by_default or model.held_out is None:
        return []
    if (good := model.held_out.objects(defective=False)) >= needed:
        return []
    return [
        f"With {good} distinct good parts, about {1 / (good + 1):.0%} of new good parts may be "
        f"rejected. It takes {needed} to hold that to {DEFAULT_TARGET.rate:.0%}."
    ]
