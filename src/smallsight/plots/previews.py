"""A small picture of what a fractal measurement saw."""

import cv2
import numpy as np

from smallsight.pixels import Array, shrink_to_fit
from smallsight.plots.pictures import to_bytes

SIDE = 420
OUTSIDE = (244, 226, 190)  # the colour beyond the region of interest


def preview_picture(values: Array, region: Array | None) -> Array:
    """RGB bytes of a set, in black on white, or of grey levels. A volume shows its fullest plane.

    Parameters
    ----------
    values
        Booleans for a set, or else brightness; shape (H, W) or (D, H, W).
    region
        Booleans of the same shape: the pixels that were measured.
    """
    if values.ndim == 3:
        fullest = int(np.count_nonzero(values, axis=(1, 2)).argmax())
        values, region = values[fullest], None if region is None else region[fullest]
    if values.dtype == bool:
        ink = shrink_to_fit(values.astype(np.float32), SIDE)
        grey = 1 - np.sqrt(ink / (ink.max() or 1))  # the root keeps thin lines in sight
    else:
        relief = np.subtract(values, values.min(), dtype=np.float64)
        grey = shrink_to_fit(relief / (relief.max() or 1), SIDE)
    picture = cv2.cvtColor(to_bytes(grey), cv2.COLOR_GRAY2RGB)
    if region is not None:
        picture[shrink_to_fit(region.astype(np.float32), SIDE) < 0.5] = OUTSIDE
    return picture
