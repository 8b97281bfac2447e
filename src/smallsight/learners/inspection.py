"""The default model: one design for good parts alone, for a few defects and for many.

A frozen DINOv2 turns each image into patch tokens. A memory of good parts' tokens finds whatever
is new. As defects are labelled, classifying heads join in: a multiple-instance head on the tokens,
and kernel ridge regression on their mean and on the fractal features.
"""

from dataclasses import dataclass, field
from functools import partial

import numpy as np
from threadpoolctl import threadpool_limits

from smallsight.backbones.dinov2 import CROP_TOKENS
from smallsight.backbones.dinov2_weights import find_weights, read_weights
from smallsight.errors import InputError
from smallsight.heads.kernel_ridge import fit_kernel_ridge
from smallsight.learners.base import Fit, without_cells
from smallsight.learners.examples import Examples
from smallsight.learners.fractal import FractalLearner
from smallsight.learners.fusion import MEMORY, NOVELTY, fuse
from smallsight.learners.memories import CrossFitted, memory_of_all_kinds, memory_of_good_parts
from smallsight.learners.multiple_instance import fit_multiple_instance
from smallsight.learners.options import Options
from smallsight.learners.tokens import Tokens, compute_tokens
from smallsight.model.branch import BatchScores, Branch
from smallsight.model.decision import Decision
from smallsight.model.patch_scores import crop_levels
from smallsight.parallel import ordered_map
from smallsight.parts import Tensors
from smallsight.patches.recognizability import expected_false_scores
from smallsight.pixels import Array
from smallsight.progress import track

LOCAL, MEAN = "patches", "mean-token"
FEWEST_GOOD = 5  # objects; one for each fold
FEWEST_DEFECTS = 2  # objects; one to learn from while the other is scored
WHOLE_IMAGE_HEADS_FROM = 15  # defects; with fewer, those heads learn the parts and not the defects
USUAL_EPOCHS = 16
FEWEST_STEPS, MOST_STEPS = 200, 1200  # of the multiple-instance head; it gets one for each image
BASELINE_IMAGES, BASELINE_DEVIATIONS = 12, 2.0
"""A crop is recognizable where it beats the best crop of a good part by so many deviations."""


@dataclass(frozen=True)
class InspectionLearner:
    options: Options
    weights: Tensors = field(init=False, repr=False)
    cross_validates = True

    def __post_init__(self) -> None:  # so that missing weights are reported before any other work
        object.__setattr__(self, "weights", read_weights(find_weights(self.options.weights)))

    def fit(self, examples: Examples) -> Fit:
        good, defects = (examples.objects(examples.is_defective == x) for x in (False, True))
        if defects < FEWEST_DEFECTS and good < FEWEST_GOOD:
            raise InputError(
                f"the images show {good} distinct good part(s), and it takes {FEWEST_GOOD} to "
                "learn how they vary; 20 are better"
            )
        # The cores are better spent on several images or heads than on one matrix product.
        with threadpool_limits(1, "blas"):
            return self._fit(examples, good, defects)

    def _fit(self, examples: Examples, good: int, defects: int) -> Fit:
        seed, folds = self.options.seed, examples.folds(self.options.seed)
        tokens = compute_tokens(self.weights, examples, seed)
        fitted: dict[str, CrossFitted] = {}
        scores, anomaly = without_cells({}, len(examples)), None
        if good >= FEWEST_GOOD:
            fitted[MEMORY] = memory_of_good_parts(tokens, examples, folds, seed)
            scores = _out_of_fold(tokens, fitted, folds)
            anomaly = [cells[MEMORY][0].values.ravel() for cells in scores.cells]
        if defects >= FEWEST_DEFECTS:
            taught = {LOCAL: self._multiple_instance(tokens, examples, folds, anomaly)}
            if anomaly is not None:
                taught[NOVELTY] = memory_of_all_kinds(tokens, examples, folds, anomaly, seed)
            scores, fitted = scores | _out_of_fold(tokens, taught, folds), fitted | taught
        by_fold = [_branch_without(fold, tokens, fitted) for fold in range(folds.max() + 1)]
        heads = {name: each.head for name, each in fitted.items()}
        other_branches: tuple[Branch, ...] = ()
        if defects >= WHOLE_IMAGE_HEADS_FROM or examples.normal is None:
            means = np.stack(list(ordered_map(lambda x: x.astype("f4").mean(axis=0), tokens.cells)))
            classes = len(examples.classes)
            heads[MEAN], mean_scores = fit_kernel_ridge(
                means, examples.labels, classes, folds, seed
            )
            fractal = FractalLearner(self.options).fit(examples)
            scores = scores | without_cells({MEAN: mean_scores}, len(examples)) | fractal.scores
            other_branches = fractal.branches
        return Fit(
            "inspection",
            (Branch(tokens.backbone, heads), *other_branches),
            np.ones(len(examples), bool),
            scores,
            fuse,
            partial(_false_scores, examples, [by_fold[fold] for fold in folds], scores, seed),
        )

    def _multiple_instance(
        self, tokens: Tokens, examples: Examples, folds: Array, anomaly: list[Array] | None
    ) -> CrossFitted:
        effort = (self.options.epochs or USUAL_EPOCHS) / USUAL_EPOCHS
        shown = min(len(examples), 10 * int(examples.is_defective.sum()))
        steps = int(np.clip(2 * shown, FEWEST_STEPS, MOST_STEPS) * effort) + 1
        about = len(examples.classes), examples.normal, steps, self.options.seed
        head = fit_multiple_instance(tokens.cells, examples.labels, folds, anomaly, *about)
        return CrossFitted(head, [head.member(fold) for fold in range(folds.max() + 1)])


def _out_of_fold(tokens: Tokens, fitted: dict[str, CrossFitted], folds: Array) -> BatchScores:
    """These heads' scores for every example."""

    def score(index: int) -> BatchScores:
        return _branch_without(folds[index], tokens, fitted).apply_heads([tokens.grid(index)])

    each_image = track(ordered_map(score, range(len(folds))), "Cross-validating", len(folds))
    return BatchScores.concatenate(list(each_image))


def _branch_without(fold: int, tokens: Tokens, fitted: dict[str, CrossFitted]) -> Branch:
    return Branch(tokens.backbone, {name: each.by_fold[fold] for name, each in fitted.items()})


def _false_scores(
    examples: Examples, branches: list[Branch], scores: BatchScores, seed: int, decision: Decision
) -> Array:
    """What the best crop of each size scores for a class in images that are not of that class.

    These are the patch paper's expected false scores: shape (sizes, classes). With a normal class
    they are taken on good parts, and the normal class's is the baseline that a defect must beat.
    ``branches`` has, for each example, heads that never saw it.
    """
    normal, classes = examples.normal, len(examples.classes)
    order = np.random.default_rng(seed).permutation(len(examples))
    order = order if normal is None else order[~examples.is_defective[order]]
    chosen = order[: int(np.clip(len(order) // 5, 3, BASELINE_IMAGES))]

    def best_scores(image: Array, index: int) -> list[Array | None]:
        levels = crop_levels(branches[index], decision, image, scores.take([index]))
        return [None if x is None else x.scores.max(axis=(0, 1)) for x in levels]

    images = list(examples.take(chosen).map(np.asarray, "Reading images"))
    each_image = ordered_map(lambda pair: best_scores(*pair), zip(images, chosen, strict=True))
    found = list(track(each_image, "Scoring crops", len(chosen)))
    result = np.zeros((len(CROP_TOKENS), classes), np.float32)
    for size in range(len(CROP_TOKENS)):
        has_size = [place for place, own in enumerate(found) if own[size] is not None]
        if not has_size:
            result[size] = result[size - 1]
            continue
        best = np.array([found[place][size] for place in has_size])
        result[size] = expected_false_scores(best[:, None], examples.labels[chosen[has_size]])[0]
        if normal is not None:
            worst = np.delete(best, normal, axis=1).max(axis=1)
            result[size, normal] = worst.mean() + BASELINE_DEVIATIONS * worst.std()
    return result
