"""The score pyramid of an image: every patch scored with nothing of the image outside it.

Minimal recognizable patches and cMIRCs are read from this. The verdict and the evidence box may
use context, and these may not.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from smallsight.backbones.base import SeesContext
from smallsight.model.branch import BatchScores, Branch
from smallsight.model.decision import Decision
from smallsight.model.localizing import cell_logits
from smallsight.patches.geometry import Lattice
from smallsight.patches.pyramid import Level, ScorePyramid
from smallsight.pixels import Array


@dataclass(frozen=True)
class Pyramid:
    """The levels of one image, with what is needed to read them.

    Attributes
    ----------
    false_scores
        Shape (levels, classes): the expected false scores.
    aggregation
        A key of ``patches.aggregation.AGGREGATIONS``.
    is_complete
        Whether the patches cover the whole image.
    """

    levels: ScorePyramid
    false_scores: Array
    aggregation: str = "independent"
    is_complete: bool = True

    def shifted(self, left: int, top: int) -> Self:
        return replace(self, levels=[level.shifted(left, top) for level in self.levels])


def patch_pyramid(
    branch: Branch, decision: Decision, false_scores: Array, pixels: Array, scores: BatchScores
) -> Pyramid:
    """The pyramid of one preprocessed image, given the scores that decided it."""
    if isinstance(branch.backbone, SeesContext):
        return _from_crops(branch, decision, false_scores, pixels, scores)
    ((name, grids),) = scores.cells[0].items()
    levels = [_level(grid.geometry, grid.values) for grid in grids]  # type: ignore[arg-type]
    return Pyramid(levels, false_scores, vars(branch.heads[name])["aggregation"])


def crop_levels(
    branch: Branch, decision: Decision, pixels: Array, scores: BatchScores
) -> Iterator[Level | None]:
    """Yield each size's logits for the crops near the image's most suspect cell, each run alone.

    A size that does not fit in the image gives None.
    """
    assert isinstance(branch.backbone, SeesContext)
    logits, geometry = cell_logits(decision, scores.images, scores.cells[0])[-1]
    evidence = logits[:, decision.decide(scores.images).choice[0]]
    if decision.normal is not None:
        evidence = decision.defect_odds(logits)
    local_heads = {name: branch.heads[name] for name in scores.cells[0].keys() & decision.heads}
    # What the other heads make of the whole image must not reach a crop.
    silent = {name: np.zeros_like(each) for name, each in scores.images.items()}
    for crops in branch.backbone.crop_features(pixels, geometry.cores()[evidence.argmax()]):
        if crops is None:
            yield None
            continue
        lattice, grid = crops
        own = {name: head.score([grid]).images for name, head in local_heads.items()}
        found = decision.logits(silent | own)
        found = found - (0 if decision.normal is None else found[:, [decision.normal]])
        yield _level(lattice, found.reshape(len(lattice.rows), len(lattice.columns), -1))


def _from_crops(
    branch: Branch, decision: Decision, false_scores: Array, pixels: Array, scores: BatchScores
) -> Pyramid:
    """Crops of several sizes, and then the whole image as the largest patch."""
    (height, width), normal = pixels.shape[:2], decision.normal
    levels, baselines = [], []
    crops = crop_levels(branch, decision, pixels, scores)
    for level, baseline in zip(crops, false_scores, strict=True):
        if level is not None:
            if normal is not None:  # a defect must beat what crops of good parts reach
                level.scores[..., normal] = baseline[normal]
            levels.append(level)
            baselines.append(baseline)
    is_complete = all(
        (np.ptp(level.rows), np.ptp(level.columns)) == (height, width) for level in levels
    )
    (whole,) = decision.against_threshold(decision.logits(scores.images))
    rows, columns = np.array([[0, height]]), np.array([[0, width]])
    levels.append(Level(max(height, width), whole[None, None], rows, columns))
    return Pyramid(levels, np.array([*baselines, whole]), is_complete=is_complete)


def _level(lattice: Lattice, scores: Array) -> Level:
    return Level(lattice.size, scores, lattice.rows, lattice.columns)
