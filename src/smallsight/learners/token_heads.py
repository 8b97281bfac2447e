"""Fitting the heads that score each token: as many as the labels allow."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from smallsight.heads.base import Head
from smallsight.heads.linear import fit_discriminant
from smallsight.heads.pooling import BEST_CELLS
from smallsight.learners.cross_fitting import CrossFitted, cross_fit, out_of_fold
from smallsight.learners.examples import Examples
from smallsight.learners.fusion import MEMORY
from smallsight.learners.memories import memory_of_good_parts
from smallsight.learners.multiple_instance import fit_multiple_instance
from smallsight.learners.tokens import Tokens
from smallsight.model.branch import BatchScores
from smallsight.pixels import Array

LINEAR, MULTIPLE_INSTANCE = "linear", "patches"
FEWEST_GOOD = 5  # objects; one for each fold
FEWEST_DEFECTS = 2  # objects; one to learn from while the other is scored
MANY_DEFECTS = 15  # objects; with fewer, a flexible head learns those parts and not their defects
BACKGROUND_VIEWS, BACKGROUND_CELLS = 256, 32
"""The linear head sets defects against the most anomalous cells of good parts, since those are what
could be taken for one. More make its covariance surer, and take longer."""
MOST_DEFECTIVE_VIEWS = 2000  # for the linear head, which needs only their mean


@dataclass(frozen=True)
class Supply:
    """How many distinct objects there are to learn from, and so which heads can be fitted."""

    good: int
    defects: int

    @classmethod
    def of(cls, examples: Examples) -> Supply:
        is_defective = examples.is_defective
        return cls(examples.objects(~is_defective), examples.objects(is_defective))

    @property
    def suits_memory(self) -> bool:
        return self.good >= FEWEST_GOOD

    @property
    def suits_linear(self) -> bool:
        return self.suits_memory and self.defects >= FEWEST_DEFECTS

    @property
    def suits_multiple_instance(self) -> bool:
        """Without a memory it is the only head that can be fitted."""
        return self.defects >= MANY_DEFECTS or not self.suits_memory


def fit_token_heads(
    tokens: Tokens, supply: Supply, entries: int, steps: int, seed: int
) -> tuple[dict[str, CrossFitted], BatchScores]:
    """The heads by name, and their out-of-fold scores for every view.

    ``entries`` is the size of the memory bank, and ``steps`` the length of the multiple-instance
    head's training.
    """
    fitted, anomaly, examples = dict[str, CrossFitted](), None, tokens.examples
    if supply.suits_memory:
        fitted[MEMORY] = memory_of_good_parts(tokens, seed, entries)
    scores = out_of_fold(tokens, fitted)
    if supply.suits_memory:
        anomaly = anomaly_of_cells(scores)
    taught = {}
    if anomaly is not None and supply.suits_linear:
        taught[LINEAR] = _linear(tokens, anomaly, seed)
    if supply.suits_multiple_instance:
        about = anomaly, len(examples.classes), examples.normal, steps, seed
        head = fit_multiple_instance(tokens.cells, examples.labels, tokens.folds, *about)
        members = range(tokens.folds.max() + 1)
        taught[MULTIPLE_INSTANCE] = CrossFitted(head, [head.member(each) for each in members])
    return fitted | taught, scores | out_of_fold(tokens, taught)


def anomaly_of_cells(scores: BatchScores) -> list[Array]:
    """For each view, the memory bank's scores: shape (cells,)."""
    return [cells[MEMORY][0].values.ravel() for cells in scores.cells]


def _linear(tokens: Tokens, anomaly: Sequence[Array], seed: int) -> CrossFitted:
    examples = tokens.examples
    order = np.random.default_rng(seed).permutation(len(examples))
    good = order[~examples.is_defective[order]][:BACKGROUND_VIEWS]
    defective = order[examples.is_defective[order]][:MOST_DEFECTIVE_VIEWS]
    good_cells, good_owners = tokens.most_anomalous(good, anomaly, BACKGROUND_CELLS)
    defect_cells, defect_owners = tokens.most_anomalous(defective, anomaly, BEST_CELLS)
    cells = np.concatenate([good_cells, defect_cells])
    owners = np.concatenate([good_owners, defect_owners])
    labels, is_defect = examples.labels[owners], examples.is_defective[owners]

    def fit(shown: Array) -> Head:
        background, own = cells[shown & ~is_defect].astype(np.float32), shown & is_defect
        return fit_discriminant(background, cells[own], labels[own], len(examples.classes))

    return cross_fit(fit, tokens.folds, owners)
