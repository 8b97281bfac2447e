"""timm's networks, by name or from a folder."""

import json
import logging
import os
from pathlib import Path
from typing import Any

import numpy as np
import torch

from smallsight.errors import InputError, require_extra
from smallsight.outputs import PathLike

PAPER_NAMES = {
    "vgg19": "vgg19",
    "inceptionv3": "inception_v3",
    "resnet152v2": "resnetv2_152",
    "densenet201": "densenet201",
}


def fetch(network: PathLike, pretrained: bool = True, otherwise: str = "", **options: Any) -> Any:
    """By timm's name, the fractal paper's, or a folder as the hub has it.

    ``otherwise`` is what the user can do without the weights. The ``options`` are timm's.
    """
    given, name = os.fspath(network), _timm_name(network)
    import timm

    hub = logging.getLogger("huggingface_hub")
    level = hub.level
    hub.setLevel(logging.ERROR)  # it tells of each retry, and of tokens that are not needed
    try:
        return timm.create_model(name, pretrained=pretrained, **options).eval()
    except Exception as error:  # the hub's errors share no other base
        if not pretrained:
            raise InputError(f"timm cannot build {given}: {error}") from error
        raise InputError(
            f"cannot get the weights of {given}; name a folder with its config.json and "
            f"model.safetensors{otherwise and ', or '}{otherwise}"
        ) from error
    finally:
        hub.setLevel(level)


def configuration(network: PathLike) -> dict[str, Any]:
    """What timm knows of a network's input, without building it."""
    name = _timm_name(network)
    import timm

    if name.startswith("local-dir:"):
        name = json.loads(Path(name.partition(":")[2], "config.json").read_bytes())["architecture"]
    known = timm.models.get_pretrained_cfg(name)
    return vars(known) if known else {}


def model_args(network: PathLike) -> dict[str, Any]:
    """How a folder's network differs from the architecture that it names."""
    name = _timm_name(network)
    if not name.startswith("local-dir:"):
        return {}
    config = json.loads(Path(name.partition(":")[2], "config.json").read_bytes())
    return {key: each for key, each in config.get("model_args", {}).items() if key != "num_classes"}


def size_options(network: PathLike, size: Any) -> dict[str, Any]:
    """A network with a fixed input size, as a transformer has, must be built for ours."""
    is_fixed = size is not None and configuration(network).get("fixed_input_size")
    return {"img_size": tuple(np.resize(size, 2).tolist())} if is_fixed else {}


def _timm_name(network: PathLike) -> str:
    require_extra("timm", "torch", "a timm network")
    import timm

    given = os.fspath(network).removeprefix("timm:")
    name = PAPER_NAMES.get(given.lower(), given)
    if Path(given, "config.json").is_file():
        return f"local-dir:{given}"
    if Path(given).is_dir() and not timm.models.is_model(name):
        raise InputError(f"cannot get the weights of {given}: the folder has no config.json")
    if not timm.models.is_model(name):
        raise InputError(f"{given!r} is neither a folder nor a timm network, such as resnet18")
    try:
        timm.models.get_pretrained_cfg(name)
    except RuntimeError as error:
        raise InputError(f"timm knows no weights called {given!r}") from error
    return name


def require_known(architecture: str, arguments: dict[str, Any], most_weights: float) -> None:
    """A model file may name one of timm's networks, of a size that suits it, and nothing else."""
    require_extra("timm", "torch", "a model with a timm network")
    import timm

    if not timm.models.is_model(architecture) or set(architecture) & set(":/\\"):
        raise InputError(f"the installed timm has no network {architecture!r}; upgrade timm")
    if any(key.startswith(("pretrained", "checkpoint", "cache")) for key in arguments):
        raise InputError("a model's network may not be told to read or fetch other files")
    with torch.device("meta"):
        network = timm.create_model(architecture, num_classes=0, **arguments)
    if sum(weights.numel() for weights in network.parameters()) > most_weights:
        raise InputError(f"{architecture} is too large a network for this model")


def class_names(network: Any, count: int) -> list[str] | None:
    about = getattr(network, "pretrained_cfg", {})
    if len(names := about.get("label_names") or ()) == count:
        return list(map(str, names))
    if count != 1000 or about.get("num_classes") != count:
        return None
    from timm.data import ImageNetInfo

    imagenet = ImageNetInfo()
    short = [imagenet.index_to_description(index) for index in range(count)]
    return [n if short.count(n) == 1 else f"{n} ({index})" for index, n in enumerate(short)]
