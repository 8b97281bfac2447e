"""Drawings and measures of known dimension."""

from functools import reduce

import cv2
import numpy as np

KOCH, VICSEK, MENGER = np.log(4) / np.log(3), np.log(5) / np.log(3), np.log(20) / np.log(3)
CROSS = [[0, 1, 0], [1, 1, 1], [0, 1, 0]]
SALTIRE = [[1, 0, 1], [0, 1, 0], [1, 0, 1]]
SPONGE = (np.indices((3, 3, 3)) == 1).sum(axis=0) < 2


def repeat(pattern, depth):
    """The pattern, with itself in place of each cell, to some depth."""
    return reduce(np.kron, [np.array(pattern)] * depth)


def koch(length, degrees=0, depth=6, width=1, edge=cv2.LINE_8):
    """White on black, as bytes."""
    points = np.array([0, length * np.exp(1j * np.radians(degrees))])
    for _ in range(depth):
        start, step = points[:-1], np.diff(points) / 3
        peak = start + step + step * np.exp(-1j * np.pi / 3)
        corners = np.stack([start, start + step, peak, start + 2 * step], axis=1)
        points = np.append(corners, points[-1])
    xy = np.stack([points.real, points.imag], axis=1)
    xy = np.rint(xy - xy.min(axis=0) + 20).astype(np.int32)
    return cv2.polylines(
        np.zeros(xy.max(axis=0)[::-1] + 20, np.uint8), [xy], False, 255, width, edge
    )


def ellipse(radii, degrees=0, width=1):
    """White on black, as bytes. A width of -1 fills it."""
    side = 2 * max(radii) + 30
    canvas = np.zeros((side, side), np.uint8)
    return cv2.ellipse(canvas, (side // 2, side // 2), radii, degrees, 0, 360, 255, width)


def pores(share, seed=0, side=192):
    """Dark blobs that cover ``share`` of a white ground."""
    field = cv2.GaussianBlur(np.random.default_rng(seed).normal(size=(side, side)), (0, 0), 3)
    return (field > np.quantile(field, share)) * np.uint8(255)


def as_jpeg(picture, quality):
    content = cv2.imencode(".jpg", picture, [cv2.IMWRITE_JPEG_QUALITY, quality])[1]
    return cv2.imdecode(content, cv2.IMREAD_UNCHANGED)
