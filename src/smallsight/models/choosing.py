"""Choosing between trained models, on images that none of them was fitted to."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from smallsight.models.base import Examples, Fit
from smallsight.models.calibration import log_loss, soft_targets
from smallsight.pixels import Array

GOOD_ENOUGH, GOOD_ENOUGH_IN_EACH_CLASS = 0.98, 0.9
DOUBT = 0.5  # to be preferred, a loss must be lower by this share over the root of the images


def is_good_enough(fit: Fit, examples: Examples) -> bool:
    labels = examples.labels[fit.held]
    hits = fit.logits.argmax(axis=1) == labels
    weakest = min(hits[labels == label].mean() for label in np.unique(labels))
    return bool(hits.mean() >= GOOD_ENOUGH and weakest >= GOOD_ENOUGH_IN_EACH_CLASS)


def _margin(held: Array) -> float:
    return 1 - DOUBT / float(held.sum()) ** 0.5


def accuracy_on(fit: Fit, examples: Examples, held: Array) -> float:
    return float((fit.logits[held[fit.held]].argmax(axis=1) == examples.labels[held]).mean())


def loss_on(fit: Fit, examples: Examples, held: Array) -> float:
    """Few images measure the log loss more steadily than they do accuracy."""
    targets = soft_targets(examples.labels[held], len(examples.classes))
    return log_loss(fit.logits[held[fit.held]], targets)


def beats_guessing(fit: Fit, examples: Examples) -> bool:
    targets = soft_targets(examples.labels[fit.held], len(examples.classes))
    guessing = log_loss(np.log(targets.mean(axis=0)) + np.zeros_like(targets), targets)
    return log_loss(fit.logits, targets) < _margin(fit.held) * guessing


def best_of(
    candidates: Mapping[str, Fit], examples: Examples, held: Array, chosen: str | None = None
) -> Fit:
    """The candidates come in order of preference. The result says what was chosen, and why."""
    losses = {name: loss_on(fit, examples, held) for name, fit in candidates.items()}
    if chosen is None:
        chosen = next(iter(losses))
        for name in losses:
            chosen = name if losses[name] < _margin(held) * losses[chosen] else chosen
    figures = "; ".join(
        f"{name} {accuracy_on(fit, examples, held):.1%} and {losses[name]:.3f}"
        for name, fit in candidates.items()
    )
    choice = (
        f"Chose the {chosen}. Accuracy and log loss on {held.sum():,} validation images: {figures}."
    )
    return replace(candidates[chosen], choice=f"{choice} {candidates[chosen].choice}".strip())
