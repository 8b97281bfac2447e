"""Boxes and polygons that say where the defects of an image are."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from smallsight.data.labels import is_normal_name
from smallsight.errors import ImageError
from smallsight.pixels import Array

type Polygon = tuple[float, ...]
"""Its corners, as x1, y1, x2, y2, and so on."""

SUBPIXEL_BITS = 4  # of the corners that OpenCV draws; more would overflow on very wide images
ASPECT_TOLERANCE = 0.02  # room for the rounding of a resized image's sides, but not for a crop
ROUNDING = 0.01  # pixels by which an edge may cross into a pixel without marking it


@dataclass(frozen=True)
class Annotation:
    """One marked object in an image.

    Attributes
    ----------
    label : str
        Its kind.
    box : (left, top, width, height)
        Its bounds.
    polygons : tuple of Polygon
        Its outline, in one or more pieces. Without any, the box is the outline.
    relative : bool
        Whether the coordinates are fractions of the image's sides, and not pixels.
    image_shape : (height, width) or None
        The size of the image on which it was drawn, where that is recorded.
    """

    label: str
    box: tuple[float, float, float, float]
    polygons: tuple[Polygon, ...] = ()
    relative: bool = False
    image_shape: tuple[int, int] | None = None

    @classmethod
    def from_polygons(
        cls,
        label: str,
        polygons: Sequence[Polygon],
        relative: bool = False,
        image_shape: tuple[int, int] | None = None,
    ) -> Annotation:
        """An annotation whose box is the smallest that holds the polygons."""
        xs = [x for polygon in polygons for x in polygon[0::2]]
        ys = [y for polygon in polygons for y in polygon[1::2]]
        box = (min(xs), min(ys), max(xs) - min(xs), max(ys) - min(ys))
        return cls(label, box, tuple(polygons), relative, image_shape)

    @property
    def area(self) -> float:
        """The area inside its outline, in the units of its coordinates."""
        if not self.polygons:
            return self.box[2] * self.box[3]
        return sum(cv2.contourArea(_corners(each).astype(np.float32)) for each in self.polygons)


def label_and_defects(annotations: Sequence[Annotation]) -> tuple[str, tuple[Annotation, ...]]:
    """An image's label, and those of its annotations that mark defects.

    The label is the kind of defect with the largest area, or "" where nothing is annotated. Some
    data sets draw a box called "good" or "ok" around a part, which never outweighs a defect.

    Examples
    --------
    >>> marks = [Annotation("ok", (0, 0, 99, 99)), Annotation("dent", (5, 5, 2, 2))]
    >>> label_and_defects(marks)[0]
    'dent'
    """
    defects = tuple(each for each in annotations if not is_normal_name(each.label))
    areas = defaultdict[str, float](float)
    for annotation in defects or annotations:
        areas[annotation.label] += annotation.area
    return max(areas, key=areas.__getitem__, default=""), defects


def draw_annotations(annotations: Sequence[Annotation], shape: tuple[int, int]) -> Array:
    """A bool array of ``shape``, (height, width), that is true on the annotated pixels."""
    canvas = np.zeros(shape, np.uint8)
    for annotation in annotations:
        scale = _pixels_per_unit(annotation, shape)
        for polygon in annotation.polygons:
            # OpenCV counts from the centre of the first pixel, and annotations from its corner.
            corners = (_corners(polygon) * scale - 0.5) * (1 << SUBPIXEL_BITS)
            corners = corners.round().clip(-(1 << 30), 1 << 30).astype(np.int32)
            cv2.fillPoly(canvas, [corners], (1,), shift=SUBPIXEL_BITS)
        if not annotation.polygons:
            corner, size = np.reshape(annotation.box, (2, 2)) * scale
            left, top = np.floor(corner + ROUNDING).clip(0, 1 << 30).astype(int)
            right, bottom = np.ceil(corner + size - ROUNDING).clip(0, 1 << 30).astype(int)
            canvas[top : max(bottom, top + 1), left : max(right, left + 1)] = 1
    return canvas.view(bool)


def _corners(polygon: Polygon) -> Array:
    return np.array(polygon, float).reshape(-1, 2)


def _pixels_per_unit(annotation: Annotation, shape: tuple[int, int]) -> Array:
    """The factors for x and y. An image may have been resized since it was annotated."""
    height, width = shape
    if annotation.relative:
        return np.array([width, height], float)
    drawn_height, drawn_width = annotation.image_shape or shape
    scale = np.array([width / drawn_width, height / drawn_height])
    if abs(scale[0] / scale[1] - 1) > ASPECT_TOLERANCE:
        raise ImageError(
            f"the image is {width}x{height} pixels, but was annotated at "
            f"{drawn_width}x{drawn_height}; export the images and annotations together"
        )
    return scale
