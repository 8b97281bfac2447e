"""Which strings name a network of another library. It imports none of them."""

import os
import re
import shutil
from pathlib import Path

from smallsight.outputs import PathLike

HUB_PREFIXES = ("hf-hub:", "hf_hub:", "hf:", "transformers:")
PREFIXES = ("timm:", "torchvision:", *HUB_PREFIXES)
MODEL_SUFFIXES = (".safetensors", ".onnx", ".pt", ".pt2", ".pth", ".ckpt", ".bin", ".h5", ".keras")


def names_network(source: PathLike) -> bool:
    """Whether it has a library's prefix, is a model's folder, or is a name on the hub."""
    text = os.fspath(source)
    return text.startswith(PREFIXES) or Path(text, "config.json").is_file() or is_hub_name(source)


def is_hub_name(source: PathLike) -> bool:
    """Whether it reads as ``OWNER/NAME``, and cannot be meant as a path.

    >>> is_hub_name("microsoft/resnet-50"), is_hub_name("models/mine.safetensors")
    (True, False)
    """
    if not isinstance(source, str) or not re.fullmatch(r"\w[\w.-]*/\w[\w.-]*", source):
        return False
    return not Path(source).parent.exists() and not source.lower().endswith(MODEL_SUFFIXES)


def name_to_copy(source: object) -> str | None:
    """The NAME of ``timm:NAME``, whose ONNX copy can stand in for the network.

    It is None where NAME is a folder, or where torch may have a GPU to run the network on.
    """
    match = re.fullmatch(r"timm:(\w[\w.-]*)", source) if isinstance(source, str) else None
    if match is None or Path(match[1]).is_dir() or shutil.which("nvidia-smi"):
        return None
    return match[1]
