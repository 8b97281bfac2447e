"""Fitting memory banks to a set of images: one of good parts, and one of all that is known."""

from collections.abc import Sequence

import numpy as np

from smallsight.heads.base import Head
from smallsight.heads.memory_bank import fit_memory_bank
from smallsight.learners.cross_fitting import CrossFitted, cross_fit
from smallsight.learners.tokens import Tokens
from smallsight.pixels import Array

BLOCK_WEIGHTS = (1 / 3, 2 / 3)  # of the backbone's two blocks; the deeper one tells more
CELLS_AN_ENTRY = 15  # that a memory is fitted to; this bounds its time and memory
FEWEST_CELLS = 16  # of an image that is sampled
NOVELTY_ENTRIES, NOVELTY_SAMPLE = 1024, 6000
DEFECT_CELLS, DEFECT_SHARE = 24, 0.5
"""The most anomalous cells of each defective image, and the share that those make up of the sample.
They are repeated to reach it, so that the bank's axes follow them."""


def memory_of_good_parts(tokens: Tokens, seed: int, entries: int) -> CrossFitted:
    cells, owners = _good_cells(tokens, CELLS_AN_ENTRY * entries, np.random.default_rng(seed))
    return _fit_banks(tokens, cells, owners, entries, seed)


def memory_of_all_kinds(tokens: Tokens, anomaly: Sequence[Array], seed: int) -> CrossFitted:
    """What is far from this bank is like no good part and like no known defect either.

    ``anomaly`` has each view's cells' scores from the memory of good parts.
    """
    random = np.random.default_rng(seed)
    wanted = int(NOVELTY_SAMPLE * DEFECT_SHARE)
    cells, owners = _good_cells(tokens, NOVELTY_SAMPLE - wanted, random)
    defective = random.permutation(np.flatnonzero(tokens.examples.is_defective))[: wanted // 4]
    worst, worst_owners = tokens.most_anomalous(defective, anomaly, DEFECT_CELLS)
    drawn = np.resize(random.permutation(len(worst_owners)), wanted)
    cells = np.concatenate([cells, worst[drawn]])
    owners = np.concatenate([owners, worst_owners[drawn]])
    return _fit_banks(tokens, cells, owners, NOVELTY_ENTRIES, seed)


def _good_cells(tokens: Tokens, count: int, random: np.random.Generator) -> tuple[Array, Array]:
    """Up to ``count`` cells of good parts, and the view that each is from."""
    good = np.flatnonzero(~tokens.examples.is_defective)
    good = random.permutation(good)[: count // FEWEST_CELLS]
    samples = []
    for index in good.tolist():
        cells = tokens.cells[index]
        samples.append(cells[random.permutation(len(cells))[: count // len(good)]])
    owners = np.repeat(good, [len(each) for each in samples])
    return np.concatenate(samples), owners


def _fit_banks(tokens: Tokens, cells: Array, owners: Array, entries: int, seed: int) -> CrossFitted:
    objects = np.unique(tokens.examples.groups[owners], return_inverse=True)[1]

    def fit(shown: Array) -> Head:
        return fit_memory_bank(cells[shown], objects[shown], BLOCK_WEIGHTS, seed, entries)

    return cross_fit(fit, tokens.folds, owners)
