"""Which pixel value stands for white. That belongs to the camera, and is settled once for a model.

A file's type does not tell: cameras put 10, 12 and 14 bits in 16-bit files, and floats run to 1, to
255 or to anything. Nor does a single image: a dark 14-bit frame looks like a bright 12-bit one.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from smallsight.errors import ImageError, InputError
from smallsight.pixels import Array

BYTES, INTEGERS, FLOATS = "8-bit", "integer", "float"
INTEGER_LEVELS = (255.0, 1023.0, 4095.0, 16383.0, 65535.0)
OUTLIERS = 0.01
"""The share of an image's values that may lie above white, as hot pixels and glints do."""
FLOAT_OVERSHOOT = 1.25  # filtering and added noise take floats this far past white
UNIT_PEAK = 8.0  # an image of fractions that stays under this runs from 0 to 1
DIMMEST_UNIT = 0.02  # floats that all stay under this have a unit of their own
CEILING = 2.0  # in units of white; keeps one hot pixel from swamping what is measured


def pixel_type(image: Array) -> str:
    if image.dtype in (np.uint8, np.bool_):
        return BYTES
    return FLOATS if image.dtype.kind == "f" else INTEGERS


def robust_peak(image: Array) -> float:
    """The magnitude that all but half of ``OUTLIERS`` of the values stay within."""
    if pixel_type(image) == BYTES:
        return 255.0
    step = max(image.size >> 20, 1) | 1  # a million values tell as well as all
    magnitudes = np.abs(image.ravel()[::step].astype(np.float32))
    return float(np.quantile(magnitudes, 1 - OUTLIERS / 2, method="lower"))


@dataclass(frozen=True)
class WhiteLevels:
    """How a model scales pixel values.

    Attributes
    ----------
    by_type
        The white level of each ``pixel_type`` that the training images had.
    given
        A level that the user has stated, which then holds for every image.
    """

    by_type: dict[str, float]
    given: float | None = None

    def __post_init__(self) -> None:
        for level in (*self.by_type.values(), 1 if self.given is None else self.given):
            if not 0 < level < np.inf:
                raise InputError(f"white is the value of a white pixel, such as 4095; got {level}")

    @classmethod
    def settle(cls, peaks: Iterable[tuple[str, float]]) -> Self:
        """From the ``pixel_type`` and ``robust_peak`` of each training image."""
        highest: dict[str, float] = {}
        for kind, peak in peaks:
            highest[kind] = max(peak, highest.get(kind, 0))
        return cls({kind: _least_level(kind, peak) for kind, peak in highest.items()})

    def scaled(self, image: Array, is_file: bool) -> Array:
        """The image as bytes, or as floats where white is 1.

        Raises ``ImageError`` for an image whose depth the model cannot know.
        """
        if image.dtype == bool:
            image = image * np.uint8(255)
        if image.dtype == np.uint8 and (self.given or min(self.by_type.values())) == 255:
            return image
        values = image.astype(np.float32)
        white = self.white_of(values)
        if self.given is None:
            self._require_known_depth(image, values, float(white), is_file)
        elif _exceeds(values, self.given * FLOAT_OVERSHOOT):
            raise ImageError(f"its values reach {image.max():g}, far above white at {self.given:g}")
        return normalize(values, white)

    def white_of(self, values: Array) -> Any:
        """The white level of an image of floats. This can be traced.

        It goes by the values alone, since those are all that an ONNX file is given. The lowest
        level of the training images holds, unless the values leave no doubt that it does not.
        """
        if self.given is not None:
            return np.float32(self.given)
        magnitudes = abs(values)
        levels = sorted(set(self.by_type.values()))
        if levels[-1] < 255:
            levels.append(255.0)
        white: Any = np.float32(levels[0])
        for lower, higher in zip(levels, levels[1:], strict=False):  # noqa: RUF007
            limit = lower * CEILING if lower < 255 else lower
            white = np.where(_exceeds(magnitudes, limit), np.float32(higher), white)
        if levels[-1] <= INTEGER_LEVELS[-2]:  # only a full 16 bits go higher than 14
            white = np.where(_exceeds(magnitudes, INTEGER_LEVELS[-2]), np.float32(65535), white)
        if FLOATS not in self.by_type:  # only floats have fractions
            has_fractions = abs(values - np.rint(values)).max() > 0
            white = np.where(has_fractions & (magnitudes.max() <= UNIT_PEAK), np.float32(1), white)
        return white

    def _require_known_depth(
        self, image: Array, values: Array, white: float, is_file: bool
    ) -> None:
        kind = pixel_type(image)
        self_evident = {BYTES: 255, INTEGERS: 65535, FLOATS: 1}[kind]
        if self.by_type.get(FLOATS, 1) not in (1, 255):  # counts, whose true white is not known
            self_evident = 0
        is_known = white in (self.by_type.get(kind), self_evident) or not values.any()
        # A program that has merely cast its pixels to NumPy's usual types has kept their scale.
        is_cast = not is_file and image.dtype.itemsize > 2 and values.max() > UNIT_PEAK
        room = CEILING if kind == FLOATS else 1
        if (is_known or is_cast) and not _exceeds(abs(values), white * room):
            return
        trained = " and ".join(
            f"{kind} pixels with white at {level:g}" for kind, level in self.by_type.items()
        )
        way_out = "--white 255" if kind == BYTES else "--white, such as --white 4095 for 12 bits"
        raise ImageError(
            f"it has {kind} pixels up to {image.max():g}, and the model learnt from {trained}; "
            f"state this camera's white with {way_out}"
        )


def normalize(values: Array, white: Any) -> Array:
    """Floats where white is 1, from shape (H, W) or (H, W, channels). This can be traced.

    A lone pixel above an integer camera's white is a fault of the sensor, and takes the value of
    the brighter of its two neighbours in the row.
    """
    left = np.concatenate([values[:, :1], values[:, :-1]], axis=1)
    right = np.concatenate([values[:, 1:], values[:, -1:]], axis=1)
    is_hot = (values > white) & (white >= INTEGER_LEVELS[0])
    mended = np.where(is_hot, np.minimum(values, np.maximum(left, right)), values)
    return np.clip(mended / white, -CEILING, CEILING)


def _exceeds(magnitudes: Array, limit: float) -> Any:
    return (magnitudes > limit).astype(np.float32).mean() > OUTLIERS


def _least_level(kind: str, peak: float) -> float:
    if kind != FLOATS:
        return next((level for level in INTEGER_LEVELS if peak <= level), peak)
    if peak == 0 or DIMMEST_UNIT < peak <= FLOAT_OVERSHOOT:
        return 1.0
    power_of_four = float(4.0 ** np.ceil(np.log2(peak / FLOAT_OVERSHOOT) / 2))
    return power_of_four - 1 if power_of_four > 255 else power_of_four
