"""The patch model's largest size as ONNX nodes."""

from typing import NamedTuple

import numpy as np

from smallsight.errors import InputError
from smallsight.export.graph import OPSET, Graph
from smallsight.export.pixels import brightness
from smallsight.models.patch import PatchModel
from smallsight.nets.joint import JointScorer
from smallsight.nets.onnx import trace_largest
from smallsight.nets.photo import PhotoScorer
from smallsight.nets.pretrained import PretrainedScorer
from smallsight.nets.scorer import Scorer


class _Level(NamedTuple):
    scores: str
    """Raw, of shape (1, rows, columns, classes)."""
    stride: int
    margin: int


def patch_logits(g: Graph, planes: str, model: PatchModel) -> tuple[str, str]:
    """The logits, and for each class its best patch as left, top, width and height."""
    scorer, size, extent = model.scorer, model.design.sizes[-1], g.Shape(planes, start=2)
    if model.design.scorer == "resize":
        raise InputError("the resize scorer is for study, and is not exported; train without it")
    raw, stride, margin = _largest(
        g, brightness(g, planes) if scorer.channels == 1 else planes, scorer
    )
    scores = g.Add(g.Mul(raw, model.slopes[-1]), model.offsets[-1])
    patches = g.Reshape(scores, [-1, scorer.classes])
    if model.design.aggregation == "independent":
        logits = g.ReduceMax(patches, [0], keepdims=0)
    else:
        logits = g.Gather(patches, g.ArgMax(g.ReduceMax(patches, [1], keepdims=0), keepdims=0))

    best, columns = g.Unsqueeze(g.ArgMax(patches, keepdims=0), [1]), g.Shape(raw, start=2, end=3)
    start = g.Sub(
        g.Mul(g.Concat(g.Mod(best, columns), g.Div(best, columns), axis=1), stride), margin
    )
    first, last = g.Max(start, 0), g.Min(g.Add(start, size), g.Gather(extent, [1, 0]))
    return logits, g.Concat(first, g.Sub(last, first), axis=1)


def _largest(g: Graph, planes: str, scorer: Scorer) -> _Level:
    """As each scorer's ``scan`` has it."""
    if isinstance(scorer, JointScorer):
        small, large = (
            _largest(g, planes, scorer.scratch).scores,
            _largest(g, planes, scorer.pretrained),
        )
        for axis in (1, 2):
            starts = g.Mul(g.Range(0, _side(g, large.scores, axis), 1), scorer.ratio)
            cells = g.Add(g.Unsqueeze(starts, [1]), np.arange(scorer.ratio))
            small = g.ReduceMax(_take(g, small, cells, axis), [axis + 1], keepdims=0)
        own, other = scorer.weights.tolist()
        return large._replace(scores=g.Add(g.Mul(small, own), g.Mul(large.scores, other)))
    stride, margin, size = 1, 0, scorer.sizes[-1]
    for axis in (2, 3):
        side = _side(g, planes, axis)
        if isinstance(scorer, PhotoScorer):
            stride, margin = scorer.trunk.strides[-1], scorer.margin
            steps = g.Div(g.Add(g.Mul(g.Max(side, stride), 2), 2 * margin - size), 2 * stride)
            end = g.Add(g.Mul(steps, stride), size - margin)
            planes = _take(g, planes, g.Range(-margin, end, 1), axis)
        elif isinstance(scorer, PretrainedScorer):
            stride, margin = scorer.stride, scorer.overhangs[-1]
            end = g.Mul(g.Div(g.Add(side, stride - 1), stride), stride)
            planes = _take(g, planes, g.Range(0, end, 1), axis)
    return _Level(g.include(trace_largest(scorer, OPSET), planes), stride, margin)


def _side(g: Graph, values: str, axis: int) -> str:
    return g.Gather(g.Shape(values), axis)


def _take(g: Graph, values: str, places: str, axis: int) -> str:
    """A place beyond an end stands for that end."""
    return g.Gather(values, g.Min(g.Max(places, 0), g.Sub(_side(g, values, axis), 1)), axis=axis)
