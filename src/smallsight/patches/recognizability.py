"""When a patch counts as recognizable (patch paper, sections III-A and VI-B1).

Each function takes the scores of one size, (rows, columns, classes), and the class in question,
and gives a value for each patch.
"""

import numpy as np

from smallsight.pixels import Array


def locally_recognizable(scores: Array, label: int) -> Array:
    """Equation 1: the patch's own highest score is for the class."""
    return scores.argmax(axis=-1) == label


def globally_recognizable(scores: Array, label: int) -> Array:
    """Equation 2: its score for the class is above any patch's for any other class."""
    return scores[..., label] > np.delete(scores, label, axis=-1).max()


def patch_confidence(scores: Array, label: int, false_scores: Array) -> Array:
    """The softmax of a patch's score for the class against the other classes' expected maxima.

    A patch's own scores for the other classes are arbitrary where it holds nothing.
    ``false_scores`` has each class's mean best score in images that are not of that class.
    """
    rivals = np.logaddexp.reduce(_without(false_scores, label))
    return 0.5 + 0.5 * np.tanh((scores[..., label] - rivals) / 2)


def q_locally_recognizable(scores: Array, label: int, false_scores: Array, q: float) -> Array:
    """The class wins against the expected false scores, with a confidence above ``q``."""
    wins = scores[..., label] > _without(false_scores, label).max()
    return wins & (patch_confidence(scores, label, false_scores) > q)


def expected_false_scores(best_scores: Array, labels: Array) -> Array:
    """From each image's best scores, (images, sizes, classes), to shape (sizes, classes)."""
    false = labels[:, None, None] != np.arange(best_scores.shape[-1])
    return (best_scores * false).sum(axis=0) / np.maximum(false.sum(axis=0), 1)


def _without(values: Array, index: int) -> Array:
    return np.concatenate([values[:index], values[index + 1 :]])
