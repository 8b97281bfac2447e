"""Which answers are wrong and in what way, and which labels are likely to be wrong themselves."""

import numpy as np

from smallsight.evaluation.metrics import Metrics
from smallsight.pixels import Array

ESCAPE, FALSE_REJECT, WRONG_CLASS = "escape", "false reject", "wrong class"
LEAST_PROBABILITY = 1e-300  # keeps logarithms finite


def error_kinds(scores: Metrics) -> list[str]:
    """For each image, ``ESCAPE``, ``FALSE_REJECT``, ``WRONG_CLASS``, or "" if it is right."""
    cases = [scores.hits, scores.predictions == scores.normal, scores.labels == scores.normal]
    return np.select(cases, ["", ESCAPE, FALSE_REJECT], WRONG_CLASS).tolist()


def label_doubts(scores: Metrics) -> Array:
    """How strongly the model disagrees with each label: shape (images,).

    It is the log-odds of the likeliest other class against the label, which is known as the margin.
    A model that never saw an image seldom contradicts a right label with confidence, so the wrong
    labels gather at the top. A kind of defect that the model has not learnt is contradicted only
    by the normal class.
    """
    rows = np.arange(len(scores.labels))
    others = scores.probabilities.copy()
    own = others[rows, scores.labels]
    others[rows, scores.labels] = 0
    rival = others.max(axis=1)
    if scores.normal is not None:
        is_unseen = np.isin(scores.labels, scores.unseen)
        any_defect = np.delete(scores.probabilities, scores.normal, axis=1).sum(axis=1)
        own = np.where(is_unseen, any_defect, own)
        rival = np.where(is_unseen, scores.probabilities[:, scores.normal], rival)
    return np.log(rival + LEAST_PROBABILITY) - np.log(own + LEAST_PROBABILITY)
