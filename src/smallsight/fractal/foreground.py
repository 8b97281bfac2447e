"""Choosing whether the light or the dark pixels of a two-level image are the set."""

import cv2
import numpy as np

from smallsight.pixels import Array

SPARSE = 0.1  # dark pixels that cover less than this are marks on a light ground
INK = 0.25  # the same, inside a light margin. Sierpinski's carpet has more holes than this
SOLID = 0.8  # the most that one solid shape inside a margin covers; more is the inside of a frame
# With its gaps closed, a line drawing covers less than this. Random specks join into one piece
# only at a higher share, so they never pass for a drawing.
LINE_DRAWING = 0.35


def choose_foreground(light: Array, region: Array | None = None) -> str:
    """``"light"``, as ImageJ and PoreSpy take a mask, unless the image shows dark ink on paper.

    Parameters
    ----------
    light
        Booleans of shape (H, W) or (D, H, W): which pixels are the lighter ones.
    region
        Booleans of the same shape: the pixels that are measured.
    """
    measured = light if region is None else light[region]
    dark_share = 1 - np.count_nonzero(measured) / measured.size
    if dark_share < SPARSE:
        return "dark"
    if dark_share > SOLID:
        return "light"
    has_margin = region is None and all(
        light.take((0, -1), axis).all() for axis in range(light.ndim)
    )
    if has_margin and dark_share < INK:
        return "dark"
    if light.ndim == 3:
        return "light"
    dark = ~light if region is None else ~light & region
    if has_margin and _largest_piece(dark.view(np.uint8))[0] > 0.9:
        return "dark"
    return "dark" if is_line_drawing(dark, region) else "light"


def is_line_drawing(mask: Array, region: Array | None = None) -> bool:
    """Whether a set is one large, sparse figure, so that the rest can only be its background.

    Pores, grains and specks are not: there either phase may be the one of interest.
    """
    if mask.ndim != 2:
        return False
    area = mask.size if region is None else np.count_nonzero(region)
    closed = cv2.dilate(mask.view(np.uint8), np.ones((3, 3), np.uint8))
    if not 0 < np.count_nonzero(closed) < LINE_DRAWING * area:
        return False
    share, extent = _largest_piece(closed)
    return share > 0.5 and extent > min(mask.shape) / 4


def _largest_piece(mask: Array) -> tuple[float, int]:
    """The share of a set that its largest connected piece holds, and that piece's extent."""
    pieces = cv2.connectedComponentsWithStats(mask)[2][1:]
    _, _, width, height, area = pieces[pieces[:, cv2.CC_STAT_AREA].argmax()]
    return float(area / pieces[:, cv2.CC_STAT_AREA].sum()), int(max(width, height))
