"""The default model: one design for good parts alone, for a few defects and for many.

A frozen DINOv2 turns each image into patch tokens. A memory of good parts' tokens finds whatever
is new. As defects are labelled, classifying heads join in: first a linear one, and then a
multiple-instance head, and kernel ridge regression on the mean token and on the fractal features.
"""

from dataclasses import dataclass, field

import numpy as np
from threadpoolctl import threadpool_limits

from smallsight.backbones.dinov2_weights import find_weights, read_weights
from smallsight.errors import InputError
from smallsight.heads.kernel_ridge import fit_kernel_ridge
from smallsight.learners.base import Fit, without_cells
from smallsight.learners.crop_scorer import fit_crop_scorer
from smallsight.learners.cross_fitting import out_of_fold
from smallsight.learners.examples import Examples
from smallsight.learners.fractal import FractalLearner
from smallsight.learners.fusion import NOVELTY, fuse
from smallsight.learners.memories import memory_of_all_kinds
from smallsight.learners.options import Options
from smallsight.learners.token_heads import (
    FEWEST_DEFECTS,
    FEWEST_GOOD,
    MANY_DEFECTS,
    Supply,
    anomaly_of_cells,
    fit_token_heads,
)
from smallsight.learners.tokens import compute_tokens, fit_backbone
from smallsight.model.branch import Branch
from smallsight.parallel import ordered_map
from smallsight.parts import Tensors
from smallsight.pixels import Array

MEAN = "mean-token"
MEMORY_ENTRIES = 4096  # more remember rarer looks, and the time to score an image grows with them
USUAL_EPOCHS = 16
FEWEST_STEPS, MOST_STEPS = 200, 1200  # of the multiple-instance head; it gets two for each image
ENOUGH_VIEWS = 4000  # a smaller set gets second views, which check overfitting


@dataclass(frozen=True)
class InspectionLearner:
    options: Options
    weights: Tensors = field(init=False, repr=False)
    cross_validates = True

    def __post_init__(self) -> None:  # so that missing weights are reported before any other work
        object.__setattr__(self, "weights", read_weights(find_weights(self.options.weights)))

    def fit(self, examples: Examples) -> Fit:
        supply = Supply.of(examples)
        if supply.defects < FEWEST_DEFECTS and not supply.suits_memory:
            raise InputError(
                f"the images show {supply.good} distinct good part(s), and it takes {FEWEST_GOOD} "
                "to learn how they vary; 20 are better"
            )
        # The cores are better spent on several images or heads than on one matrix product.
        with threadpool_limits(1, "blas"):
            return self._fit(examples, supply)

    def _fit(self, examples: Examples, supply: Supply) -> Fit:
        seed, first_views = self.options.seed, np.arange(len(examples))
        backbone = fit_backbone(self.weights, examples, seed)
        tokens = compute_tokens(backbone, examples, self._seen_twice(examples, supply), seed)
        fitted, scores = fit_token_heads(
            tokens, supply, MEMORY_ENTRIES, self._steps(examples), seed
        )
        tokens, scores = tokens.take(first_views), scores.take(first_views)
        if supply.suits_linear:
            novelty = {NOVELTY: memory_of_all_kinds(tokens, anomaly_of_cells(scores), seed)}
            scores, fitted = scores | out_of_fold(tokens, novelty), fitted | novelty
        heads = {name: each.head for name, each in fitted.items()}
        other_branches: tuple[Branch, ...] = ()
        if supply.defects >= MANY_DEFECTS or examples.normal is None:
            means = np.stack(list(ordered_map(lambda x: x.astype("f4").mean(axis=0), tokens.cells)))
            about = examples.labels, len(examples.classes), tokens.folds, seed
            heads[MEAN], mean_scores = fit_kernel_ridge(means, *about)
            fractal = FractalLearner(self.options).fit(examples)
            scores = scores | without_cells({MEAN: mean_scores}, len(examples)) | fractal.scores
            other_branches = fractal.branches
        crop_scorer, false_scores = fit_crop_scorer(backbone, examples, scores, seed)
        branches, held = (Branch(backbone, heads), *other_branches), np.ones(len(examples), bool)
        return Fit("inspection", branches, held, scores, fuse, false_scores, crop_scorer)

    def _seen_twice(self, examples: Examples, supply: Supply) -> Array:
        """The examples that get a second view. They are of all classes, so it is no cue to one."""
        count = max(ENOUGH_VIEWS - len(examples), 0) if supply.suits_multiple_instance else 0
        return np.sort(np.random.default_rng(self.options.seed).permutation(len(examples))[:count])

    def _steps(self, examples: Examples) -> int:
        effort = (self.options.epochs or USUAL_EPOCHS) / USUAL_EPOCHS
        shown = min(len(examples), 10 * int(examples.is_defective.sum()))
        return int(np.clip(2 * shown, FEWEST_STEPS, MOST_STEPS) * effort) + 1
