"""The box rule: which patch is shown as the evidence for a verdict. It can be traced to ONNX."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from smallsight.patches.geometry import Geometry
from smallsight.pixels import Array

LARGEST_SHARE = 0.1
"""Of the image's area. A larger box is surer to hold the defect, and says less about its place."""


def evidence_box(levels: Sequence[tuple[Array, Geometry]], label: Any, image_area: Any) -> Array:
    """The best patch for a class at the size that decides, or a smaller one if that is too large.

    The box shrinks size by size while it covers over ``LARGEST_SHARE`` of the image, but only as
    long as the class still wins at every size on the way.

    Parameters
    ----------
    levels
        For each patch size, smallest first: scores of shape (cells, classes), and their places.
    label
        The index of the class.

    Returns
    -------
    Shape (4,): left, top, right and bottom.
    """
    box: Any = None
    for scores, geometry in reversed(levels):
        best_cell = np.take(scores, label, axis=1).argmax(axis=0)
        candidate = geometry.boxes(best_cell[None])[0]
        wins = scores.max(axis=0).argmax(axis=0) == label
        if box is None:
            box, still_wins = candidate, wins
            continue
        area = ((box[2] - box[0]) * (box[3] - box[1])).astype(np.float32)
        still_wins = still_wins & wins
        box = np.where(still_wins & (area > image_area * LARGEST_SHARE), candidate, box)
    return box
