"""Fitting memory banks to a set of images: one of good parts, and one of all that is known."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from smallsight.heads.base import Head
from smallsight.heads.memory_bank import ENTRIES, fit_memory_bank
from smallsight.learners.examples import Examples
from smallsight.learners.tokens import Tokens
from smallsight.parallel import ordered_map
from smallsight.pixels import Array

BLOCK_WEIGHTS = (1 / 3, 2 / 3)  # of the backbone's two blocks; the deeper one tells more
SAMPLE = 60_000  # cells that a memory is fitted to; this bounds its time and memory
FEWEST_CELLS = 16  # of an image that is sampled
NOVELTY_ENTRIES, NOVELTY_SAMPLE = 1024, 6000
DEFECT_CELLS, DEFECT_SHARE = 24, 0.5
"""The most anomalous cells of each defective image, and the share that those make up of the sample.
They are repeated to reach it, so that the bank's axes follow them."""


@dataclass(frozen=True)
class CrossFitted:
    """A head that has learnt from all the examples, and for each fold one that has not seen it."""

    head: Head
    by_fold: list[Head]


def memory_of_good_parts(
    tokens: Tokens, examples: Examples, folds: Array, seed: int
) -> CrossFitted:
    cells, images = _good_cells(tokens, examples, SAMPLE, np.random.default_rng(seed))
    return _cross_fit(cells, images, examples, folds, ENTRIES, seed)


def memory_of_all_kinds(
    tokens: Tokens, examples: Examples, folds: Array, anomaly: Sequence[Array], seed: int
) -> CrossFitted:
    """What is far from this bank is like no good part and like no known defect either.

    ``anomaly`` has each example's cells' scores from the memory of good parts.
    """
    random = np.random.default_rng(seed)
    wanted = int(NOVELTY_SAMPLE * DEFECT_SHARE)
    cells, images = _good_cells(tokens, examples, NOVELTY_SAMPLE - wanted, random)
    defective = random.permutation(np.flatnonzero(examples.is_defective))[: wanted // 4]
    worst = [tokens.cells[i][np.argsort(-anomaly[i])[:DEFECT_CELLS]] for i in defective]
    owners = np.repeat(defective, [len(each) for each in worst])
    drawn = np.resize(random.permutation(len(owners)), wanted)
    cells = np.concatenate([cells, np.concatenate(worst)[drawn]])
    images = np.concatenate([images, owners[drawn]])
    return _cross_fit(cells, images, examples, folds, NOVELTY_ENTRIES, seed)


def _good_cells(
    tokens: Tokens, examples: Examples, count: int, random: np.random.Generator
) -> tuple[Array, Array]:
    """Up to ``count`` cells of good parts, and the example that each is from."""
    good = random.permutation(np.flatnonzero(~examples.is_defective))[: count // FEWEST_CELLS]
    samples = []
    for index in good:
        cells = tokens.cells[index]
        samples.append(cells[random.permutation(len(cells))[: count // len(good)]])
    images = np.repeat(good, [len(each) for each in samples])
    return np.concatenate(samples), images


def _cross_fit(
    cells: Array, images: Array, examples: Examples, folds: Array, size: int, seed: int
) -> CrossFitted:
    objects = np.unique(examples.groups[images], return_inverse=True)[1]

    def without(fold: int) -> Head:
        shown = folds[images] != fold
        return fit_memory_bank(cells[shown], objects[shown], BLOCK_WEIGHTS, seed, size)

    head, *by_fold = ordered_map(without, range(-1, folds.max() + 1))
    return CrossFitted(head, by_fold)
