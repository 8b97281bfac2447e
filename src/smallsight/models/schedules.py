"""How long a patch model trains, and on what. It never depends on the clock, so runs repeat."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import torch

from smallsight.errors import InputError
from smallsight.models.base import Examples
from smallsight.models.design import Design
from smallsight.nets.feed import Feed, Variation, WholeImageFeed
from smallsight.nets.mining import Effort, MiningFeed
from smallsight.nets.photo import PhotoScorer
from smallsight.nets.precision import has_bfloat16
from smallsight.nets.recipes import PaperRecipe, QuickRecipe, Recipe
from smallsight.nets.team import Team
from smallsight.nets.trunks import STAGES
from smallsight.pixels import Array

VIEWS, VIEWS_IF_QUICK = 700_000, 1_450_000  # of small images, over all epochs
MOST_EPOCHS = 60

PHOTO_EPOCHS = 16
BAGS = 16  # in a batch
MOST_STEPS, FEWEST_STEPS = 140, 40  # in an epoch
SCANNED_PIXELS = 50_000_000  # in an epoch, at the most


class Schedule(NamedTuple):
    feed: Feed
    recipe: Recipe
    mirror: list[int]
    """See ``Scorer.mirror``."""


def for_small_images(
    examples: Examples, design: Design, variation: Variation, recipe: str, epochs: int | None
) -> Schedule:
    if recipe != "paper":
        variation = replace(variation, distort=True, hide=True)
    feed = WholeImageFeed(examples.inputs, examples.labels, design.channels, variation)
    if recipe == "paper":
        return Schedule(feed, PaperRecipe(design.aggregation, epochs or PaperRecipe.epochs), [])
    one_pass = design.scorer == "one-pass"
    is_quick = torch.cuda.is_available() or (one_pass and has_bfloat16())
    views = VIEWS_IF_QUICK if Team.join().leader_says(is_quick) else VIEWS
    epochs = epochs or int(np.clip(views // len(examples), 10, MOST_EPOCHS))
    batch = int(np.clip(len(examples) // 32, 8, 128 if one_pass else 50))
    mirror = [1] if variation.mirror and one_pass else []
    return Schedule(feed, QuickRecipe(design.aggregation, epochs, batch), mirror)


def for_photos(
    scorer: PhotoScorer,
    examples: Examples,
    design: Design,
    variation: Variation,
    epochs: int | None,
) -> Schedule:
    steps, epochs = min(max(len(examples) // 5, FEWEST_STEPS), MOST_STEPS), epochs or PHOTO_EPOCHS
    effort = Effort(steps, SCANNED_PIXELS, first_epochs=max(epochs // 7, 1))
    feed = MiningFeed(scorer, examples.inputs, examples.labels, variation, effort)
    emphasis = tuple(size / scorer.sizes[-1] for size in scorer.sizes)  # the largest decides
    return Schedule(feed, QuickRecipe(design.aggregation, epochs, BAGS, emphasis), variation.axes)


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
