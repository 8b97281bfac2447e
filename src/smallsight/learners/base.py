"""What every way of training provides."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from smallsight.data.splits import hold_out
from smallsight.learners.examples import Examples
from smallsight.learners.selection import Selection
from smallsight.model.branch import BatchScores, Branch
from smallsight.model.calibration import fit_calibration
from smallsight.model.decision import Decision, Scores
from smallsight.model.patch_scores import CropScorer
from smallsight.model.thresholds import Target
from smallsight.pixels import Array

type Calibrate = Callable[[Scores, Examples], Decision]
"""From the heads' held-out scores for some examples to a decision without a threshold."""

ENOUGH_TO_CALIBRATE, ENOUGH_OF_A_CLASS = 1000, 100  # images; more are better spent on training
USUAL_PARTS, FEWER_PARTS = 6, (4, 3)  # one part in so many validates


def calibrate_heads(scores: Scores, examples: Examples) -> Decision:
    """Weigh heads that all classify."""
    slopes, offsets = fit_calibration(list(scores.values()), examples.labels, examples.groups)
    weights = dict(zip(scores, slopes.tolist(), strict=True))
    return Decision(weights, offsets.tolist(), examples.normal)


def already_calibrated(scores: Scores, examples: Examples) -> Decision:
    """Take a head's scores as they are."""
    return Decision(dict.fromkeys(scores, 1.0), [0.0] * len(examples.classes), examples.normal)


@dataclass(frozen=True)
class Fit:
    """Trained branches, and their scores for the examples that they were not fitted to.

    Attributes
    ----------
    kind
        The model's ``kind``.
    held
        A mask of those examples. With cross-validation it is all of them, each in its turn.
    scores
        A row for each of them.
    calibrate
        How the heads' scores are weighed.
    false_scores
        For a model with patches, the expected false scores.
    crop_scorer
        For a backbone that sees context, what scores its patches.
    selection
        Why this model, where there was a choice.
    clean_up
        Removes what the training has left on disk, once the model is safe.
    """

    kind: str
    branches: tuple[Branch, ...]
    held: Array
    scores: BatchScores
    calibrate: Calibrate = calibrate_heads
    false_scores: Array | None = None
    crop_scorer: CropScorer | None = None
    selection: Selection | None = None
    clean_up: Callable[[], None] = lambda: None


class Learner(Protocol):
    """A way to train a model. All its tuning stays within the examples that it is given."""

    @property
    def cross_validates(self) -> bool:
        """Whether ``fit`` gives every example a held-out score."""

    def fit(self, examples: Examples) -> Fit: ...


def without_cells(scores: dict[str, Array], count: int) -> BatchScores:
    return BatchScores(scores, [{}] * count)


def validation_split(examples: Examples, target: Target | None, seed: int) -> Array:
    """A mask of the groups to calibrate on, for a learner that is too slow to cross-validate.

    It takes as few as will do: a sixth, less of a large set, and up to a third where the target
    rate needs more. A rare class sets the share, so more images of the others never shrink it.
    """
    rarest = int(np.bincount(examples.labels).min())
    most_parts = min(len(examples) // ENOUGH_TO_CALIBRATE, rarest // ENOUGH_OF_A_CLASS)
    for parts in (max(most_parts, USUAL_PARTS), USUAL_PARTS, *FEWER_PARTS):
        held = hold_out(examples.labels, examples.groups, parts, seed)
        if target is None:
            return held
        objects = examples.objects(held & (examples.is_defective == target.concerns_defects))
        if objects >= target.objects_needed:
            return held
    assert target is not None
    target.require_enough(objects)
    return held
