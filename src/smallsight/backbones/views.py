"""Which pixels of an image the transformer is shown, as ONNX nodes.

It always sees an overview of the whole image, shrunk to a budget of tokens. Where that would lose
a small defect, it also sees some small windows at the image's own resolution. Those lie where the
local relief at several scales is least like that of good parts.
"""

from typing import Any, NamedTuple

import numpy as np

from smallsight.backbones.dinov2_graph import PATCH
from smallsight.distances import nearest
from smallsight.graph.builder import Graph
from smallsight.parts import Tensors

TOKEN_BUDGET = 640
"""Of an overview. More tokens see finer marks, and the time grows a little faster than they do."""
TILE_TOKENS = 24  # along a side, for an image far larger than any in training
WINDOWS, WINDOW_TOKENS = 32, 5  # more windows overlook less, at about 3 ms each
RELIEF_CELL = 16  # pixels
DARK = 0.03  # is added before the logarithm, so that noise in the shadows does not dominate


class View(NamedTuple):
    """Images for the transformer, and where each of their tokens lies in the original.

    Attributes
    ----------
    images
        Shape (N, channels, H, W).
    centres, sides
        Shape (tokens, 2), as x and y in pixels.
    """

    images: Any
    centres: Any
    sides: Any


def overview(
    graph: Graph, planes: Any, least_zoom: float, most_zoom: float, largest_area: float | None
) -> View:
    """The whole image, at the zoom between these two that comes nearest to the budget.

    An image of more than ``largest_area`` pixels is shrunk further, to the budget itself.
    """
    channels, shape = planes.shape[1], planes.shape[2:].astype(np.float32)
    fitting_zoom = np.sqrt(TOKEN_BUDGET * PATCH**2 / (shape[0] * shape[1]))
    zoom = np.clip(fitting_zoom, least_zoom, most_zoom)
    if largest_area is not None:
        is_too_large = shape[0] * shape[1] > largest_area
        zoom = np.where(is_too_large, np.minimum(zoom, fitting_zoom), zoom)
    wanted = np.maximum(np.rint(shape * zoom / PATCH), 1)
    is_oversized = wanted[0] * wanted[1] > 2 * TOKEN_BUDGET
    tiles = np.where(is_oversized, np.ceil(wanted / TILE_TOKENS), 1)
    per_tile = np.rint(wanted / tiles)
    sides = shape / (tiles * per_tile)
    tiles, per_tile = tiles.astype(np.int64), per_tile.astype(np.int64)

    pixels = per_tile * PATCH
    resized = resize(graph, planes, tiles * pixels)
    split = resized.reshape(channels, tiles[0], pixels[0], tiles[1], pixels[1])
    images = split.transpose(1, 3, 0, 2, 4).reshape(-1, channels, pixels[0], pixels[1])
    down, across = (
        (np.arange(tiles[axis] * per_tile[axis], like=planes).astype(np.float32) + 0.5)
        * sides[axis]
        for axis in (0, 1)
    )
    y = down.reshape(tiles[0], 1, per_tile[0], 1)
    x = across.reshape(1, tiles[1], 1, per_tile[1])
    centres = _pairs(x, y)
    return View(images, centres, centres * 0 + sides[[1, 0]])


def resize(graph: Graph, planes: Any, shape: Any) -> Any:
    """Planes (N, channels, H, W) at another height and width, averaged where they shrink."""
    sizes = np.concatenate([planes.shape[:2], shape])
    return graph.Resize(planes, None, None, sizes, mode="linear", antialias=1, exclude_outside=1)


def relief(graph: Graph, planes: Any) -> Any:
    """How each cell of ``RELIEF_CELL`` pixels differs within itself and from its surroundings.

    For boxes of 2, 4 and 8 pixels, these are the brightest and the darkest box against the cell's
    mean, which is what box counting measures. The shape is (1, features, rows, columns).
    """

    def pooled(operator: str, values: Any, side: int) -> Any:
        square = [side, side]
        return graph.add(operator, [values], kernel_shape=square, strides=square, ceil_mode=1)

    means = [np.log(np.maximum(pooled("AveragePool", planes, 2), 0) + DARK)]
    while len(means) < 4:
        means.append(pooled("AveragePool", means[-1], 2))
    cells = means[-1]
    surroundings = graph.AveragePool(cells, kernel_shape=[5, 5], pads=[2, 2, 2, 2])
    features = [cells, cells - surroundings]
    for boxes, side in zip(means, (8, 4, 2), strict=False):
        features += [
            pooled("MaxPool", boxes, side) - cells,
            pooled("MaxPool", -boxes, side) + cells,
        ]
    return np.concatenate(features, axis=1)


def windows(graph: Graph, planes: Any, usual: Tensors) -> View:
    """The windows whose relief is furthest from any in ``usual``.

    That has the ``gain`` of each feature, and ``references``: scaled features of good parts.
    """
    features = relief(graph, planes)
    rows, columns = features.shape[2], features.shape[3]
    points = features[0].reshape(len(usual["gain"]), -1).transpose(1, 0) * usual["gain"]
    oddness = nearest(points, usual["references"])[1].reshape(1, 1, rows, columns)
    is_peak = oddness >= graph.MaxPool(oddness, kernel_shape=[3, 3], pads=[1, 1, 1, 1])
    peaks = np.where(is_peak, oddness, -1).reshape(-1)
    count = np.minimum(peaks.shape, WINDOWS)
    chosen = graph.add("TopK", [peaks, count], [np.float32, np.int64])[1]

    side, height, width = WINDOW_TOKENS * PATCH, planes.shape[2], planes.shape[3]

    def start(cell: Any, length: Any) -> Any:
        centred = cell * RELIEF_CELL + (RELIEF_CELL - side) // 2
        return np.maximum(np.minimum(centred, length - side), 0)[:, None]

    top, left = start(chosen // columns, height), start(chosen % columns, width)
    down = np.minimum(top + np.arange(side), height - 1)
    across = np.minimum(left + np.arange(side), width - 1)
    places = down[:, :, None] * width + across[:, None]
    images = np.take(planes.reshape(planes.shape[1], -1), places, axis=1).transpose(1, 0, 2, 3)
    offsets = np.arange(WINDOW_TOKENS) * PATCH + PATCH // 2
    y = np.minimum(top + offsets, height - 1).astype(np.float32)
    x = np.minimum(left + offsets, width - 1).astype(np.float32)
    centres = _pairs(x[:, None], y[:, :, None])
    return View(images, centres, centres * 0 + PATCH)


def _pairs(x: Any, y: Any) -> Any:
    """Shape (n, 2), from coordinates that broadcast against each other."""
    return np.stack([(x + y * 0).reshape(-1), (y + x * 0).reshape(-1)], axis=1)
