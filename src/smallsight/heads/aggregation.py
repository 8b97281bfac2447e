"""The patch paper's head: an image is what its best patch says that it is."""

from collections.abc import Sequence
from dataclasses import dataclass

from smallsight.backbones.base import FeatureGrid
from smallsight.heads.base import Head, HeadScores
from smallsight.patches.aggregation import AGGREGATIONS
from smallsight.pixels import Array


@dataclass(frozen=True, eq=False)
class PatchAggregation(Head):
    """For a network whose features are already class scores. The largest patch size decides.

    Attributes
    ----------
    aggregation
        A key of ``patches.aggregation.AGGREGATIONS``.
    slopes, offsets
        Shapes (sizes,) and (sizes, classes): the calibration of each size's scores.
    """

    aggregation: str
    slopes: Array
    offsets: Array

    def __post_init__(self) -> None:
        if self.aggregation not in AGGREGATIONS or self.slopes.shape != self.offsets.shape[:1]:
            raise ValueError("the settings do not fit the tensors")

    def score(self, grids: Sequence[FeatureGrid]) -> HeadScores:
        first = len(self.slopes) - len(grids)  # the smaller sizes may have been left out
        cells = [
            FeatureGrid(grid.values * self.slopes[size] + self.offsets[size], grid.geometry)
            for size, grid in enumerate(grids, first)
        ]
        located = [grid for grid in cells if grid.geometry is not None]
        return HeadScores(AGGREGATIONS[self.aggregation](cells[-1].values)[None], located)
