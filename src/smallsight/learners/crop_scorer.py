"""Teaching the inspection model to score crops that are run through the backbone alone.

Without its context, a small crop gives other tokens than the same place in the whole image. So the
heads are fitted a second time, to crops.
"""

from dataclasses import replace

import numpy as np

from smallsight.backbones.dinov2 import CROP_TOKENS, DinoBackbone
from smallsight.data.cache import ArrayCache
from smallsight.data.splits import by_turns
from smallsight.learners.cross_fitting import heads_without
from smallsight.learners.examples import FOLDS, Examples
from smallsight.learners.fusion import fuse
from smallsight.learners.token_heads import Supply, fit_token_heads
from smallsight.learners.tokens import Tokens
from smallsight.model.branch import BatchScores
from smallsight.model.patch_scores import CropScorer, most_suspect_cell
from smallsight.patches.geometry import Lattice
from smallsight.patches.recognizability import expected_false_scores
from smallsight.pixels import Array

SAMPLED_IMAGES, MEMORY_ENTRIES, MOST_STEPS = 240, 1024, 400  # more learn better, and take longer
BASELINE_IMAGES, BASELINE_DEVIATIONS = 12, 2.0
"""A crop is recognizable where it beats the best crop of a good part by so many deviations."""


def fit_crop_scorer(
    backbone: DinoBackbone, examples: Examples, scores: BatchScores, seed: int
) -> tuple[CropScorer, Array]:
    """The scorer and its expected false scores, given the examples' out-of-fold scores."""
    folds, decision = examples.folds(seed), fuse(scores.images, examples)
    chosen = _sample(examples, folds, seed)
    sample, folds = examples.take(chosen), folds[chosen]
    suspects = [most_suspect_cell(decision, scores.take([index])) for index in chosen]

    def crops_of(image: Array, index: int) -> list[Array]:
        random = np.random.default_rng([seed, index])
        return [x.astype(np.int8) for x in backbone.sample_crops(image, suspects[index], random)]

    by_image = list(sample.map_numbered(crops_of, "Sampling crops"))
    owners = np.repeat(np.arange(len(sample)), [len(sizes) for sizes in by_image])
    cells = ArrayCache(each for sizes in by_image for each in sizes)
    # A head gives the scores of cells only if they have places. Those play no part here.
    nowhere = Lattice(0, np.zeros((0, 2), int), np.zeros((0, 2), int))
    tokens = Tokens(cells, [nowhere] * len(cells), sample.take(owners), folds[owners])
    steps = min(len(cells), MOST_STEPS)
    fitted, own = fit_token_heads(tokens, Supply.of(examples), MEMORY_ENTRIES, steps, seed)
    heads = {name: each.head for name, each in fitted.items()}
    scorer = CropScorer(heads, fuse(own.images, tokens.examples))

    # With a normal class, the false scores are taken on good parts.
    usual = np.flatnonzero(sample.is_usual)
    baseline = usual[: np.clip(len(usual) // 5, 3, BASELINE_IMAGES)]

    def best_scores(image: Array, place: int) -> list[Array | None]:
        index = baseline[place]
        unseen = replace(scorer, heads=heads_without(folds[index], fitted))
        levels = unseen.levels(backbone, image, suspects[index])
        return [None if each is None else each.scores.max(axis=(0, 1)) for each in levels]

    shown = sample.take(baseline)
    return scorer, _false_scores(list(shown.map_numbered(best_scores, "Scoring crops")), shown)


def _sample(examples: Examples, folds: Array, seed: int) -> Array:
    """The indices of a few examples, of every class and fold. Up to half are good parts."""
    order = by_turns(examples.labels * FOLDS + folds, np.random.default_rng(seed))
    if examples.normal is None:
        return order[:SAMPLED_IMAGES]
    halves = (order[examples.is_defective[order] == each] for each in (False, True))
    return np.concatenate([half[: SAMPLED_IMAGES // 2] for half in halves])


def _false_scores(found: list[list[Array | None]], examples: Examples) -> Array:
    """What the best crop of each size scores for a class in images that are not of that class.

    These are the patch paper's expected false scores: shape (sizes, classes). The normal class's
    is the baseline that a defect must beat. ``found`` has each example's best scores at each size.
    """
    result = np.zeros((len(CROP_TOKENS), len(examples.classes)), np.float32)
    for size in range(len(CROP_TOKENS)):
        has_size = [place for place, own in enumerate(found) if own[size] is not None]
        if not has_size:
            result[size] = result[size - 1]
            continue
        best = np.array([found[place][size] for place in has_size])
        result[size] = expected_false_scores(best[:, None], examples.labels[has_size])[0]
        if examples.normal is not None:
            worst = np.delete(best, examples.normal, axis=1).max(axis=1)
            result[size, examples.normal] = worst.mean() + BASELINE_DEVIATIONS * worst.std()
    return result
