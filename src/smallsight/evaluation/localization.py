"""How often the evidence lies on the defect, where masks say where that is."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from smallsight.data.images import OnError, measure
from smallsight.errors import ImageError
from smallsight.patches.pyramid import Box
from smallsight.pixels import Array, to_grey


@dataclass(frozen=True)
class Localization:
    """Over the flagged images that have a mask with something in it."""

    images: int
    on_defect: float
    """The share whose box touches the mask."""
    median_area: float
    """Of the box, as a share of the image."""

    @property
    def sentence(self) -> str:
        return (
            f"The evidence box touches the mask in {self.on_defect:.1%} of {self.images:,} flagged "
            f"images, and its median area is {self.median_area:.1%} of the image."
        )


def localize(
    boxes: Sequence[Box | None], masks: Sequence[str], shapes: Array, on_error: OnError | None
) -> Localization | None:
    def judge(box: Box, shape: tuple[int, ...], mask: Array) -> tuple[bool, float] | None:
        if mask.shape[:2] != shape:
            raise ImageError(f"the mask is not {shape[1]}x{shape[0]} pixels, as its image is")
        plane = to_grey(mask)
        marked = plane > plane.max() / 8  # above the specks that compression leaves
        return (
            (bool(box.crop(marked).any()), box.width * box.height / marked.size)
            if marked.any()
            else None
        )

    results = []
    for box, path, shape in zip(boxes, masks, shapes.tolist(), strict=True):
        if box is None or not path:
            continue
        try:
            results.append(measure(path, partial(judge, box, tuple(shape))))
        except ImageError as error:
            if on_error is None:
                raise
            on_error(error)
    if not (known := [each for each in results if each is not None]):
        return None
    hits, areas = zip(*known, strict=True)
    return Localization(len(known), float(np.mean(hits)), float(np.median(areas)))
