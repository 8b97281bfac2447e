"""What a head is, and the scores that it gives."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass

from smallsight.backbones.base import FeatureGrid
from smallsight.parts import Part
from smallsight.pixels import Array


@dataclass(frozen=True)
class HeadScores:
    """What a head makes of some images.

    Attributes
    ----------
    images
        Shape (images, scores). A head that classifies has a score for each class.
    cells
        The same scores for each cell of a lone image, which say where the evidence lies: a grid
        for each patch size. A head that sees only the whole image has none.
    """

    images: Array
    cells: Sequence[FeatureGrid] = ()


class Head(Part, ABC):
    """Scores a backbone's features.

    ``score`` is also the head's ONNX form: ``export`` calls it with traced values, so it keeps to
    the NumPy functions that ``graph.value`` lists.
    """

    @abstractmethod
    def score(self, grids: Sequence[FeatureGrid]) -> HeadScores:
        """The scores for what ``Backbone.extract`` yields."""
