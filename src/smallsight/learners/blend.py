"""Choosing between a patch network, the fractal model and their blend (fractal paper, 4.2.3)."""

from dataclasses import dataclass, replace

import numpy as np

from smallsight.learners.base import Fit, Learner, calibrate_heads
from smallsight.learners.examples import Examples
from smallsight.learners.fractal import FractalLearner
from smallsight.learners.selection import select

PATCH, BLEND, FRACTAL = "patch model", "blend", "fractal model"


@dataclass(frozen=True)
class BlendLearner:
    patches: Learner
    fractal: FractalLearner
    cross_validates = False

    def fit(self, examples: Examples) -> Fit:
        return choose(self.patches.fit(examples), self.fractal.fit(examples), examples)


def choose(patch: Fit, fractal: Fit, examples: Examples) -> Fit:
    """A model that shows less evidence has to win by a margin.

    The boxes of a patch model that is no better than guessing would mean nothing, so the fractal
    model then stands alone. Without validation images, as by the paper's recipe, there is nothing
    to choose by, and the patch model is kept.
    """
    if not patch.held.any():
        return patch
    validation, texture = examples.take(patch.held), fractal.scores.take(np.flatnonzero(patch.held))
    blend = replace(
        patch,
        kind="blend",
        branches=patch.branches + fractal.branches,
        scores=patch.scores | texture,
        calibrate=calibrate_heads,
    )
    fits = {PATCH: patch, BLEND: blend, FRACTAL: replace(fractal, held=patch.held, scores=texture)}
    logits = {
        name: fit.calibrate(fit.scores.images, validation).logits(fit.scores.images)
        for name, fit in fits.items()
    }
    selection = select(logits, validation.labels, fallback=FRACTAL)
    chosen = fractal if selection.chosen == FRACTAL else fits[selection.chosen]
    return replace(chosen, selection=selection, clean_up=patch.clean_up)
