"""Training for photos on a pretrained network, alone or together with one from scratch."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from typing import Any, cast

import cv2
import numpy as np
import torch

from smallsight.data.cache import ArrayCache
from smallsight.data.splits import assign_folds, by_turns
from smallsight.models.base import Examples, Fit
from smallsight.models.choosing import beats_guessing, best_of, is_good_enough, loss_on
from smallsight.models.design import Design
from smallsight.models.patch import PatchModel
from smallsight.models.patch_fit import patch_fit
from smallsight.nets import pretrained
from smallsight.nets.feed import Variation
from smallsight.nets.heads import Views, fit_heads
from smallsight.nets.joint import JointScorer
from smallsight.nets.photo import PhotoScorer
from smallsight.nets.scorer import place
from smallsight.nets.training import seeded
from smallsight.patches.pyramid import ScorePyramid
from smallsight.pixels import Array, to_unit
from smallsight.progress import track

LARGEST_AREA = 200_000  # of the typical image, as the pretrained network sees it
PIXELS = 540_000_000  # that it runs on, over all views
MOST_VIEWS, MOST_MEMBERS = 6, 6
FEWEST_STEPS, MOST_STEPS = 300, 2500
ZOOM, GAIN = (-0.2, 0.1), 0.2  # of a view, as logs
ENOUGH_TO_LIFT = 500
WEAK = 1.35  # a network from scratch with so many times the loss adds only noise
SCRATCH_SHARES = (0.35, 0.5, 0.65)

FromScratch = Callable[[], tuple[Fit, list[ScorePyramid]]]
"""Trains the other network, and gives its raw scores for the validation images too."""


def fit_with_pretrained(
    network: Any,
    design: Design,
    examples: Examples,
    held: Array,
    variation: Variation,
    from_scratch: FromScratch,
    effort: float,
    seed: int,
) -> Fit:
    """The pretrained network knows what things look like, and the other finds faint, fine marks."""
    frozen, pyramids = _fit_frozen(network, design, examples, held, variation, effort, seed)
    if is_good_enough(frozen, examples):
        return replace(frozen, choice="The pretrained network alone left little to gain.")
    scratch, scratch_pyramids = from_scratch()
    candidates = {"network from scratch": scratch, "pretrained network": frozen}
    own, other = cast(PatchModel, scratch.model), cast(PatchModel, frozen.model)
    joint = JointScorer(
        cast(PhotoScorer, own.scorer), cast(pretrained.PretrainedScorer, other.scorer)
    )
    is_weak = loss_on(scratch, examples, held) > WEAK * loss_on(frozen, examples, held)
    if is_weak or not beats_guessing(frozen, examples) or not joint.is_nested:
        return best_of(candidates, examples, held)
    together = replace(own.design, scorer="joint", pretrained=other.design.pretrained)
    large = [each[-1] for each, is_held in zip(pyramids, held[frozen.held], strict=True) if is_held]

    def joined(share: float) -> Fit:
        joint.weights[:] = torch.tensor([share * own.slopes[-1], (1 - share) * other.slopes[-1]])
        both = ([*a, joint.joined(a[-1], b)] for a, b in zip(scratch_pyramids, large, strict=True))
        return patch_fit(together, joint, examples, held, both)

    share = min(SCRATCH_SHARES, key=lambda share: loss_on(joined(share), examples, held))
    return best_of({"two networks together": joined(share), **candidates}, examples, held)


def _fit_frozen(
    network: Any,
    design: Design,
    examples: Examples,
    held: Array,
    variation: Variation,
    effort: float,
    seed: int,
) -> tuple[Fit, list[ScorePyramid]]:
    random, areas = np.random.default_rng(seed), examples.inputs.shapes.prod(axis=1)
    shrink = 1 << max(int(np.ceil(np.log2(np.median(areas) / LARGEST_AREA) / 2)), 0)
    costs, order = areas / shrink**2, by_turns(examples.labels, random)
    plain_views = 1 + bool(variation.axes)
    affordable = order[plain_views * costs[order].cumsum() <= PIXELS * effort]
    used = held | np.isin(range(len(held)), affordable)
    used[order[: 4 * len(examples.classes)]] = True
    sample = examples.take(used)
    views = int(np.clip(PIXELS * effort // costs.sum(), plain_views, MOST_VIEWS))
    members, folds = min(examples.parts, MOST_MEMBERS), np.zeros(len(sample), int)
    rest = sample.take(~held[used])
    folds[~held[used]] = 1 + assign_folds(rest.labels, rest.groups, members - 1, seed)

    about = pretrained.describe(network, shrink, members)
    design = replace(design, scorer="pretrained", pretrained=about, mirror=variation.axes)
    with seeded(seed):
        scorer = place(
            pretrained.PretrainedScorer(about, design.channels, len(examples.classes), network)
        )
        design.apply(scorer)
        seen = _cells(scorer, sample, _varied(sample, views - plain_views, variation, random))
        whose = np.arange(len(sample))
        whose = np.r_[whose.repeat(plain_views), np.tile(whose, views - plain_views)]
        shown = track(seen, "Running the pretrained network", len(whose))
        cells = ArrayCache(view.clamp(-6e4, 6e4).half().cpu().numpy() for view in shown)
        steps = int(np.clip(len(cells) // 2, FEWEST_STEPS, MOST_STEPS) * min(effort, 1)) + 1
        learnt = Views(cells, sample.labels[whose], folds[whose])
        fit_heads(scorer.heads, learnt, design.normal, steps, seed)

    def plain(index: int) -> torch.Tensor:
        own = np.stack([cells[index * plain_views + view] for view in range(plain_views)], axis=2)
        return torch.from_numpy(own).to(scorer.device).float()

    pyramids = [
        scorer.pyramid(plain(index), shape, scorer.sizes, int(folds[index]))
        for index, shape in enumerate(sample.inputs.shapes.tolist())
    ]
    scorer.heads.lift(map(plain, random.permutation(len(sample))[:ENOUGH_TO_LIFT]))
    return patch_fit(design, scorer, examples, used, pyramids), pyramids


def _cells(
    scorer: pretrained.PretrainedScorer, examples: Examples, varied: Iterable[Array]
) -> Iterator[torch.Tensor]:
    """First each image's views as they are scored, side by side; then the ``varied`` ones."""
    for image in examples.inputs:
        yield from scorer.cells(image, scorer.mirror).unbind(2)
    for view in varied:
        yield scorer.cells(view)[:, :, 0]


def _varied(
    examples: Examples, count: int, variation: Variation, random: np.random.Generator
) -> Iterator[Array]:
    """All the images, ``count`` times. The first two times, each is reversed along one axis."""
    for number in range(count):
        for index, image in enumerate(examples.inputs):
            turn = (number + index) % 2 + 1 if number < 2 else random.integers(4)
            down = -1 if turn & 1 and variation.flip else 1
            across = -1 if turn & 2 and variation.mirror else 1
            zoom, gain = np.exp([random.uniform(*ZOOM), random.uniform(-GAIN, GAIN)]).tolist()
            shape = [max(round(side * zoom), 1) for side in image.shape[1::-1]]
            # Linear blending would smooth away the noise that whole images have.
            view = cv2.resize(image[::down, ::across], shape, interpolation=cv2.INTER_CUBIC)
            yield (view if view.dtype == np.float32 else to_unit(view)) * np.float32(gain)
