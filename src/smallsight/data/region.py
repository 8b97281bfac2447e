"""The region of interest: the part of every frame that a model may look at."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import cv2
import numpy as np

from smallsight.data.images import measure
from smallsight.errors import InputError
from smallsight.graph.value import look_up
from smallsight.pixels import Array, to_grey


@dataclass(frozen=True, eq=False)
class Region:
    """A box within a frame, and optionally a mask within that box.

    A frame of another size has the region at the same place relative to its sides.

    Attributes
    ----------
    frame
        The width and height of the frame in which the box is given.
    box
        Left, top, right and bottom.
    mask
        Booleans of the box's shape, true inside the region; or None for the whole box.
    """

    frame: Sequence[int]
    box: Sequence[int]
    mask: Array | None = None

    @classmethod
    def parse(cls, given: Any, frame_shape: Sequence[int]) -> Self:
        """From left, top, width and height, or from a mask that is bright inside the region.

        The mask is a path or an array. ``frame_shape`` is the training images' height and width.
        """
        height, width = frame_shape[:2]
        if isinstance(given, str | os.PathLike) or np.ndim(given) >= 2:
            plane = measure(given, to_grey)
            if plane.shape != (height, width):
                raise InputError(
                    f"the region's mask is {plane.shape[1]}x{plane.shape[0]} pixels, and the "
                    f"images are {width}x{height}; draw it on one of the images"
                )
            inside = plane > plane.max() / 2
            if not inside.any():
                raise InputError("the region's mask is all black; paint the region white")
            left, top, box_width, box_height = cv2.boundingRect(inside.astype(np.uint8))
            mask = inside[top : top + box_height, left : left + box_width]
            return cls((width, height), (left, top, left + box_width, top + box_height), mask)
        if np.shape(given) != (4,) or np.asarray(given).dtype.kind not in "iu":
            raise InputError(f"a region is LEFT,TOP,WIDTH,HEIGHT in pixels, or a mask; got {given}")
        left, top, box_width, box_height = map(int, given)
        right, bottom = left + box_width, top + box_height
        if not (0 <= left < right <= width and 0 <= top < bottom <= height):
            raise InputError(
                f"the region {left},{top},{box_width},{box_height} does not lie within the "
                f"images, which are {width}x{height} pixels; give LEFT,TOP,WIDTH,HEIGHT"
            )
        return cls((width, height), (left, top, right, bottom))

    def corner(self, height: Any, width: Any) -> tuple[Any, Any]:
        """The left and top of the region in a frame of this size. This can be traced."""
        return width * self.box[0] // self.frame[0], height * self.box[1] // self.frame[1]

    def cut(self, image: Array) -> Array:
        """The region of an image (H, W, channels), black outside the mask. This can be traced."""
        height, width = image.shape[0], image.shape[1]
        left, top = self.corner(height, width)
        right = (width * self.box[2] + self.frame[0] - 1) // self.frame[0]
        bottom = (height * self.box[3] + self.frame[1] - 1) // self.frame[1]
        inside = image[top:bottom, left:right]
        if self.mask is None:
            return inside
        mask = self.mask.astype(np.uint8)
        for axis in (0, 1):  # nearest neighbours, where the frame has another size
            length = inside.shape[axis]
            sources = np.arange(length, like=image) * self.mask.shape[axis] // length
            mask = look_up(mask, sources, axis)
        return inside * mask.astype(image.dtype)[..., None]
