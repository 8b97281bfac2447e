"""Training the patch-based classifier."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar

import numpy as np

from smallsight.data.splits import by_turns, hold_out
from smallsight.errors import InputError, require_choice, require_whole
from smallsight.models.base import Examples, Fit
from smallsight.models.design import SCORERS, Design
from smallsight.models.learners import RECIPES
from smallsight.models.patch_fit import patch_fit
from smallsight.models.schedules import PHOTO_EPOCHS, for_photos, for_small_images, photo_sizes
from smallsight.models.symmetry import keeps_labels
from smallsight.models.transfer import fit_with_pretrained
from smallsight.nets.checkpoint import Checkpoint
from smallsight.nets.feed import Variation
from smallsight.nets.photo import PhotoScorer
from smallsight.nets.training import seeded, train
from smallsight.nets.zoo import fetch
from smallsight.outputs import PathLike
from smallsight.patches.aggregation import AGGREGATIONS
from smallsight.patches.pyramid import ScorePyramid
from smallsight.pixels import Array, to_bytes_or_unit
from smallsight.progress import track

SMALL_SIDE = 64  # images up to this get a patch at every pixel
LARGEST_WHOLE_SIDE = 128  # for the scorers that train on whole images
ENOUGH_TO_CALIBRATE = 1000
USUAL_NETWORK = "resnet18.a1_in1k"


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
    pretrained: bool = True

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
        if self._names_network and not self.pretrained:
            raise InputError(
                "a timm network is used for its pretrained weights; leave one option out"
            )
        if self._names_network:
            _ = self._weights  # so that missing weights are reported before any other work

    @property
    def _names_network(self) -> bool:
        return isinstance(self.network, str | Path)

    @property
    def _implied_scorer(self) -> str | None:
        if self.network is not None:
            return "photo" if self._names_network else "resize"
        return "resize" if self.recipe == "paper" else None

    @cached_property
    def _weights(self) -> Any:
        with seeded(self.seed):
            return fetch(self.network or USUAL_NETWORK, otherwise="pass --no-pretrained")

    def prepare(self, image: Array) -> Array:
        return to_bytes_or_unit(image)

    def validation(self, examples: Examples) -> Array:
        if self.recipe == "paper":
            return np.zeros(len(examples), bool)
        parts = max(len(examples) // ENOUGH_TO_CALIBRATE, 6) * examples.parts // 6
        return hold_out(examples.labels, examples.groups, parts, self.seed)

    def fit(self, examples: Examples) -> Fit:
        design, held = self._design(examples), self.validation(examples)
        is_photo = design.scorer == "photo"
        network = self._weights if is_photo and self._wants_pretrained and held.any() else None
        variation = Variation()
        if self.recipe != "paper":
            changes: list[Any] = [np.fliplr, np.flipud, np.rot90] if is_photo else [np.fliplr]
            variation = Variation(*keeps_labels(examples.take(~held), changes, self.seed))

        def from_scratch() -> tuple[Fit, list[ScorePyramid]]:
            return self._from_scratch(design, examples, held, variation)

        if network is None:
            return from_scratch()[0]
        effort = (self.epochs or PHOTO_EPOCHS) / PHOTO_EPOCHS
        return fit_with_pretrained(
            network, design, examples, held, variation, from_scratch, effort, self.seed
        )

    @property
    def _wants_pretrained(self) -> bool:
        """A pretrained network has its own sizes, so asking for others means doing without."""
        return self._names_network or (self.pretrained and self.sizes is None)

    def _from_scratch(
        self, design: Design, examples: Examples, held: Array, variation: Variation
    ) -> tuple[Fit, list[ScorePyramid]]:
        """With the validation images' raw pyramids, if they are photos."""
        shown, network = examples.take(~held), self.network if design.own_network else None
        with seeded(self.seed):
            scorer = design.build(len(examples.classes), network, self.recipe != "paper")
        if isinstance(scorer, PhotoScorer):
            schedule = for_photos(scorer, shown, design, variation, self.epochs)
        else:
            schedule = for_small_images(shown, design, variation, self.recipe, self.epochs)
        design = replace(design, sizes=scorer.sizes, mirror=schedule.mirror)
        settings = (design, schedule.recipe, self.seed)
        checkpoint = Checkpoint.of(self.checkpoint, settings, shown.inputs, shown.labels)
        train(scorer, schedule.feed, schedule.recipe, self.seed, checkpoint)
        design.apply(scorer)
        known = held
        if not held.any():
            sample = by_turns(shown.labels, np.random.default_rng(self.seed))[:ENOUGH_TO_CALIBRATE]
            known = np.isin(range(len(examples)), sample)
        kept: list[ScorePyramid] = []

        def pyramids() -> Iterator[ScorePyramid]:
            found = scorer.scan(examples.take(known).inputs, scorer.sizes)
            for pyramid in track(found, "Calibrating", int(known.sum())):
                yield pyramid
                if isinstance(scorer, PhotoScorer):  # the lower levels' best patches are enough
                    kept.append([*(level.best_only() for level in pyramid[:-1]), pyramid[-1]])

        return patch_fit(design, scorer, examples, known, pyramids(), bool(held.any())), kept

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
            own_network=self.network is not None and not self._names_network,
        )

    def _photo_sizes(self, shapes: Array) -> list[int]:
        if (
            self.separate
            or self.recipe == "paper"
            or (self._names_network and self.sizes is not None)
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


def _scorer_for(shapes: Array) -> str:
    """One-pass sizes end at the smallest image, so it takes small images of about one size."""
    alike = shapes.min() >= max(2, 2 / 3 * np.median(shapes.min(axis=1)))
    return "one-pass" if shapes.max() <= SMALL_SIDE and alike else "photo"
