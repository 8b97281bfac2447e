"""What a backbone is, and the features that it gives."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Protocol, Self, runtime_checkable

from smallsight.parts import Part
from smallsight.patches.geometry import Geometry, Lattice
from smallsight.pixels import BLUE, RED, Array

if TYPE_CHECKING:
    from smallsight.graph.builder import Graph


@dataclass(frozen=True)
class FeatureGrid:
    """The features of the cells of an image.

    Attributes
    ----------
    values
        Shape (images, cells, features); or (rows, columns, features) on a ``Lattice``.
    geometry
        Where the cells lie, in which case there is one image. None where that is of no
        interest, as when each image is one cell.
    """

    values: Array
    geometry: Geometry | None = None


class Backbone(Part, ABC):
    """Turns an image into grids of features, one for each patch size.

    An image here is preprocessed: (H, W) or (H, W, 3), as bytes or as floats where white is 1.
    """

    batch_size = 64
    """The most images that ``extract`` is given at a time. With 1, images run side by side on
    all cores, heads included."""
    batch_values = 1 << 20
    """A batch also ends once it holds so many prepared values, which bounds its memory."""
    smallest_side = 1
    """Of an image that it can take."""
    input_size: Sequence[int] | None = None
    """The height and width to which every image is resized, if it is."""

    @abstractmethod
    def prepare(self, image: Array) -> Array:
        """The work on one image that may run on any thread. It may raise ``ImageError``."""

    @abstractmethod
    def extract(self, prepared: Sequence[Array], every_size: bool) -> Iterator[list[FeatureGrid]]:
        """Yield the grids of the next image or images, smallest patches first.

        The largest size decides, so without ``every_size`` the others may be left out.
        """

    @abstractmethod
    def describe(self) -> str:
        """What the features are, in a phrase."""

    def up_to_area(self, pixels: float) -> Self:
        """A backbone that may save work on any larger image, whose verdict is ``unknown``."""
        return self


@runtime_checkable
class Exportable(Protocol):
    """A backbone that has an ONNX form."""

    def to_onnx(self, graph: Graph, planes: Any) -> list[FeatureGrid]:
        """Add the nodes for ``prepare`` and ``extract``. ``planes`` has shape (1, 3, H, W)."""


@runtime_checkable
class SeesContext(Protocol):
    """A backbone whose cells depend on the whole image, so that patches must be run alone."""

    def crop_features(
        self, image: Array, around: Array
    ) -> Iterator[tuple[Lattice, FeatureGrid] | None]:
        """Yield, for each patch size, the patches near a cell and the features of each alone.

        ``around`` is that cell's left, top, right and bottom. A size that does not fit in the
        image gives None.
        """


def brightness(planes: Any) -> Any:
    """``pixels.to_grey`` for planes of shape (1, 3, H, W). It gives (1, 1, H, W)."""
    red, green, blue = planes[:, 0:1], planes[:, 1:2], planes[:, 2:3]
    return green + RED * (red - green) + BLUE * (blue - green)
