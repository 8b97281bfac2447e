"""A whole model as one ONNX graph. The backbones write their own nodes, and the rest is traced."""

import json
from dataclasses import asdict
from functools import reduce
from operator import or_
from typing import Any

import numpy as np

from smallsight.backbones.base import Exportable
from smallsight.data.labels import UNKNOWN
from smallsight.errors import InputError
from smallsight.graph.builder import Graph
from smallsight.model import localizing
from smallsight.model.branch import BatchScores, Branch, apply_heads
from smallsight.model.model import Model
from smallsight.text import printable


def to_onnx(model: Model) -> bytes:
    """The content of an ``.onnx`` file that gives ``predict``'s label, probabilities and box."""
    graph, decision = Graph(), model.decision
    image = graph.input("image", ["height", "width", "channels"])
    planes = model.preprocessing.to_onnx(image)
    scores = reduce(or_, [_scores(branch, graph, planes) for branch in model.branches])
    verdicts: Any = decision.decide(scores.images)
    index, reason = verdicts.choice[0], verdicts.reason[0]

    names = [_as_utf8(str(name)) for name in model.classes_]
    label = graph.Gather(_strings([*names, UNKNOWN]), np.where(reason > 0, len(names), index))
    graph.output("label", label, [])
    graph.output("index", index, [])
    graph.output("probabilities", verdicts.probabilities[0], [len(names)])
    if scores.cells[0]:
        levels = localizing.cell_logits(decision, scores.images, scores.cells[0])
        corner = model.preprocessing.corner(image.shape[0], image.shape[1])
        box: Any = localizing.locate(levels, index, planes.shape[2:], corner)
        graph.output("box", box * verdicts.is_flagged[0].astype(np.int64), [4])
    graph.output("reason", graph.Gather(_strings(decision.reasons), reason), [])
    graph.output("logits", verdicts.logits[0], [len(names)])

    description = (
        f"smallsight: {model.describe()}. The image is grey (1 channel) or RGB (3), with its "
        "values as they are in the file. The box is left, top, width, height."
    )
    about = {
        "classes": names,
        "normal": decision.normal,
        "threshold": decision.threshold,
        "white": asdict(model.preprocessing.white),
        "region": model.preprocessing.region and model.preprocessing.region.box,
    }
    return graph.serialize(description, {key: json.dumps(each) for key, each in about.items()})


def _scores(branch: Branch, graph: Graph, planes: Any) -> BatchScores:
    if not isinstance(branch.backbone, Exportable):
        raise InputError(
            f"a model of {branch.backbone.describe()} is for study, and is not exported; "
            "train without --recipe paper or --scorer resize"
        )
    return apply_heads(branch.heads, branch.backbone.to_onnx(graph, planes))


def _strings(texts: list[str]) -> Any:
    return np.array(texts, object)


def _as_utf8(name: str) -> str:
    """A folder's name may hold bytes of another encoding, which ONNX's strings cannot."""
    is_valid = name.encode(errors="replace").decode() == name
    return name if is_valid else printable(name)
