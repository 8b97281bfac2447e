"""How long a patch model trains, and on what. It never depends on the clock, so runs repeat."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from smallsight.data.cache import ArrayCache
from smallsight.errors import InputError
from smallsight.learners.options import Options
from smallsight.networks.base import TrainableNetwork
from smallsight.networks.one_pass import OnePassNetwork
from smallsight.networks.photo import PhotoNetwork
from smallsight.networks.trunks import STAGES
from smallsight.pixels import Array
from smallsight.training.mining import HardMiningSampler, MiningBudget
from smallsight.training.recipes import PaperRecipe, QuickRecipe, Recipe
from smallsight.training.sampling import Augmentation, Sampler, WholeImageSampler

VIEWS = 900_000  # of small images, over all epochs; more learn better, and take longer
MOST_EPOCHS, PAPER_EPOCHS = 60, PaperRecipe.epochs

PHOTO_EPOCHS = 16
BAGS = 16  # in a batch
MOST_STEPS, FEWEST_STEPS = 140, 40  # in an epoch
SCANNED_PIXELS = 50_000_000  # in an epoch, at the most


class Schedule(NamedTuple):
    sampler: Sampler
    recipe: Recipe
    mirror: list[int]
    """See ``PatchNetwork.mirror``."""


def for_small_images(
    network: TrainableNetwork,
    images: ArrayCache,
    labels: Array,
    augmentation: Augmentation,
    options: Options,
) -> Schedule:
    if options.recipe == "paper":
        sampler = WholeImageSampler(images, labels, network.channels, augmentation)
        return Schedule(
            sampler, PaperRecipe(options.aggregation, options.epochs or PAPER_EPOCHS), []
        )
    augmentation = replace(augmentation, distort=True, hide=True)
    sampler = WholeImageSampler(images, labels, network.channels, augmentation)
    is_one_pass = network.title == OnePassNetwork.title
    epochs = options.epochs or int(np.clip(VIEWS // len(images), 10, MOST_EPOCHS))
    batch = int(np.clip(len(images) // 32, 8, 128 if is_one_pass else 50))
    mirror = [1] if augmentation.mirror and is_one_pass else []
    return Schedule(sampler, QuickRecipe(options.aggregation, epochs, batch), mirror)


def for_photos(
    network: PhotoNetwork,
    images: ArrayCache,
    labels: Array,
    augmentation: Augmentation,
    options: Options,
) -> Schedule:
    steps = min(max(len(images) // 5, FEWEST_STEPS), MOST_STEPS)
    epochs = options.epochs or PHOTO_EPOCHS
    budget = MiningBudget(steps, SCANNED_PIXELS, first_epochs=max(epochs // 7, 1))
    sampler = HardMiningSampler(network, images, labels, augmentation, budget)
    emphasis = tuple(size / network.sizes[-1] for size in network.sizes)  # the largest decides
    recipe = QuickRecipe(options.aggregation, epochs, BAGS, emphasis)
    return Schedule(sampler, recipe, augmentation.axes)


def photo_sizes(shapes: Array, wanted: Sequence[int] | None) -> list[int]:
    """By default those up to 88 pixels that fit in the typical image with room to spare."""
    ladder = list(STAGES)
    if wanted is None:
        return [
            ladder[0],
            *(size for size in ladder[1:3] if 1.5 * size <= np.median(shapes.min(axis=1))),
        ]
    if max(wanted) not in ladder or not set(wanted) <= set(ladder):
        raise InputError(
            f"the photo scorer's patch sizes are {', '.join(map(str, ladder))}; choose from those"
        )
    return [size for size in ladder if size <= max(wanted)]
