"""Choosing between trained models, on images that none of them was fitted to."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from smallsight.model.calibration import log_loss, soft_targets
from smallsight.pixels import Array

DOUBT = 0.5
"""To be preferred, a loss must be lower by this share over the root of the number of images. More
doubt keeps to the first candidate more often, and follows the noise of few images less."""


class Candidate(NamedTuple):
    name: str
    accuracy: float
    log_loss: float
    beats_guessing: bool


@dataclass(frozen=True)
class Selection:
    """What was chosen, and the figures that it was chosen by."""

    chosen: str
    images: int
    candidates: tuple[Candidate, ...]

    @property
    def sentence(self) -> str:
        figures = "; ".join(
            f"{each.name} {each.accuracy:.1%} and {each.log_loss:.3f}" for each in self.candidates
        )
        return (
            f"Chose the {self.chosen}. Accuracy and log loss on {self.images:,} validation "
            f"images: {figures}."
        )


def select(logits: Mapping[str, Array], labels: Array, fallback: str) -> Selection:
    """Choose by log loss, which few images measure more steadily than they do accuracy.

    Parameters
    ----------
    logits
        For each candidate, in order of preference: shape (images, classes).
    labels
        Shape (images,).
    fallback
        The candidate to take if the first is no better than guessing.
    """
    targets = soft_targets(labels, next(iter(logits.values())).shape[1])
    guessing = log_loss(np.log(targets.mean(axis=0)) + np.zeros_like(targets), targets)
    margin = 1 - DOUBT / len(labels) ** 0.5
    candidates = []
    for name, own in logits.items():
        loss, accuracy = log_loss(own, targets), float((own.argmax(axis=1) == labels).mean())
        candidates.append(Candidate(name, accuracy, loss, loss < margin * guessing))
    best = candidates[0]
    for candidate in candidates[1:]:
        if candidate.log_loss < margin * best.log_loss:
            best = candidate
    chosen = best.name if candidates[0].beats_guessing else fallback
    return Selection(chosen, len(labels), tuple(candidates))
