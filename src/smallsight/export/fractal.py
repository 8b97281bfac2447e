"""The fractal model as ONNX nodes: ``fractal.pooled`` and ``models.kernel_ridge`` over again."""

import numpy as np

from smallsight.export.graph import Graph
from smallsight.export.pixels import brightness
from smallsight.fractal.pooled import BOXES, LEVELS, STEADY
from smallsight.models.fractal import FractalModel
from smallsight.models.kernel_ridge import SHARPNESS
from smallsight.models.standardize import LIMIT

HALVE = {"kernel_shape": [2, 2], "strides": [2, 2]}
HAAR = np.array([[1, 1, -1, -1], [1, -1, 1, -1], [1, -1, -1, 1]], np.float32).reshape(3, 1, 2, 2)


def fractal_logits(g: Graph, planes: str, model: FractalModel) -> str:
    grey = brightness(g, planes)
    parts = _describe(g, grey, LEVELS)
    for channel in () if model.grey else (0, 2):
        difference = g.Sub(g.Gather(planes, [channel], axis=1), grey)
        parts += _describe(g, g.AveragePool(_even(g, difference), **HALVE), LEVELS - 1)
    tensors = model.tensors
    features = g.Gather(g.Concat(*parts, axis=0), tensors["columns"])
    point = g.Clip(
        g.Mul(g.Sub(features, tensors["centre"]), tensors["gain"]), -float(LIMIT), float(LIMIT)
    )
    distances = g.ReduceSumSquare(g.Sub(tensors["landmarks"], point), [1], keepdims=0)
    kernel = g.Exp(g.Mul(distances, -SHARPNESS / max(len(tensors["columns"]), 1)))
    return g.Add(g.MatMul(kernel, tensors["weights"]), tensors["offsets"])


def _even(g: Graph, plane: str) -> str:
    """Repeats the last row and column. Halving drops them again where they were not needed."""
    return g.Pad(plane, [0, 0, 0, 0, 0, 0, 1, 1], mode="edge")


def _describe(g: Graph, plane: str, levels: int) -> list[str]:
    def boxes(values: str) -> str:
        return g.Div(g.Log(g.Add(g.Mul(values, BOXES), 1.0)), np.log(2))

    low = high = mean = finest = plane
    parts = []
    for level in range(levels):
        contrasts = boxes(g.Abs(g.Conv(_even(g, mean), HAAR, **HALVE)))
        low, high = (
            g.Neg(g.MaxPool(g.Neg(_even(g, low)), **HALVE)),
            g.MaxPool(_even(g, high), **HALVE),
        )
        mean, span = g.AveragePool(_even(g, mean), **HALVE), g.Sub(high, low)
        finest = g.AveragePool(_even(g, finest), **HALVE) if level else span
        whole = boxes(span)
        fine = boxes(finest) if level else g.Mul(whole, 0.0)
        gap = g.Sub(whole, fine) if level else fine
        lean = g.Div(g.Sub(g.Add(mean, mean), g.Add(low, high)), g.Add(span, 1 / BOXES))
        parts.append(_pool(g, g.Concat(whole, fine, gap, mean, lean, contrasts, axis=1)))
    return parts


def _pool(g: Graph, maps: str) -> str:
    def average(values: str) -> str:  # by rows first, which keeps float32 sums accurate
        return g.ReduceMean(g.ReduceMean(values, [3]), [2])

    mean = average(maps)
    offsets = g.Sub(maps, mean)
    deviation = g.Sqrt(average(g.Mul(offsets, offsets)))
    z = g.Div(offsets, g.Add(deviation, STEADY))
    square = g.Mul(z, z)
    shape = average(g.Mul(square, z)), g.Log(g.Add(average(g.Mul(square, square)), 1.0))
    extremes = g.ReduceMin(maps, [2, 3]), g.ReduceMax(maps, [2, 3])
    return g.Reshape(g.Concat(mean, deviation, *shape, *extremes, axis=2), [-1])
