"""From a learner's branches to a whole model: its calibration, threshold and limits."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import date

import numpy as np

import smallsight
from smallsight.backbones.fractal import FractalBackbone
from smallsight.errors import InputError
from smallsight.learners import frame_limits
from smallsight.learners.base import Fit, Learner, without_cells
from smallsight.learners.examples import Examples
from smallsight.learners.frame_limits import FrameFit, fit_frames
from smallsight.learners.options import Options
from smallsight.model.branch import BatchScores, Branch
from smallsight.model.calibration import log_loss
from smallsight.model.decision import Decision, Limit, Scores
from smallsight.model.model import Frame, Model
from smallsight.model.prediction import Prediction
from smallsight.model.thresholds import FALSE_REJECT, UNKNOWN_ODDS, HeldOutScores, Target

FEW_DEFECTS = 30
"""With fewer distinct ones, their share says little about the line, and others are yet to come."""
DEFAULT_TARGET = Target(FALSE_REJECT, 0.05)
MOST_HELD_OUT = 50_000  # scores that a model keeps, at 9 bytes each


@dataclass(frozen=True)
class Trained:
    """A model, and what is known of it from its training."""

    model: Model
    examples: Examples
    fit: Fit
    frames: FrameFit
    options: Options

    @property
    def validation_loss(self) -> float | None:
        """The cross-entropy on the training images that were held out, if any were."""
        if not self.fit.held.any():
            return None
        targets = np.eye(len(self.examples.classes))[self.examples.labels[self.fit.held]]
        return log_loss(self.model.decision.logits(self.fit.scores.images), targets)

    def out_of_fold(self, heat_maps: bool = False) -> list[Prediction]:
        """A record of every example, for a learner that cross-validates.

        Its scores are from heads that never saw it. Its calibration, threshold and limits are set
        again on the other folds' scores alone.
        """
        examples, folds = self.examples, self.examples.folds(self.options.seed)
        scores = _held_out_scores(self.fit, self.frames)
        shapes = zip(examples.frame_shapes.tolist(), examples.shapes.tolist(), strict=True)
        frames = [Frame(tuple(outer), tuple(inner)) for outer, inner in shapes]
        records: dict[int, Prediction] = {}
        for fold in np.unique(folds):
            own, others = np.flatnonzero(folds == fold), np.flatnonzero(folds != fold)
            about = examples.take(others), self.frames.limits(others), self.options.target
            decision, _ = _decide(self.fit, scores.take(others).images, *about)
            model = replace(self.model, decision=decision)
            found = model.records(scores.take(own), [frames[index] for index in own], heat_maps)
            records.update(zip(own.tolist(), found, strict=True))
        return [records[index] for index in range(len(examples))]


def fit_model(learner: Learner, examples: Examples, options: Options, started: float) -> Trained:
    """Train a model. Too little data for the target rate is refused before the work starts.

    ``started`` is ``time.perf_counter()`` from before the images were read.
    """
    target = options.target
    if target is not None and examples.normal is None:
        raise InputError(f"a {target.kind} rate needs a normal class; name it with --normal")
    if target is not None:
        target.require_enough(examples.objects(examples.is_defective == target.concerns_defects))
    fit = learner.fit(examples)
    frames = fit_frames(examples, options.seed)
    scores = _held_out_scores(fit, frames).images
    decision, held_out = _decide(fit, scores, examples.take(fit.held), frames.limits(), target)
    history = {
        "training_seconds": round(time.perf_counter() - started, 1),
        "trained_on": date.today().isoformat(),
        "version": smallsight.__version__,
    }
    model = Model(
        fit.kind,
        examples.classes,
        examples.preprocessing,
        _with_frame_check(fit.branches, frames, examples.grey),
        decision,
        fit.false_scores,
        held_out,
        history,
        fit.crop_scorer,
    )
    return Trained(model, examples, fit, frames, options)


def _held_out_scores(fit: Fit, frames: FrameFit) -> BatchScores:
    """The learner's held-out scores, and the frame check's for the same images."""
    return fit.scores | without_cells({frame_limits.HEAD: frames.scores[fit.held]}, fit.held.sum())


def _decide(
    fit: Fit, scores: Scores, examples: Examples, limits: Sequence[Limit], target: Target | None
) -> tuple[Decision, HeldOutScores | None]:
    """Calibrate, and set the threshold, on the held-out scores of these examples."""
    decision = fit.calibrate({name: scores[name] for name in fit.scores.images}, examples)
    decision = replace(decision, limits=(*limits, *decision.limits))
    if examples.normal is None or not len(examples):
        return decision, None
    odds = decision.defect_odds(decision.logits(scores))
    odds = np.where(decision.failed_limit(scores), UNKNOWN_ODDS, odds)
    kept = slice(None, None, len(examples) // MOST_HELD_OUT + 1)
    columns = odds.astype(np.float32), examples.is_defective, examples.groups.astype(np.int32)
    held_out = HeldOutScores(*(column[kept] for column in columns))
    if target is not None and held_out.objects(target.concerns_defects):
        return replace(decision, threshold=target.threshold(held_out)), held_out
    if decision.anomaly_head is not None and held_out.objects(defective=True) < FEW_DEFECTS:
        threshold = DEFAULT_TARGET.threshold(held_out, use_gap=False)
        return replace(decision, threshold=threshold), held_out
    return decision, held_out


def _with_frame_check(
    branches: tuple[Branch, ...], frames: FrameFit, grey: bool
) -> tuple[Branch, ...]:
    """The check joins the fractal branch, where there is one, so that its features serve both."""
    backbone, heads = FractalBackbone(grey), {frame_limits.HEAD: frames.head}
    shared = [branch.heads for branch in branches if branch.backbone == backbone]
    others = [branch for branch in branches if branch.backbone != backbone]
    if (area := frames.largest_area) is not None:
        others = [replace(branch, backbone=branch.backbone.up_to_area(area)) for branch in others]
    return (*others, Branch(backbone, {**(shared[0] if shared else {}), **heads}))
