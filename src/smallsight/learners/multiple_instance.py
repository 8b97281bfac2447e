"""Training a multiple-instance head in NumPy.

Only an image's best cells get a gradient, so each step first finds those, and then runs the
backward pass on them alone.
"""

from collections.abc import Iterator, Sequence

import numpy as np

from smallsight.data.cache import ArrayCache
from smallsight.heads.multiple_instance import MultipleInstanceHead
from smallsight.heads.pooling import BEST_CELLS
from smallsight.parts import rounded
from smallsight.pixels import Array
from smallsight.probability import softmax
from smallsight.progress import track

UNITS = 64  # of a member; more fit slightly better, and the time grows with them
BATCH = 20  # images
RATE, WARM_UP, DECAY = 3e-3, 20, 1.0
DROPOUT, SMOOTHING = 0.3, 0.05  # of the features, and of the labels; both check overfitting
BALANCE = 0.5  # a class is drawn by its number of images to this power: halfway to even classes
WHITENING = 0.4  # each feature is divided by its deviation to this power
SHORTLIST, FULL_SCAN_EVERY = 48, 3  # between full scans of an image, only its best cells are scored
GUIDANCE = (8.0, 2.0)  # logits for each unit of anomaly score, at the start and at the end
SCALING_IMAGES = 64


def fit_multiple_instance(
    cells: ArrayCache,
    labels: Array,
    folds: Array,
    anomaly: Sequence[Array] | None,
    classes: int,
    normal: int | None,
    steps: int,
    seed: int,
) -> MultipleInstanceHead:
    """Train a member for each fold.

    Parameters
    ----------
    cells
        For each image, shape (cells, features).
    labels, folds
        Shape (images,). Member ``n`` learns from the images whose fold is not ``n``.
    anomaly
        For each image, shape (cells,): how unlike good parts each cell is, if that is known. It
        draws the choice of cells towards the defects, which a few labels alone would not find.
    """
    random, members = np.random.default_rng(seed), int(folds.max()) + 1
    centre, gain = _scaling(cells, random)
    needs_evidence = (np.arange(classes) != normal).astype(np.float32)
    head = _untrained(members, len(centre), needs_evidence, random)
    optimizer = _AdamW(list(vars(head).values()))
    draw_weights = np.bincount(labels)[labels] ** (BALANCE - 1)
    draws = random.choice(len(labels), (steps, BATCH), p=draw_weights / draw_weights.sum())
    targets = np.eye(classes, dtype=np.float32) * (1 - SMOOTHING) + SMOOTHING / classes
    visits, shortlists = np.zeros(len(labels), int), dict[int, Array]()

    def best_cells(image: int, guidance: float) -> Array:
        """Each member's best cells for each class: (members, best, classes, features)."""
        is_full_scan = visits[image] % FULL_SCAN_EVERY == 0
        visits[image] += 1
        rows = slice(None) if is_full_scan else shortlists[image]
        own = (cells[image][rows].astype(np.float32) - centre) * gain
        scores = head.cell_scores(own)
        if anomaly is not None:
            scores += guidance * anomaly[image][rows, None, None]
        if is_full_scan:
            standing = ((scores - scores.mean(axis=0)) * needs_evidence).max(axis=(1, 2))
            shortlists[image] = np.argsort(-standing)[:SHORTLIST]
        ranked = np.argsort(-scores, axis=0)[np.arange(BEST_CELLS) % len(own)]
        return own[ranked.transpose(1, 0, 2)]

    for step, drawn in enumerate(track(draws, "Learning the classes", steps), 1):
        guidance = np.interp(step / steps, (0, 1), GUIDANCE)
        inputs = np.stack([best_cells(image, guidance) for image in drawn], axis=1)
        is_kept = random.random((BATCH, BEST_CELLS, 1, len(centre)), np.float32) > DROPOUT
        inputs *= is_kept / np.float32(1 - DROPOUT)
        is_shown = folds[drawn] != np.arange(members)[:, None]
        found = gradients(head, inputs, targets[labels[drawn]], is_shown, needs_evidence)
        optimizer.step(found, RATE * min(step / WARM_UP, 1) * (1 - step / (steps + 1)))

    # The scaling moves into the first layer, so that the head takes the cells as they are.
    hidden_weights = rounded(head.hidden_weights * gain[:, None])
    hidden_offsets = head.hidden_offsets - (centre @ hidden_weights)[:, None]
    return MultipleInstanceHead(hidden_weights, hidden_offsets, head.weights, head.offsets)


def gradients(
    head: MultipleInstanceHead,
    inputs: Array,
    targets: Array,
    is_shown: Array,
    needs_evidence: Array,
) -> list[Array]:
    """Of the cross-entropy, summed over members and averaged over images, for each of the tensors.

    Parameters
    ----------
    inputs
        Shape (members, images, best, classes, features): the cells that each class's score is the
        mean of.
    targets
        Shape (images, classes).
    is_shown
        Shape (members, images): which images each member may learn from.
    needs_evidence
        Shape (classes,): 0 for the normal class, whose score stays 0.
    """
    members, images, best, classes, features = inputs.shape
    flat_inputs = inputs.reshape(members, -1, features)
    hidden = np.maximum(flat_inputs @ head.hidden_weights + head.hidden_offsets, 0)
    hidden = hidden.reshape(members, images, best, classes, -1)
    pooled, class_weights = hidden.mean(axis=2), head.weights.transpose(0, 2, 1)[:, None]
    logits = (pooled * class_weights).sum(axis=-1) + head.offsets

    by_logits = (softmax(logits) - targets) * needs_evidence * is_shown[..., None] / images
    by_pooled = by_logits[..., None] * class_weights
    by_hidden = ((hidden > 0) * by_pooled[:, :, None] / best).reshape(members, -1, pooled.shape[-1])
    return [
        flat_inputs.transpose(0, 2, 1) @ by_hidden,
        by_hidden.sum(axis=1, keepdims=True),
        (pooled * by_logits[..., None]).sum(axis=1).transpose(0, 2, 1),
        by_logits.sum(axis=1, keepdims=True),
    ]


def _scaling(cells: ArrayCache, random: np.random.Generator) -> tuple[Array, Array]:
    """A centre and a gain that give the features a mean square of 1."""

    def some_cells() -> Iterator[Array]:
        for image in random.permutation(len(cells))[:SCALING_IMAGES]:
            yield random.permutation(cells[image])[:128].astype(np.float32)

    sample = np.concatenate(list(some_cells()))
    deviation = sample.std(axis=0) + np.float32(0.1)
    gain = deviation**-WHITENING
    return sample.mean(axis=0), gain / np.sqrt(np.mean((gain * deviation) ** 2))


def _untrained(
    members: int, features: int, needs_evidence: Array, random: np.random.Generator
) -> MultipleInstanceHead:
    def layer(inputs: int, outputs: int) -> tuple[Array, Array]:
        weights = (
            random.standard_normal((members, inputs, outputs), np.float32) / (4 * inputs) ** 0.5
        )
        return weights, np.zeros((members, 1, outputs), np.float32)

    weights, offsets = layer(UNITS, len(needs_evidence))
    return MultipleInstanceHead(*layer(features, UNITS), weights * needs_evidence, offsets)


class _AdamW:
    """Changes its arrays in place (Loshchilov and Hutter 2019)."""

    MOMENTUM, SQUARE_MOMENTUM = 0.9, 0.99

    def __init__(self, arrays: list[Array]) -> None:
        self.arrays, self.steps = arrays, 0
        self.means = [np.zeros_like(each) for each in arrays]
        self.squares = [np.zeros_like(each) for each in arrays]

    def step(self, gradients: list[Array], rate: float) -> None:
        self.steps += 1
        mean_bias = 1 - self.MOMENTUM**self.steps
        square_bias = 1 - self.SQUARE_MOMENTUM**self.steps
        for array, gradient, mean, square in zip(
            self.arrays, gradients, self.means, self.squares, strict=True
        ):
            mean += (1 - self.MOMENTUM) * (gradient - mean)
            square += (1 - self.SQUARE_MOMENTUM) * (gradient * gradient - square)
            array *= 1 - rate * DECAY
            array -= rate / mean_bias * mean / (np.sqrt(square / square_bias) + 1e-8)
