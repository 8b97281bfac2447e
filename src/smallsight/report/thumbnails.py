"""The pictures of a report's gallery, within a budget for the size of the file."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import cv2
import numpy as np

from smallsight.data.images import Source, measure
from smallsight.data.reading import path_of
from smallsight.errors import ImageError
from smallsight.model.model import Model
from smallsight.model.prediction import Prediction
from smallsight.parallel import ordered_map
from smallsight.patches.pyramid import Box
from smallsight.pixels import Array, shrink_to_fit
from smallsight.plots import pictures
from smallsight.progress import track

# Each of these trades what can be seen against the size of the file.
THUMBNAIL_SIDE = 144
THUMBNAIL_PIXELS = 50_000_000  # in all; thumbnails shrink to keep to it, to 70 pixels for 10,000
THUMBNAIL_QUALITY, LARGE_QUALITY = 65, 85
LARGE_SIDE = 1024
LARGE_BYTES = 8_000_000  # for all the larger pictures together
CLOSE_UP_SIDE = 384
HEAT_STEP = 17  # a heat map keeps 16 levels, which compress far better than 256
OUTLINE_SIDE, MOST_OUTLINES = 512, 100

FRACTAL_KINDS = ("fractal", "zfrac-nn")  # the models that decide by fractal dimension alone
MAP_CELLS = 24  # the least number of windows along a map's shorter side, where there is room
MAP_SIDE = 192

type Pictures = dict[str, str]
"""An image's pictures by name. All are data URLs but "outline", which is an SVG path."""


class Subject(NamedTuple):
    """An image to draw, the model's record of it, and a function that reads its true mask."""

    source: Source
    record: Prediction
    true_mask: Callable[[], Array | None] | None = None


def draw_all(model: Model, subjects: Sequence[Subject]) -> Iterator[Pictures]:
    """Yield each image's pictures in order, using all cores.

    Every image gets a "thumbnail", and a "heat" map and an "outline" where it has them. The first
    ones also get a "large" picture, with a "closeUp" or a "fractal" map where those help, until
    ``LARGE_BYTES`` are spent. An image that can no longer be read gets nothing.
    """
    side = min(THUMBNAIL_SIDE, math.isqrt(THUMBNAIL_PIXELS // max(len(subjects), 1)))
    painter = _Painter(model, side, LARGE_BYTES)
    for small, large in track(ordered_map(painter.draw, subjects), "Drawing", len(subjects)):
        # The threads run ahead, so the budget is applied here, where the order is fixed.
        yield small | large if painter.bytes_left > 0 else small
        painter.bytes_left -= sum(map(len, large.values()))


@dataclass
class _Painter:
    model: Model
    thumbnail_side: int
    bytes_left: int

    def draw(self, subject: Subject) -> tuple[Pictures, Pictures]:
        """The pictures that every image gets, and those that count against the budget."""
        scale = partial(
            self.model.preprocessing.white.scaled, is_file=path_of(subject.source) is not None
        )
        try:
            image = measure(subject.source, scale)
        except ImageError:
            return {}, {}
        view = _fitted(image, LARGE_SIDE)
        small = {"thumbnail": _jpeg_url(_fitted(view, self.thumbnail_side), THUMBNAIL_QUALITY)}
        if subject.record.heat_map is not None:
            levels = np.rint(subject.record.heat_map / HEAT_STEP).astype(np.uint8) * HEAT_STEP
            small["heat"] = _png_url(levels)
        if outline := _true_outline(subject):
            small["outline"] = outline
        if self.bytes_left <= 0:
            return small, {}

        is_tiny = max(view.shape[:2]) <= THUMBNAIL_SIDE  # JPEG's blocks would show when enlarged
        large = {"large": _png_url(view) if is_tiny else _jpeg_url(view, LARGE_QUALITY)}
        if subject.record.box is not None and max(image.shape[:2]) > LARGE_SIDE:
            close_up = _fitted(_surroundings(image, subject.record.box), CLOSE_UP_SIDE)
            large["closeUp"] = _jpeg_url(close_up, LARGE_QUALITY)
        if self.model.kind in FRACTAL_KINDS and (drawn := _fractal_map(image)) is not None:
            large["fractal"] = _png_url(drawn)
        return small, large


def _fitted(image: Array, side: int) -> Array:
    """Bytes of at most ``side`` a side, from bytes or from floats where white is 1."""
    small = shrink_to_fit(image, side)
    return small if small.dtype == np.uint8 else pictures.to_bytes(small)


def _jpeg_url(picture: Array, quality: int) -> str:
    settings = [cv2.IMWRITE_JPEG_QUALITY, quality, cv2.IMWRITE_JPEG_OPTIMIZE, 1]
    content = cv2.imencode(".jpg", picture if picture.ndim == 2 else picture[..., ::-1], settings)
    return pictures.data_url(content[1].tobytes(), "image/jpeg")


def _png_url(picture: Array) -> str:
    settings = [cv2.IMWRITE_PNG_COMPRESSION, 6]
    content = cv2.imencode(".png", picture if picture.ndim == 2 else picture[..., ::-1], settings)
    return pictures.data_url(content[1].tobytes(), "image/png")


def _surroundings(image: Array, box: Box) -> Array:
    """The box and what lies around it, which is at least a close-up's side where there is room."""
    across, down = (max((CLOSE_UP_SIDE - side) // 2, 0) for side in (box.width, box.height))
    rows = slice(max(box.top - down, 0), box.top + box.height + down)
    return image[rows, max(box.left - across, 0) : box.left + box.width + across]


def _true_outline(subject: Subject) -> str:
    """An SVG path around the true mask, in the image's pixels. It is empty without a mask."""
    try:
        mask = None if subject.true_mask is None else subject.true_mask()
    except ImageError:
        return ""
    if mask is None:
        return ""
    small = shrink_to_fit(mask.astype(np.float32), OUTLINE_SIDE) > 0  # keeps a one-pixel crack
    contours, _ = cv2.findContours(small.astype(np.uint8), cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE)
    zoom = np.divide(mask.shape[::-1], small.shape[::-1])
    shapes = []
    for contour in sorted(contours, key=len, reverse=True)[:MOST_OUTLINES]:
        corners = (cv2.approxPolyDP(contour, 0.7, closed=True)[:, 0] + 0.5) * zoom
        shapes.append("M" + " ".join(f"{value:g}" for value in corners.round(1).ravel()) + "Z")
    return "".join(shapes)


def _fractal_map(image: Array) -> Array | None:
    """The local fractal dimension in colours, or None for an image too small to have any."""
    from smallsight.fractal.zfrac import dimension_maps, window_sizes

    sizes = window_sizes(image.shape)
    if not sizes:
        return None
    fitting = [size for size in sizes if size * MAP_CELLS <= min(image.shape[:2])]
    window = max(fitting, default=2)
    zoom = MAP_SIDE / max(image.shape[:2])
    height, width = (max(round(side * zoom), 1) for side in image.shape[:2])
    dimensions = dimension_maps(image, [window])[window]
    return pictures.dimension_picture(dimensions, window * zoom, height, width)
