"""An explanation together with the pictures that show it."""

import os
from dataclasses import dataclass

from smallsight.data.images import Source, measure
from smallsight.patches.explanation import Explanation
from smallsight.patches.pyramid import Box
from smallsight.patches.ullman import Node
from smallsight.pixels import Array, shrink_to_fit, to_bytes_or_unit, to_unit

# The longest sides, in pixels. Larger pictures are sharper, and make reports heavier.
PICTURE_SIDE, CROP_SIDE, TREE_SIDE = 320, 512, 128


@dataclass(frozen=True)
class Exhibit:
    """All that is drawn of one image. The pictures are floats from 0 to 1."""

    path: str
    picture: Array
    shape: tuple[int, ...]
    """The original's height and width, to which boxes refer."""
    explanation: Explanation
    crops: dict[Box, Array]
    """The MRP and the best patch one size smaller."""
    tree: list[tuple[Node, list[Array]]]
    """From the whole image to its first MIRC: each crop's picture, and its descendants'."""


def exhibit(source: Source, explanation: Explanation) -> Exhibit:
    """Cut the pictures of an explanation from its image, which is a file or an array."""
    image = measure(source, to_bytes_or_unit)
    boxes = filter(None, (explanation.mrp, explanation.unrecognizable))
    crops = {box: _picture(box.crop(image), CROP_SIDE) for box in boxes}
    tree = []
    for node in explanation.mircs[0].lineage if explanation.mircs else ():
        views = (each.crop.of(image) for each in (node, *node.descendants))
        tree.append((node, [_picture(view, TREE_SIDE) for view in views]))
    path = os.fspath(source) if isinstance(source, str | os.PathLike) else ""
    picture = _picture(image, PICTURE_SIDE)
    return Exhibit(path, picture, image.shape[:2], explanation, crops, tree)


def _picture(pixels: Array, side: int) -> Array:
    """A copy, so that the whole image can be let go. Shrinking first saves memory."""
    return to_unit(shrink_to_fit(pixels, side)).copy()
