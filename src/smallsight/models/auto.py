"""Choosing between the fractal model, the patch model and their blend, on validation data."""

from dataclasses import dataclass, replace
from typing import ClassVar, cast

import numpy as np

from smallsight.data.shelf import Shelf
from smallsight.models.base import Examples, Fit
from smallsight.models.blend import BlendModel
from smallsight.models.calibration import fit_calibration, log_loss, soft_targets
from smallsight.models.fractal import FractalLearner, FractalModel
from smallsight.models.patch import PatchModel
from smallsight.models.patch_learner import PatchLearner
from smallsight.parallel import ordered_map
from smallsight.pixels import Array

GOOD_ENOUGH, GOOD_ENOUGH_IN_EACH_CLASS = 0.98, 0.9
PATCH_SHARES = (0.75, 0.5, 0.25)
MARGIN = 0.97  # to be preferred, a model that shows less evidence must cut the loss to this


@dataclass(frozen=True)
class AutoLearner:
    quick: ClassVar[bool] = False
    patches: PatchLearner

    @property
    def seed(self) -> int:
        return self.patches.seed

    def prepare(self, image: Array) -> Array:
        return self.patches.prepare(image)

    def validation(self, examples: Examples) -> Array:
        return self.patches.validation(examples)

    def fit(self, examples: Examples) -> Fit:
        learner = FractalLearner(self.patches.grey, self.seed)
        features = Shelf(ordered_map(learner.prepare, examples.inputs))
        fractal = learner.fit(replace(examples, inputs=features))
        hits = fractal.logits.argmax(axis=1) == examples.labels
        weakest = min(hits[examples.labels == label].mean() for label in np.unique(examples.labels))
        if hits.mean() >= GOOD_ENOUGH and weakest >= GOOD_ENOUGH_IN_EACH_CLASS:
            reason = f"it is right on {hits.mean():.1%} in validation, which leaves little to gain"
            return replace(fractal, choice=f"Chose the fractal model: {reason}.")
        if not self.validation(examples).any():
            return replace(fractal, choice="Chose the fractal model: too few images to compare.")
        patch = self.patches.fit(examples)
        return _best(patch, fractal, examples.take(patch.held))


def _best(patch: Fit, fractal: Fit, held: Examples) -> Fit:
    """Compared by log loss, which few images measure more steadily than they do accuracy."""
    texture, targets = fractal.logits[patch.held], soft_targets(held.labels, len(held.classes))
    blends = [_blend(patch, fractal, share, held) for share in PATCH_SHARES]
    blend = min(blends, key=lambda each: log_loss(each.logits, targets))
    candidates = {"patch model": patch, "blend": blend, "fractal model": fractal}
    logits = dict(zip(candidates, (patch.logits, blend.logits, texture), strict=True))
    losses = {name: log_loss(values, targets) for name, values in logits.items()}
    chosen = "patch model"
    for name in candidates:
        if losses[name] < MARGIN * losses[chosen]:
            chosen = name
    guessing = log_loss(np.log(targets.mean(axis=0)) + np.zeros_like(targets), targets)
    if losses["patch model"] > MARGIN * guessing:  # its boxes would mean nothing
        chosen = "fractal model"
    figures = "; ".join(
        f"{name} {(values.argmax(axis=1) == held.labels).mean():.1%} and {losses[name]:.3f}"
        for name, values in logits.items()
    )
    choice = (
        f"Chose the {chosen}. Accuracy and log loss on {len(held):,} validation images: {figures}."
    )
    return replace(candidates[chosen], choice=choice)


def _blend(patch: Fit, fractal: Fit, share: float, held: Examples) -> Fit:
    mixed = share * patch.logits + (1 - share) * fractal.logits[patch.held]
    slope, offsets = fit_calibration(mixed, held.labels, held.groups)
    weights = np.array([share, 1 - share]) * slope
    parts = cast(PatchModel, patch.model), cast(FractalModel, fractal.model)
    model = BlendModel(*parts, weights.astype(np.float32), offsets.astype(np.float32))
    return Fit(model, patch.held, slope * mixed + offsets)
