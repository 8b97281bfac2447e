"""The patch model's largest size as ONNX nodes."""

from smallsight.errors import InputError
from smallsight.export.graph import OPSET, Graph
from smallsight.export.pixels import brightness
from smallsight.models.patch import PatchModel
from smallsight.nets.onnx import trace_largest
from smallsight.nets.photo import PhotoScorer


def patch_logits(g: Graph, planes: str, model: PatchModel) -> tuple[str, str]:
    """The logits, and for each class its best patch as left, top, width and height."""
    scorer, size = model.scorer, model.design.sizes[-1]
    if model.design.scorer == "resize":
        raise InputError("the resize scorer is for study, and is not exported; train without it")
    extent = g.Shape(planes, start=2)
    stride, margin = 1, 0
    if scorer.channels == 1:
        planes = brightness(g, planes)
    if isinstance(scorer, PhotoScorer):
        stride, margin = scorer.trunk.strides[-1], scorer.margin
        for axis in (2, 3):
            side = g.Gather(extent, axis - 2)
            planes = g.Gather(planes, _extended(g, side, size, stride, margin), axis=axis)
    raw = g.include(trace_largest(scorer, OPSET), planes)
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


def _extended(g: Graph, side: str, size: int, stride: int, margin: int) -> str:
    """The indices that extend an axis as ``PhotoScorer.scan_one`` does."""
    steps = g.Div(g.Add(g.Mul(g.Max(side, stride), 2), 2 * margin - size), 2 * stride)
    places = g.Range(-margin, g.Add(g.Mul(steps, stride), size - margin), 1)
    return g.Min(g.Max(places, 0), g.Sub(side, 1))
