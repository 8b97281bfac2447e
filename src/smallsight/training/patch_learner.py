"""Training the patch paper's classifier, with a torch network."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from smallsight.data.splits import by_turns
from smallsight.errors import InputError
from smallsight.learners.base import ENOUGH_TO_CALIBRATE, Fit, validation_split
from smallsight.learners.examples import Examples
from smallsight.learners.options import Options, are_small
from smallsight.networks import zoo
from smallsight.networks.base import TrainableNetwork, seeded
from smallsight.networks.dense import LARGEST_PATCH
from smallsight.networks.one_pass import OnePassNetwork
from smallsight.networks.photo import PhotoNetwork
from smallsight.networks.resize import ResizeNetwork
from smallsight.pixels import Array
from smallsight.progress import track
from smallsight.training.checkpoint import Checkpoint
from smallsight.training.loop import train
from smallsight.training.patch_calibration import calibrate_patches
from smallsight.training.sampling import Augmentation
from smallsight.training.schedules import for_photos, for_small_images, photo_sizes
from smallsight.training.symmetry import keeps_labels
from smallsight.training.transfer import fit_on_frozen_network

USUAL_NETWORK = "resnet18.a1_in1k"


@dataclass(frozen=True)
class PatchLearner:
    options: Options
    cross_validates = False

    def __post_init__(self) -> None:
        options, implied = self.options, self._implied_scorer
        if options.network is not None and options.scorer not in (None, implied):
            raise InputError(f"this network is for the {implied} scorer; leave scorer out")
        if options.names_network and not options.pretrained:
            raise InputError(
                "a timm network is used for its pretrained weights; leave one option out"
            )
        if options.recipe == "paper" and options.target is not None:
            raise InputError(
                "the paper's recipe keeps no images back to set a rate on; leave one out"
            )
        if options.names_network:
            _ = self._timm_network  # so that missing weights are reported before any other work

    def fit(self, examples: Examples) -> Fit:
        options, shapes = self.options, examples.shapes
        scorer = options.scorer or self._implied_scorer
        scorer = scorer or ("one-pass" if are_small(shapes) else "photo")
        sizes = self._sizes(scorer, shapes)
        held, augmentation = np.zeros(len(examples), bool), Augmentation()
        if options.recipe != "paper":
            held = validation_split(examples, options.target, options.seed)
            changes: list[Any] = (
                [np.fliplr, np.flipud, np.rot90] if scorer == "photo" else [np.fliplr]
            )
            augmentation = Augmentation(*keeps_labels(examples.take(~held), changes, options.seed))
        # A pretrained network has its own sizes, so asking for others means doing without.
        if scorer == "photo" and options.pretrained and options.sizes is None and held.any():
            return fit_on_frozen_network(self._timm_network, examples, held, augmentation, options)
        return self._from_scratch(scorer, sizes, examples, held, augmentation)

    @property
    def _implied_scorer(self) -> str | None:
        if self.options.network is not None:
            return "photo" if self.options.names_network else "resize"
        return "resize" if self.options.recipe == "paper" else None

    @cached_property
    def _timm_network(self) -> Any:
        with seeded(self.options.seed):
            return zoo.fetch(
                self.options.network or USUAL_NETWORK, otherwise="pass --no-pretrained"
            )

    def _from_scratch(
        self,
        scorer: str,
        sizes: list[int],
        examples: Examples,
        held: Array,
        augmentation: Augmentation,
    ) -> Fit:
        options, all_images = self.options, examples.cache()
        images, labels = all_images.take(np.flatnonzero(~held)), examples.labels[~held]
        with seeded(options.seed):
            network = self._network(scorer, sizes, examples)
        plan: Any = for_photos if scorer == "photo" else for_small_images
        sampler, recipe, mirror = plan(network, images, labels, augmentation, options)
        run = (scorer, network.contents()[0], mirror, recipe, options.seed)
        checkpoint = Checkpoint.of(options.checkpoint, run, images, labels)
        train(network, sampler, recipe, options.seed, checkpoint)
        network.mirror = mirror  # training has shown the mirror images one at a time

        scanned = held.copy()
        if not held.any():  # the false scores must then come from training images
            order = by_turns(examples.labels, np.random.default_rng(options.seed))
            scanned[order[:ENOUGH_TO_CALIBRATE]] = True
        pyramids = network.scan(all_images.take(np.flatnonzero(scanned)), network.sizes)
        shown = track(pyramids, "Calibrating", int(scanned.sum()))
        about = examples, scanned, shown, bool(held.any())
        fit = calibrate_patches(network, options.aggregation, *about)
        return fit if checkpoint is None else replace(fit, clean_up=checkpoint.remove)

    def _network(self, scorer: str, sizes: list[int], examples: Examples) -> TrainableNetwork:
        options, shape = self.options, (sizes, examples.channels, len(examples.classes))
        if scorer == "photo":
            return PhotoNetwork(*shape, normal=examples.normal)
        if scorer == "one-pass":
            return OnePassNetwork(*shape, bool(options.separate), normal=examples.normal)
        to_edge = options.recipe != "paper"
        return ResizeNetwork(*shape, options.network, to_edge=to_edge, normal=examples.normal)

    def _sizes(self, scorer: str, shapes: Array) -> list[int]:
        options, shortest = self.options, int(shapes.min())
        if options.sizes is not None and max(options.sizes) > shortest:
            raise InputError(
                f"the patch size {max(options.sizes)} is larger than the smallest image, whose "
                f"shorter side is {shortest} pixels; choose sizes up to {shortest}"
            )
        if scorer == "photo":
            has_own_sizes = options.names_network and options.sizes is not None
            if options.separate or options.recipe == "paper" or has_own_sizes:
                raise InputError(
                    "the photo scorer has one network and its own recipe, and a pretrained network "
                    "has its own sizes; leave those options out, or choose another scorer"
                )
            return photo_sizes(shapes, options.sizes)
        if shapes.max() > LARGEST_PATCH:
            raise InputError(
                f"the {scorer} scorer trains on images of up to {LARGEST_PATCH} pixels, and "
                f"one has a side of {shapes.max()}; shrink them, or use the photo scorer"
            )
        sizes = (range(2, shortest + 1, 2) or [1]) if options.sizes is None else options.sizes
        if scorer == "one-pass" and (odd := [size for size in sizes if size % 2]):
            raise InputError(f"the one-pass scorer has even sizes only; for {odd[0]}, use resize")
        return sorted(set(map(int, sizes)))
