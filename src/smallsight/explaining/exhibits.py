"""An explanation together with the pictures that show it."""

from dataclasses import dataclass

from smallsight.data.images import Source, measure
from smallsight.patches.explanation import Explanation
from smallsight.patches.pyramid import Box
from smallsight.patches.ullman import Node
from smallsight.pixels import Array, shrink_to_fit, to_unit

PICTURE_SIDE = 320


@dataclass(frozen=True)
class Exhibit:
    path: str
    picture: Array
    shape: tuple[int, ...]
    """The original's height and width, to which boxes refer."""
    explanation: Explanation
    crops: dict[Box, Array]
    """The MRP and the patch below it, at full resolution."""
    tree: list[tuple[Node, list[Array]]]
    """From the whole image to its first MIRC: each crop's picture, and its descendants'."""


def exhibit(source: Source, explanation: Explanation) -> Exhibit:
    image, path = measure(source, to_unit), source if isinstance(source, str) else ""
    boxes = filter(None, (explanation.mrp, explanation.unrecognizable))
    crops = {box: box.crop(image).copy() for box in boxes}
    tree = [
        (
            node,
            [shrink_to_fit(each.crop.of(image), 128).copy() for each in (node, *node.descendants)],
        )
        for node in (explanation.mircs[0].lineage if explanation.mircs else ())
    ]
    picture = shrink_to_fit(image, PICTURE_SIDE)
    return Exhibit(path, picture, image.shape[:2], explanation, crops, tree)
