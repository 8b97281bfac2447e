"""Arrays as pictures."""

import base64

import cv2
import numpy as np

from smallsight.pixels import Array

DIMENSION_RANGE = (1.8, 2.8)  # one scale for all maps, so that they can be compared


def to_bytes(unit: Array) -> Array:
    return np.rint(np.clip(unit, 0, 1) * 255).astype(np.uint8)


def colour_scale(unit: Array) -> Array:
    """RGB for values from 0 (black) to 1 (pale yellow)."""
    return cv2.applyColorMap(to_bytes(unit), cv2.COLORMAP_INFERNO)[..., ::-1]


def dimension_picture(dimensions: Array, zoom: float, height: int, width: int) -> Array:
    """A map of local dimension, with each window ``zoom`` pixels wide."""
    low, high = DIMENSION_RANGE
    rows, columns = ((np.arange(side) / zoom).astype(int) for side in (height, width))
    colours = colour_scale((dimensions - low) / (high - low))
    return colours.take(rows, axis=0, mode="clip").take(columns, axis=1, mode="clip")


def encode(picture: Array, suffix: str = ".png") -> bytes:
    """A file's content, from grey or RGB bytes."""
    return cv2.imencode(suffix, picture if picture.ndim == 2 else picture[..., ::-1])[1].tobytes()


def data_url(content: bytes, media_type: str) -> str:
    return f"data:{media_type};base64,{base64.b64encode(content).decode()}"


def picture_url(picture: Array) -> str:
    return data_url(encode(picture), "image/png")


def scale_url() -> str:
    return picture_url(colour_scale(np.linspace(0, 1, 128)[None]))
