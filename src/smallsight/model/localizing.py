"""From the scores of an image's cells to its evidence box, its separate defects and a heat map."""

from collections.abc import Sequence
from typing import Any

import cv2
import numpy as np

from smallsight.model.branch import Cells
from smallsight.model.decision import Decision, Scores
from smallsight.patches.evidence import evidence_box
from smallsight.patches.geometry import Geometry
from smallsight.pixels import Array
from smallsight.probability import softmax

type Levels = list[tuple[Array, Geometry]]
"""For each patch size, smallest first: logits of shape (cells, classes), and where they lie."""

RASTER_SIDE = 192  # defects less than about a hundredth of the image apart count as one
HEAT_MAP_SIDE = 48
MOST_DEFECTS = 12
FURTHER_MARGIN, FURTHER_SHARE = 2.0, 0.5
"""A further defect's best cell must pass the threshold by this much in log-odds, since a lone cell
passes by chance more easily than a whole image does. It must also stand out from the image's usual
cell this share as far as the first defect does."""
EXTENT = 0.6  # a defect spans the cells that are this share of the way up to its best one


def cell_logits(decision: Decision, scores: Scores, cells: Cells) -> Levels:
    """The decision's evidence at each cell of one image. This can be traced.

    Heads that see only the whole image give every cell the same score.
    """
    sizes = next(iter(cells.values()), ())
    levels = []
    for size, grid in enumerate(sizes):
        own = {name: _flat(grids[size].values) for name, grids in cells.items()}
        logits = decision.logits({**scores, **own})
        assert grid.geometry is not None
        levels.append((logits, grid.geometry))
    return levels


def _flat(values: Array) -> Array:
    return values.reshape(-1, values.shape[-1])


def locate(levels: Levels, label: Any, shape: Any, corner: tuple[Any, Any]) -> Array:
    """The evidence box as left, top, width and height in the original image. This can be traced.

    ``shape`` is the height and width of the preprocessed image, and ``corner`` its place.
    """
    box = evidence_box(levels, label, (shape[0] * shape[1]).astype(np.float32))
    return np.stack([box[0] + corner[0], box[1] + corner[1], box[2] - box[0], box[3] - box[1]])


def separate_defects(
    decision: Decision, levels: Levels, shape: Sequence[int]
) -> list[tuple[Array, Array]]:
    """Each separate defect of a rejected part, the surest first.

    Returns
    -------
    For each: its box as left, top, right and bottom, and the class probabilities of its best cell.
    """
    logits, geometry = levels[-1]
    odds, cores = decision.defect_odds(logits), geometry.cores()
    order = np.argsort(odds, kind="stable")
    ranks = np.empty(len(odds), np.int64)
    ranks[order] = np.arange(len(odds))
    best_rank = paint(ranks, cores, shape, RASTER_SIDE, background=0)
    owners = order[best_rank]  # the best cell at each place
    raster, usual = odds[owners], float(np.median(odds))
    scale = np.tile(np.divide(shape[::-1], raster.shape[::-1]), 2)
    least = max(
        decision.rejects_from + FURTHER_MARGIN, usual + FURTHER_SHARE * (odds.max() - usual)
    )

    found: list[tuple[Array, Array]] = []
    taken = np.zeros(raster.shape, bool)
    for _ in range(4 * MOST_DEFECTS):
        remaining = np.where(taken, -np.inf, raster)
        peak = np.unravel_index(remaining.argmax(), raster.shape)
        if len(found) == MOST_DEFECTS or (found and remaining[peak] < least):
            break
        is_high = raster >= min(usual + EXTENT * (raster[peak] - usual), raster[peak])
        flooded = is_high.astype(np.uint8)
        start = int(peak[1]), int(peak[0])
        *_, (left, top, width, height) = cv2.floodFill(flooded, None, start, [2], flags=8)
        region = flooded == 2
        if not (region & taken).any():  # otherwise it is the fringe of an earlier one
            corners = np.array([left - 1, top - 1, left + width + 1, top + height + 1]) * scale
            box = np.rint(corners).clip(0, np.tile(shape[::-1], 2)).astype(int)
            found.append((box, softmax(logits[owners[peak]])))
        taken |= region
    return found


def heat_map(
    decision: Decision, levels: Levels, label: int, shape: Sequence[int], corner: tuple[int, int]
) -> Array:
    """Bytes over an original image of this shape: each place's chance of a defect or the label."""
    logits, geometry = levels[-1]
    chances = softmax(logits)
    heat = chances[:, label] if decision.normal is None else 1 - chances[:, decision.normal]
    places = geometry.cores() + np.tile(corner, 2)
    return paint(np.rint(255 * heat).astype(np.uint8), places, shape, HEAT_MAP_SIDE, background=0)


def paint(values: Array, boxes: Array, shape: Sequence[int], side: int, background: int) -> Array:
    """A raster over the image, of at most ``side`` a side, with the greatest value at each place.

    ``values`` has shape (cells,), and ``boxes`` (cells, 4).
    """
    zoom = min(side / max(shape), 1)
    size = np.maximum(np.rint(np.multiply(shape[::-1], zoom)), 1).astype(int)
    corners = np.rint(boxes * np.tile(size / shape[::-1], 2)).astype(int)
    first = corners[:, :2].clip(0, size - 1)
    last = (corners[:, 2:] - 1).clip(first, size - 1)
    raster = np.full(size[::-1], background, values.dtype)
    across, down = np.arange((last - first)[:, 0].max() + 1), range((last - first)[:, 1].max() + 1)
    columns = np.minimum(first[:, :1] + across, last[:, :1])
    for step in down:
        rows = np.minimum(first[:, 1:] + step, last[:, 1:])
        places = (rows * size[0] + columns).ravel()
        np.maximum.at(raster.reshape(-1), places, values.repeat(len(across)))
    return raster
