"""Training the patch-based classifier."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import ClassVar

import numpy as np

from smallsight.data.splits import hold_out
from smallsight.errors import InputError, require_choice, require_whole
from smallsight.models.base import Examples
from smallsight.models.calibration import fit_calibration
from smallsight.models.learners import RECIPES
from smallsight.models.patch import Design, PatchModel, compactly
from smallsight.models.symmetry import keeps_labels
from smallsight.nets.checkpoint import Checkpoint
from smallsight.nets.feed import Feed, Variation
from smallsight.nets.recipes import PaperRecipe, QuickRecipe, Recipe
from smallsight.nets.resize import NetworkMaker
from smallsight.nets.training import seeded, train
from smallsight.outputs import PathLike
from smallsight.patches.aggregation import AGGREGATIONS, category_independent
from smallsight.patches.recognizability import expected_false_scores
from smallsight.pixels import Array, require_side
from smallsight.progress import track

LARGEST_SIDE = 96  # of training images
VIEWS = 1_000_000  # images shown in a default training, over all its epochs
MOST_EPOCHS = 60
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
    network: NetworkMaker | None = None
    epochs: int | None = None
    grey: bool = False
    seed: int = 0
    checkpoint: PathLike | None = None

    def __post_init__(self) -> None:
        require_choice("scorer", self._scorer, ("one-pass", "resize"))
        require_choice("aggregation", self.aggregation, AGGREGATIONS)
        require_choice("recipe", self.recipe, RECIPES)
        require_whole("seed", self.seed, 0)
        require_whole("epochs", 1 if self.epochs is None else self.epochs, 1)
        if self.sizes is not None and (np.ndim(self.sizes) != 1 or not len(self.sizes)):
            raise InputError(f"sizes must be a list of patch sides; got {self.sizes!r}")
        for size in () if self.sizes is None else self.sizes:
            require_whole("a patch size", size, 1)
            if size % 2 and self._scorer == "one-pass":
                raise InputError(f"the one-pass scorer has even sizes only; for {size}, use resize")
        if self.network is not None and self._scorer != "resize":
            raise InputError("network replaces the resize scorer's; leave scorer out")

    @property
    def _scorer(self) -> str:
        needs_resize = self.recipe == "paper" or self.network is not None
        return self.scorer or ("resize" if needs_resize else "one-pass")

    def prepare(self, image: Array) -> Array:
        require_side(image, 2, "a patch model")
        if max(image.shape[:2]) > LARGEST_SIDE:
            raise InputError(
                f"patch models train on images of up to {LARGEST_SIDE}x{LARGEST_SIDE} pixels, and "
                f"one is {image.shape[1]}x{image.shape[0]}; shrink them, or use the fractal method"
            )
        return compactly(image)

    def fit(self, examples: Examples) -> PatchModel:
        design, ours = self._design(examples), self.recipe == "default"
        held = np.zeros(len(examples), bool)
        if ours:
            parts = max(len(examples) // ENOUGH_TO_CALIBRATE, 6)
            held = hold_out(examples.labels, examples.groups, parts, self.seed)
        shown = examples.take(~held)
        variation = self._variation(shown) if ours else Variation()
        design = replace(design, mirror=variation.mirror and design.scorer == "one-pass")
        recipe = self._recipe(len(shown))
        with seeded(self.seed):
            scorer = design.build(len(examples.classes), self.network, to_edge=ours)
        feed = Feed(shown.inputs, shown.labels, design.channels, variation)
        train(scorer, feed, recipe, self.seed, self._checkpoint(feed, design, recipe))

        zeros = np.zeros((len(design.sizes), len(examples.classes)), np.float32)
        raw = PatchModel(examples.classes, design, scorer, zeros[:, 0] + 1, zeros, zeros)
        if held.any():
            return _measured(raw, examples.take(held), calibrate=True)
        order = np.random.default_rng(self.seed).permutation(len(shown))
        return _measured(raw, shown.take(order < ENOUGH_TO_CALIBRATE), calibrate=False)

    def _design(self, examples: Examples) -> Design:
        side = min(min(image.shape[:2]) for image in examples.inputs)
        sizes = range(2, side + 1, 2) if self.sizes is None else self.sizes
        if max(sizes) > side:
            raise InputError(
                f"the patch size {max(sizes)} is larger than the smallest image, whose shorter "
                f"side is {side} pixels; choose sizes up to {side}"
            )
        colour = not self.grey and any(_has_colour(image) for image in examples.inputs)
        return Design(
            scorer=self._scorer,
            sizes=sorted(set(map(int, sizes))),
            channels=3 if colour else 1,
            aggregation=self.aggregation,
            separate=bool(self.separate),
            own_network=self.network is not None,
            mirror=False,
        )

    def _variation(self, examples: Examples) -> Variation:
        mirror = keeps_labels(examples, np.fliplr, self.seed)
        side = min(min(image.shape[:2]) for image in examples.inputs)
        return Variation(shift=side // 10, mirror=mirror, lighting=True)

    def _recipe(self, images: int) -> Recipe:
        if self.recipe == "paper":
            return PaperRecipe(self.aggregation, self.epochs or PaperRecipe.epochs)
        epochs = self.epochs or int(np.clip(VIEWS // images, 10, MOST_EPOCHS))
        largest = 128 if self._scorer == "one-pass" else 50
        return QuickRecipe(self.aggregation, epochs, int(np.clip(images // 32, 8, largest)))

    def _checkpoint(self, feed: Feed, design: Design, recipe: Recipe) -> Checkpoint | None:
        if self.checkpoint is None:
            return None
        digest = hashlib.sha256(repr((design, recipe, self.seed)).encode())
        for array in (feed.pixels, feed.labels):
            digest.update(array.data)
        return Checkpoint(Path(self.checkpoint), digest.hexdigest())


def _has_colour(image: Array) -> bool:
    return image.ndim == 3 and bool((image != image[..., :1]).any())


def _measured(raw: PatchModel, examples: Examples, calibrate: bool) -> PatchModel:
    """The model with its expected false scores and, if asked, each size calibrated."""
    aggregate = AGGREGATIONS[raw.design.aggregation]
    best, pooled = [], []
    for pyramid in track(raw.pyramids(examples.inputs), "Calibrating", len(examples)):
        best.append([category_independent(level.scores) for level in pyramid])
        pooled.append([aggregate(level.scores) for level in pyramid])
    slopes, offsets = raw.slopes.copy(), raw.offsets.copy()
    if calibrate:
        for index, scores in enumerate(np.swapaxes(pooled, 0, 1)):
            slopes[index], offsets[index] = fit_calibration(scores, examples.labels)
    false_scores = expected_false_scores(slopes[:, None] * best + offsets, examples.labels)
    return replace(raw, slopes=slopes, offsets=offsets, false_scores=false_scores.astype("f4"))
