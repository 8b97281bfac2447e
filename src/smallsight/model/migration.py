"""Rewriting the contents of a file of format 1 as those of format 2."""

import numpy as np

from smallsight.data.depth import BYTES, INTEGERS
from smallsight.model.file import Header
from smallsight.parts import Settings, Tensors, under_prefix, with_prefix

type Converted = tuple[Header, Tensors, Header, Tensors]
"""A backbone's entry and tensors, and then its one head's."""


def from_format_1(header: Header, tensors: Tensors) -> tuple[Header, Tensors]:
    """Each kind of model becomes one branch, and a blend two."""
    kind, settings, classes = header["kind"], header["settings"], header["classes"]
    parts = {kind: (settings, tensors)}
    weights, offsets = [1.0], [0.0] * len(classes)
    if kind == "blend":
        parts = {x: (settings[x], under_prefix(x, tensors)) for x in ("patch", "fractal")}
        weights, offsets = tensors["weights"].tolist(), tensors["offsets"].tolist()
    branches = []
    converted: Tensors = {}
    for number, (name, (own_settings, own)) in enumerate(parts.items()):
        convert = CONVERTERS[name]
        backbone, backbone_tensors, head, head_tensors = convert(own_settings, own, len(classes))
        branches.append({"backbone": backbone, "heads": {name: head}})
        converted |= with_prefix(f"backbones.{number}", backbone_tensors)
        converted |= with_prefix(f"heads.{name}", head_tensors)
        if "false_scores" in own:
            converted["false_scores"] = own["false_scores"]
    # Format 1 kept the white level of 16-bit training images, and of no others.
    white = {BYTES: 255.0} if header["white"] is None else {INTEGERS: header["white"]}
    decision = {
        "weights": dict(zip(parts, weights, strict=True)),
        "offsets": offsets,
        "normal": header["normal"],
        "threshold": header["threshold"],
        "limits": [],
    }
    return {
        "kind": kind,
        "classes": classes,
        "white": {"by_type": white},
        "region": None,
        "branches": branches,
        "decision": decision,
        "history": {"training_seconds": header["training_seconds"]},
    }, converted


def _entry(name: str, **settings: object) -> Header:
    return {"type": name, "settings": settings}


def _fractal(settings: Settings, tensors: Tensors, classes: int) -> Converted:
    return _entry("pooled-fractal", grey=settings["grey"]), {}, _entry("kernel-ridge"), tensors


def _zfrac_net(settings: Settings, tensors: Tensors, classes: int) -> Converted:
    return _entry("zfrac", **settings), {}, _entry("perceptron"), tensors


def _cnn(settings: Settings, tensors: Tensors, classes: int) -> Converted:
    head = _entry("patch-aggregation", aggregation="independent")
    calibration = {"slopes": tensors["slope"], "offsets": tensors["offsets"][None]}
    backbone = _entry("cnn", classes=classes, model_args={}, **settings)
    return backbone, under_prefix("scorer", tensors), head, calibration


def _patch(settings: Settings, tensors: Tensors, classes: int) -> Converted:
    scorer, sizes = settings["scorer"], settings["sizes"]
    shared = {key: settings[key] for key in ("channels", "normal", "mirror")} | {"classes": classes}
    frozen: Settings = (settings["pretrained"] or {}) | {"model_args": {}}
    own = {
        "one-pass": {"sizes": sizes, "separate": settings["separate"]},
        "resize": {"sizes": sizes, "own_network": settings["own_network"], "last_relu": False},
        "photo": {"sizes": sizes},
        "pretrained": frozen,
        "joint": {"scratch_sizes": sizes[:-1], "frozen": frozen},
    }[scorer]
    head = _entry("patch-aggregation", aggregation=settings["aggregation"])
    calibration = {name: np.asarray(tensors[name]) for name in ("slopes", "offsets")}
    return _entry(scorer, **shared, **own), under_prefix("scorer", tensors), head, calibration


CONVERTERS = {"fractal": _fractal, "zfrac-nn": _zfrac_net, "cnn": _cnn, "patch": _patch}
