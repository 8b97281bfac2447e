"""Training the patch-based classifier."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar

import numpy as np

from smallsight.data.splits import by_turns, hold_out
from smallsight.errors import InputError, require_choice, require_whole
from smallsight.models.base import Examples, Fit
from smallsight.models.calibration import fit_calibration
from smallsight.models.design import SCORERS, Design
from smallsight.models.learners import RECIPES
from smallsight.models.patch import PatchModel, compactly
from smallsight.models.schedules import Schedule, for_photos, for_small_images, photo_sizes
from smallsight.nets import pretrained
from smallsight.nets.checkpoint import Checkpoint
from smallsight.nets.photo import PhotoScorer
from smallsight.nets.training import seeded, train
from smallsight.outputs import PathLike
from smallsight.patches.aggregation import AGGREGATIONS, category_independent
from smallsight.patches.recognizability import expected_false_scores
from smallsight.pixels import Array
from smallsight.progress import track

SMALL_SIDE = 64  # images up to this get a patch at every pixel
LARGEST_WHOLE_SIDE = 128  # for the scorers that train on whole images
ENOUGH_TO_CALIBRATE = 1000


@dataclass(frozen=True)
class PatchLearner:
    """The fields are described under ``PatchClassifier``."""

    quick: ClassVar[bool] = False
    sizes: Sequence[int] | None = None
    scorer: str | None = None
    aggregation: str = "independent"
    recipe: str = "default"
    separate: bool = False
    network: Any = None
    epochs: int | None = None
    grey: bool = False
    seed: int = 0
    checkpoint: PathLike | None = None

    def __post_init__(self) -> None:
        require_choice("scorer", self.scorer, (*SCORERS, None))
        require_choice("aggregation", self.aggregation, AGGREGATIONS)
        require_choice("recipe", self.recipe, RECIPES)
        require_whole("seed", self.seed, 0)
        require_whole("epochs", 1 if self.epochs is None else self.epochs, 1)
        if self.sizes is not None and (np.ndim(self.sizes) != 1 or not len(self.sizes)):
            raise InputError(f"sizes must be a list of patch sides; got {self.sizes!r}")
        for size in () if self.sizes is None else self.sizes:
            require_whole("a patch size", size, 1)
        if self.network is not None and self.scorer not in (None, self._implied_scorer):
            raise InputError(
                f"this network is for the {self._implied_scorer} scorer; leave scorer out"
            )
        _ = self._weights  # so that missing weights are reported before any other work

    @property
    def _is_pretrained(self) -> bool:
        return isinstance(self.network, str | Path)

    @property
    def _implied_scorer(self) -> str | None:
        if self.network is not None:
            return "photo" if self._is_pretrained else "resize"
        return "resize" if self.recipe == "paper" else None

    @cached_property
    def _weights(self) -> Any:
        with seeded(self.seed):
            return pretrained.fetch(str(self.network)) if self._is_pretrained else self.network

    def prepare(self, image: Array) -> Array:
        return compactly(image)

    def validation(self, examples: Examples) -> Array:
        if self.recipe == "paper":
            return np.zeros(len(examples), bool)
        parts = max(len(examples) // ENOUGH_TO_CALIBRATE, 6) * examples.parts // 6
        return hold_out(examples.labels, examples.groups, parts, self.seed)

    def fit(self, examples: Examples) -> Fit:
        design, held = self._design(examples), self.validation(examples)
        shown = examples.take(~held)
        with seeded(self.seed):
            scorer = design.build(len(examples.classes), self._weights, self.recipe != "paper")
        if isinstance(scorer, PhotoScorer):
            schedule = for_photos(scorer, shown, design, self.epochs, self.seed)
        else:
            schedule = for_small_images(shown, design, self.recipe, self.epochs, self.seed)
        design = replace(design, sizes=scorer.sizes, mirror=schedule.mirror)
        train(
            scorer,
            schedule.feed,
            schedule.recipe,
            self.seed,
            self._checkpoint(shown, design, schedule),
        )

        zeros = np.zeros((len(design.sizes), len(examples.classes)), np.float32)
        raw = PatchModel(examples.classes, design, scorer, zeros[:, 0] + 1, zeros, zeros)
        if held.any():
            model, logits = _measured(raw, examples.take(held), calibrate=True)
            return Fit(model, held, logits)
        sample = by_turns(shown.labels, np.random.default_rng(self.seed))[:ENOUGH_TO_CALIBRATE]
        model, logits = _measured(
            raw, shown.take(np.isin(range(len(shown)), sample)), calibrate=False
        )
        return Fit(model, held, logits[:0])

    def _design(self, examples: Examples) -> Design:
        shapes = examples.inputs.shapes
        scorer = self.scorer or self._implied_scorer or (_scorer_for(shapes))
        if self.sizes is not None and max(self.sizes) > shapes.min():
            raise InputError(
                f"the patch size {max(self.sizes)} is larger than the smallest image, whose "
                f"shorter side is {shapes.min()} pixels; choose sizes up to {shapes.min()}"
            )
        colour = not self.grey and any(image.ndim == 3 for image in examples.inputs)
        return Design(
            scorer=scorer,
            sizes=self._photo_sizes(shapes)
            if scorer == "photo"
            else self._small_sizes(shapes, scorer),
            channels=3 if colour else 1,
            aggregation=self.aggregation,
            normal=examples.normal,
            separate=bool(self.separate),
            own_network=self.network is not None and not self._is_pretrained,
            pretrained=pretrained.describe(self._weights) if self._is_pretrained else None,
        )

    def _photo_sizes(self, shapes: Array) -> list[int]:
        if (
            self.separate
            or self.recipe == "paper"
            or (self._is_pretrained and self.sizes is not None)
        ):
            raise InputError(
                "the photo scorer has one network and its own recipe, and a pretrained network has "
                "its own sizes; leave those options out, or choose another scorer"
            )
        return photo_sizes(shapes, self.sizes)

    def _small_sizes(self, shapes: Array, scorer: str) -> list[int]:
        if shapes.max() > LARGEST_WHOLE_SIDE:
            raise InputError(
                f"the {scorer} scorer trains on images of up to {LARGEST_WHOLE_SIDE} pixels, and "
                f"one has a side of {shapes.max()}; shrink them, or use the photo scorer"
            )
        sizes = range(2, shapes.min() + 1, 2) or [1] if self.sizes is None else self.sizes
        if scorer == "one-pass" and (odd := [size for size in sizes if size % 2]):
            raise InputError(f"the one-pass scorer has even sizes only; for {odd[0]}, use resize")
        return sorted(set(map(int, sizes)))

    def _checkpoint(self, shown: Examples, design: Design, schedule: Schedule) -> Checkpoint | None:
        if self.checkpoint is None:
            return None
        digest = hashlib.sha256(
            repr((design, schedule.recipe, self.seed, shown.labels.tolist())).encode()
        )
        for image in shown.inputs:
            digest.update(image.data)
        return Checkpoint(Path(self.checkpoint), digest.hexdigest())


def _scorer_for(shapes: Array) -> str:
    """One-pass sizes end at the smallest image, so it takes small images of about one size."""
    alike = shapes.min() >= max(2, 2 / 3 * np.median(shapes.min(axis=1)))
    return "one-pass" if shapes.max() <= SMALL_SIDE and alike else "photo"


def _measured(raw: PatchModel, examples: Examples, calibrate: bool) -> tuple[PatchModel, Array]:
    """The model with its expected false scores and, if asked, calibrated; and its logits."""
    aggregate = AGGREGATIONS[raw.design.aggregation]
    best, pooled = [], []
    for pyramid in track(raw.pyramids(examples.inputs), "Calibrating", len(examples)):
        best.append([category_independent(level.scores) for level in pyramid])
        pooled.append([aggregate(level.scores) for level in pyramid])
    slopes, offsets, by_size = raw.slopes.copy(), raw.offsets.copy(), np.swapaxes(pooled, 0, 1)
    if calibrate:
        for index, scores in enumerate(by_size):
            slopes[index], offsets[index] = fit_calibration(
                scores, examples.labels, examples.groups
            )
    false_scores = expected_false_scores(slopes[:, None] * best + offsets, examples.labels)
    model = replace(raw, slopes=slopes, offsets=offsets, false_scores=false_scores.astype("f4"))
    if raw.design.aggregation == "winner":  # the offsets may have changed which patch wins
        return model, np.concatenate([model.logits([image]) for image in examples.inputs])
    return model, slopes[-1] * by_size[-1] + offsets[-1]
