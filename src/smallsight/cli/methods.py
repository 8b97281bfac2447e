"""From the options of a command to a way of training."""

import argparse
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from smallsight.errors import InputError

if TYPE_CHECKING:
    from smallsight.models.base import Learner

_NETWORK = ("epochs", "network", "pretrained")
_PATCH = (*_NETWORK, "sizes", "scorer", "aggregation", "separate")
OWN_OPTIONS = {"auto": _PATCH, "fractal": (), "patch": _PATCH, "cnn": (*_NETWORK, "size")}
METHODS = tuple(OWN_OPTIONS)


def add_method_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--grey", action="store_true", help="ignore colour")
    add("--seed", type=int, default=0, help="the same seed repeats a run (default: 0)")
    add = parser.add_argument_group("for networks").add_argument
    add("--network", metavar="NAME", help="a timm name or folder (default: resnet18)")
    add(
        "--no-pretrained",
        dest="pretrained",
        action="store_false",
        default=None,
        help="start from random weights, and download nothing",
    )
    add("--epochs", type=int, help="(default: by the number of images)")
    add("--size", type=int, metavar="PIXELS", help="a cnn's input side (default: the network's)")


def numbers(text: str) -> list[int]:
    return [int(number) for number in text.replace(",", " ").split()]


def learner_of(options: Mapping[str, Any], checkpoint: Path | None = None) -> "Learner":
    from smallsight.models import learners

    method, common = options["method"], {key: options[key] for key in ("recipe", "grey", "seed")}
    given = {key: options[key] for key in (*_PATCH, "size") if options.get(key) is not None}
    if method == "auto" and options["recipe"] == "paper":
        raise InputError("there are two papers; add --method fractal, patch or cnn")
    for key in given.keys() - OWN_OPTIONS[method]:
        fitting = " or ".join(name for name in METHODS[1:] if key in OWN_OPTIONS[name])
        flag = "no-pretrained" if key == "pretrained" else key
        raise InputError(f"--{flag} does not apply to {method}; it is for --method {fitting}")
    if method == "fractal":
        return learners.fractal_learner(**common)
    make = {"auto": learners.auto_learner, "patch": learners.patch_learner}
    return make.get(method, learners.cnn_learner)(**common, **given, checkpoint=checkpoint)
