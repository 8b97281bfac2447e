"""A whole model as one ONNX graph: preprocessing, scores, threshold and verdict."""

import json
from typing import TYPE_CHECKING, cast

import numpy as np
import onnx
from onnx.helper import make_tensor_value_info as value

from smallsight.errors import InputError
from smallsight.export.fractal import fractal_logits
from smallsight.export.graph import FLOAT, INTEGER, Graph
from smallsight.export.pixels import unit_planes
from smallsight.models.base import Model
from smallsight.models.fractal import FractalModel

if TYPE_CHECKING:
    from smallsight.models.blend import BlendModel
    from smallsight.models.patch import PatchModel


def to_onnx(model: Model) -> onnx.ModelProto:
    g, (normal, threshold) = Graph(), (model.policy.normal, model.policy.threshold)
    names = [str(name) for name in model.classes_]
    logits, boxes = _scores(g, unit_planes(g, "image", model.white), model)
    chances = g.Softmax(logits, output="probabilities")
    index = g.ArgMax(chances, keepdims=0)
    if threshold is not None:
        # In logs, since a float32 probability near 1 has few digits left.
        is_normal = np.arange(len(names)) == normal
        defects = g.Where(is_normal, -1e30, logits)
        odds = g.Sub(g.ReduceLogSumExp(defects, keepdims=0), g.Gather(logits, normal))
        limit = np.clip(threshold, 1e-15, 1 - 1e-15)
        rejected = g.GreaterOrEqual(odds, np.log(limit / (1 - limit)))
        index = g.Where(rejected, g.ArgMax(defects, keepdims=0), normal)
    g.Identity(index, output="index")
    g.Gather(np.array(names, object), index, output="label")
    outputs = [
        value("label", onnx.TensorProto.STRING, []),
        value("index", INTEGER, []),
        value("probabilities", FLOAT, [len(names)]),
    ]
    if boxes is not None:
        shown = (np.arange(len(names)) != normal).astype(int)[:, None]
        g.Gather(g.Mul(boxes, shown), index, output="box")
        outputs.append(value("box", INTEGER, [4]))
    result = g.model([value("image", FLOAT, ["height", "width", "channels"])], outputs)
    result.doc_string = (
        f"smallsight: {model.describe()}. The image is grey (1 channel) or RGB (3), with its "
        "values as they are in the file. The box is left, top, width, height."
    )
    about = {"classes": names, "normal": normal, "threshold": threshold}
    onnx.helper.set_model_props(result, {key: json.dumps(each) for key, each in about.items()})
    return result


def _scores(g: Graph, planes: str, model: Model) -> tuple[str, str | None]:
    if isinstance(model, FractalModel):
        return fractal_logits(g, planes, model), None
    if model.kind not in ("patch", "blend"):
        raise InputError("ZFrac+NN is for study, and is not exported; train without --recipe paper")
    from smallsight.export.patch import patch_logits

    if model.kind == "patch":
        return patch_logits(g, planes, cast("PatchModel", model))
    blend = cast("BlendModel", model)
    logits, boxes = patch_logits(g, planes, blend.patch)
    texture = g.Mul(fractal_logits(g, planes, blend.fractal), blend.weights[1])
    return g.Add(g.Add(g.Mul(logits, blend.weights[0]), texture), blend.offsets), boxes
