"""The score pyramid of an image: every patch scored with nothing of the image outside it.

Minimal recognizable patches and cMIRCs are read from this. The verdict and the evidence box may
use context, and these may not.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from smallsight.backbones.base import Backbone, SeesContext
from smallsight.heads.base import Head
from smallsight.model.branch import BatchScores, Branch, apply_heads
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


def pyramid_of_cells(branch: Branch, false_scores: Array, scores: BatchScores) -> Pyramid:
    """The pyramid of one image, for a backbone whose cells each see one patch and no more."""
    ((name, grids),) = scores.cells[0].items()
    levels = [_level(grid.geometry, grid.values) for grid in grids]  # type: ignore[arg-type]
    return Pyramid(levels, false_scores, vars(branch.heads[name])["aggregation"])


@dataclass(frozen=True)
class CropScorer:
    """Heads for the features of crops that are run alone, and how their scores are weighed."""

    heads: dict[str, Head]
    decision: Decision

    def levels(self, backbone: Backbone, pixels: Array, around: Array) -> Iterator[Level | None]:
        """Yield each size's logits for the crops near a cell, or None if it does not fit."""
        assert isinstance(backbone, SeesContext)
        normal = self.decision.normal
        for crops in backbone.crop_features(pixels, around):
            if crops is None:
                yield None
                continue
            lattice, grid = crops
            logits = self.decision.logits(apply_heads(self.heads, [grid]).images)
            logits = logits - (0 if normal is None else logits[:, [normal]])
            yield _level(lattice, logits.reshape(len(lattice.rows), len(lattice.columns), -1))

    def pyramid(
        self,
        backbone: Backbone,
        decision: Decision,
        false_scores: Array,
        pixels: Array,
        scores: BatchScores,
    ) -> Pyramid:
        """Crops of several sizes, and then the whole image as the largest patch.

        ``decision`` is the model's own, and ``scores`` are those from which it judged the image.
        """
        (height, width), normal = pixels.shape[:2], decision.normal
        levels, baselines = [], []
        crops = self.levels(backbone, pixels, most_suspect_cell(decision, scores))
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


def most_suspect_cell(decision: Decision, scores: BatchScores) -> Array:
    """Left, top, right and bottom of the one image's cell with the most evidence.

    That is evidence for any defect or, without a normal class, for the likeliest class.
    """
    logits, geometry = cell_logits(decision, scores.images, scores.cells[0])[-1]
    if decision.normal is None:
        evidence = logits[:, decision.logits(scores.images).argmax()]
    else:
        evidence = decision.defect_odds(logits)
    return geometry.cores()[evidence.argmax()]


def _level(lattice: Lattice, scores: Array) -> Level:
    return Level(lattice.size, scores, lattice.rows, lattice.columns)
