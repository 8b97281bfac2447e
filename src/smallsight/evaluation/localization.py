"""How often the evidence lies on the defect, where masks say where that is."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from smallsight.data.dataset import Dataset
from smallsight.data.images import OnError
from smallsight.errors import ImageError
from smallsight.model.prediction import Prediction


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
    data: Dataset, records: Sequence[Prediction], on_error: OnError | None
) -> Localization | None:
    """Set each flagged image's evidence box beside its mask, boxes or polygons."""
    hits, areas = [], []
    for index, record in enumerate(records):
        if record.box is None or not data.has_outline(index):
            continue
        try:
            marked = data.true_mask(index, record.shape)
        except ImageError as error:
            if on_error is None:
                raise
            on_error(error)
            continue
        if marked is not None and marked.any():
            hits.append(record.box.crop(marked).any())
            areas.append(record.box.width * record.box.height / marked.size)
    return Localization(len(hits), float(np.mean(hits)), float(np.median(areas))) if hits else None
