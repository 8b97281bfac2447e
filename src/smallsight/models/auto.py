"""Choosing between the fractal model, the patch model and their blend, on validation data."""

from dataclasses import dataclass, replace
from typing import ClassVar, cast

import numpy as np

from smallsight.data.cache import ArrayCache
from smallsight.models.base import Examples, Fit
from smallsight.models.blend import BlendModel
from smallsight.models.calibration import fit_calibration
from smallsight.models.choosing import accuracy_on, beats_guessing, best_of, is_good_enough, loss_on
from smallsight.models.fractal import FractalLearner, FractalModel
from smallsight.models.patch import PatchModel
from smallsight.models.patch_learner import PatchLearner
from smallsight.parallel import ordered_map
from smallsight.pixels import Array

PATCH_SHARES = (0.75, 0.5, 0.25)


@dataclass(frozen=True)
class AutoLearner:
    quick: ClassVar[bool] = False
    patches: PatchLearner
    needs_boxes: bool = False
    """Never choose the fractal model alone."""

    @property
    def seed(self) -> int:
        return self.patches.seed

    def prepare(self, image: Array) -> Array:
        return self.patches.prepare(image)

    def validation(self, examples: Examples) -> Array:
        return self.patches.validation(examples)

    def fit(self, examples: Examples) -> Fit:
        learner = FractalLearner(self.patches.grey, self.seed)
        features = ArrayCache(ordered_map(learner.prepare, examples.inputs))
        fractal = learner.fit(replace(examples, inputs=features))
        if is_good_enough(fractal, examples) and not self.needs_boxes:
            accuracy = accuracy_on(fractal, examples, fractal.held)
            reason = f"it is right on {accuracy:.1%} in validation, which leaves little to gain"
            return replace(fractal, choice=f"Chose the fractal model: {reason}.")
        if not self.validation(examples).any():
            return replace(fractal, choice="Chose the fractal model: too few images to compare.")
        return self.choose(self.patches.fit(examples), fractal, examples)

    def choose(self, patch: Fit, fractal: Fit, examples: Examples) -> Fit:
        blends = (_blend(patch, fractal, share, examples) for share in PATCH_SHARES)
        blend = min(blends, key=lambda each: loss_on(each, examples, patch.held))
        candidates = {"patch model": patch, "blend": blend}
        if self.needs_boxes:
            return best_of(candidates, examples, patch.held)
        # The boxes of a patch model that is no better than guessing would mean nothing.
        forced = None if beats_guessing(patch, examples) else "fractal model"
        return best_of(candidates | {"fractal model": fractal}, examples, patch.held, forced)


def _blend(patch: Fit, fractal: Fit, share: float, examples: Examples) -> Fit:
    mixed, held = share * patch.logits + (1 - share) * fractal.logits[patch.held], patch.held
    slope, offsets = fit_calibration(mixed, examples.labels[held], examples.groups[held])
    weights = np.array([share, 1 - share]) * slope
    parts = cast(PatchModel, patch.model), cast(FractalModel, fractal.model)
    model = BlendModel(*parts, weights.astype(np.float32), offsets.astype(np.float32))
    return Fit(model, held, slope * mixed + offsets, patch.choice)
