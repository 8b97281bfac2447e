"""The minimal recognizable patch, and the confidence curve (patch paper, sections V-A and VI-A).

The arrays here have one value for each patch size, smallest first.
"""

from typing import NamedTuple

import numpy as np

from smallsight.pixels import Array

RULES = ("stable", "literal")


class Drop(NamedTuple):
    """A fall in confidence, from patches of ``size`` to the next smaller."""

    size: int
    amount: float


def minimal_level(right: Array, rule: str) -> int | None:
    """The index of the MRP's size, given at which sizes the image is classified right.

    The ``"literal"`` rule is the paper's: the smallest size that is right. With few classes that is
    often luck, so the ``"stable"`` rule also asks that every larger size be right.
    """
    if rule == "stable":
        right = np.logical_and.accumulate(right[::-1])[::-1]
    return int(right.argmax()) if right.any() else None


def maximal_drop(sizes: list[int], confidence: Array) -> Drop | None:
    if len(sizes) < 2:
        return None
    drops = np.diff(confidence)
    return Drop(sizes[int(drops.argmax()) + 1], float(drops.max()))
