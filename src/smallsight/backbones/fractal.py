"""Fractal maps pooled over the whole image, as a backbone.

numba is many times faster at these than ONNX Runtime, so the ONNX form restates
``fractal.pooled``. A test holds the two together.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from smallsight.backbones.base import Backbone, FeatureGrid, brightness
from smallsight.fractal.pooled import BOXES, LEVELS, STEADY, pooled_features
from smallsight.pixels import Array

if TYPE_CHECKING:
    from smallsight.graph.builder import Graph

HALVE = {"kernel_shape": [2, 2], "strides": [2, 2]}
HAAR = np.array([[1, 1, -1, -1], [1, -1, 1, -1], [1, -1, -1, 1]], np.float32).reshape(3, 1, 2, 2)


@dataclass(frozen=True)
class FractalBackbone(Backbone):
    """One cell for each image: its pooled fractal features, and then its height and width."""

    grey: bool = False

    def prepare(self, image: Array) -> Array:
        shape = np.array(image.shape[:2], np.float32)
        return np.concatenate([pooled_features(image, self.grey), shape])

    def extract(self, prepared: Sequence[Array], every_size: bool) -> Iterator[list[FeatureGrid]]:
        yield [FeatureGrid(np.stack(prepared)[:, None])]

    def describe(self) -> str:
        return "pooled fractal features" + (", in grey" if self.grey else "")

    def to_onnx(self, graph: Graph, planes: Any) -> list[FeatureGrid]:
        grey = brightness(planes)
        parts = _describe(graph, grey, LEVELS)
        for channel in (0, 2):
            if self.grey:
                parts += [parts[0] * 0] * (LEVELS - 1)
            else:
                difference = planes[:, channel : channel + 1] - grey
                parts += _describe(graph, _halve(graph, "AveragePool", difference), LEVELS - 1)
        parts.append(planes.shape[2:].astype(np.float32))
        return [FeatureGrid(np.concatenate(parts)[None, None])]


def _even(graph: Graph, plane: Any) -> Any:
    """Repeats the last row and column. Halving drops them again where they were not needed."""
    return graph.Pad(plane, [0, 0, 0, 0, 0, 0, 1, 1], mode="edge")


def _halve(graph: Graph, pooling: str, plane: Any) -> Any:
    return graph.add(pooling, [_even(graph, plane)], **HALVE)  # type: ignore[arg-type]


def _log_box_count(relief: Any) -> Any:
    return np.log(relief * BOXES + 1) / np.log(2)


def _describe(graph: Graph, plane: Any, levels: int) -> list[Any]:
    """The pooled maps of each level, in the order of ``fractal.pooled.MAPS``."""
    low = high = mean = finest = plane
    parts = []
    for level in range(levels):
        contrasts = _log_box_count(abs(graph.Conv(_even(graph, mean), HAAR, **HALVE)))
        low, high = -_halve(graph, "MaxPool", -low), _halve(graph, "MaxPool", high)
        mean, span = _halve(graph, "AveragePool", mean), high - low
        whole = _log_box_count(span)
        if level == 0:  # the window is its own finest scale, so two maps stay 0
            finest = span
            fine = gap = whole * 0
        else:
            finest = _halve(graph, "AveragePool", finest)
            fine = _log_box_count(finest)
            gap = whole - fine
        lean = (2 * mean - low - high) / (span + 1 / BOXES)
        parts.append(_pool(np.concatenate([whole, fine, gap, mean, lean, contrasts], axis=1)))
    return parts


def _pool(maps: Any) -> Any:
    """The ``fractal.pooled.STATISTICS`` of maps of shape (1, maps, rows, columns), in a row."""

    def average(values: Any) -> Any:  # by rows first, which keeps float32 sums accurate
        return values.mean(axis=3, keepdims=True).mean(axis=2, keepdims=True)

    mean = average(maps)
    offsets = maps - mean
    deviation = np.sqrt(average(offsets * offsets))
    standardized = offsets / (deviation + STEADY)
    squares = standardized * standardized
    skewness = average(squares * standardized)
    kurtosis = np.log(average(squares * squares) + 1)
    least = maps.min(axis=3, keepdims=True).min(axis=2, keepdims=True)
    greatest = maps.max(axis=3, keepdims=True).max(axis=2, keepdims=True)
    statistics = [mean, deviation, skewness, kurtosis, least, greatest]
    return np.concatenate(statistics, axis=2).reshape(-1)
