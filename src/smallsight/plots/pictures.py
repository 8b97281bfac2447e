"""Arrays as pictures."""

import base64

import cv2
import numpy as np

from smallsight.pixels import Array

DIMENSION_RANGE = (1.5, 2.5)  # one scale for all maps, so that they can be compared
UNSCORED = 190
DIMENSION_COLOURS = ((8, 70, 250, 225, 100), (40, 140, 250, 100, 0), (95, 205, 250, 60, 20))


def to_bytes(unit: Array) -> Array:
    return np.rint(np.clip(unit, 0, 1) * 255).astype(np.uint8)


def dimension_colours(dimensions: Array) -> Array:
    """Blue below 2, white at 2 and red above. Most windows lie near 2, so that is spread out."""
    offset = (dimensions - 2) / (DIMENSION_RANGE[1] - 2)
    place = np.sign(offset) * abs(offset) ** 0.6
    channels = [np.interp(place, np.linspace(-1, 1, 5), stops) for stops in DIMENSION_COLOURS]
    return np.stack(channels, axis=-1).astype(np.uint8)


def dimension_picture(dimensions: Array, zoom: float, height: int, width: int) -> Array:
    """A map of local dimension, with each window ``zoom`` pixels wide."""
    rows, columns = ((np.arange(side) / zoom).astype(int) for side in (height, width))
    colours = dimension_colours(dimensions)
    return colours.take(rows, axis=0, mode="clip").take(columns, axis=1, mode="clip")


def encode(picture: Array, suffix: str = ".png") -> bytes:
    """A file's content, from grey or RGB bytes."""
    return cv2.imencode(suffix, picture if picture.ndim == 2 else picture[..., ::-1])[1].tobytes()


def data_url(content: bytes, media_type: str) -> str:
    return f"data:{media_type};base64,{base64.b64encode(content).decode()}"


def picture_url(picture: Array) -> str:
    return data_url(encode(picture), "image/png")


def heat_colours(confidence: Array) -> Array:
    """RGB for values from 0 (black) to 1 (pale yellow)."""
    return cv2.applyColorMap(to_bytes(confidence), cv2.COLORMAP_INFERNO)[..., ::-1]


def heat_picture(confidence: Array, side: int = 128) -> Array:
    """A large map is shrunk by taking maxima, so that one hot cell stays in sight. NaN is grey."""
    factor = -(-max(confidence.shape) // side)
    for axis in (0, 1):
        confidence = np.fmax.reduceat(confidence, range(0, confidence.shape[axis], factor), axis)
    colours = heat_colours(np.nan_to_num(confidence))
    return np.where(np.isnan(confidence)[..., None], np.uint8(UNSCORED), colours)


def heat_scale_url() -> str:
    return picture_url(heat_colours(np.linspace(0, 1, 128)[None]))


def dimension_scale_url() -> str:
    return picture_url(dimension_colours(np.linspace(*DIMENSION_RANGE, 128)[None]))
