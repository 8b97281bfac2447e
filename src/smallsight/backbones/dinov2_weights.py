"""DINOv2's weights (Oquab et al. 2023; Darcet et al. 2023): fetching them, and making them INT8."""

import logging
from pathlib import Path

import numpy as np
import safetensors.numpy

from smallsight.errors import InputError
from smallsight.outputs import PathLike
from smallsight.parts import Tensors, rounded
from smallsight.pixels import Array

log = logging.getLogger(__name__)

REPOSITORY = "timm/vit_small_patch14_reg4_dinov2.lvd142m"
FILE = "model.safetensors"
BLOCKS, WIDTH, POSITIONS = 12, 384, 37
MEAN = np.array([0.485, 0.456, 0.406], np.float32)
DEVIATION = np.array([0.229, 0.224, 0.225], np.float32)
LARGEST_WEIGHT = 63
"""Seven bits. An x86 processor without VNNI adds pairs of products in 16 bits, where weights of
eight bits can saturate and change a verdict."""


def find_weights(folder: PathLike | None = None) -> Path:
    """The weights' file: the one in ``folder``, or else the hub's, which is downloaded once."""
    if folder is not None:
        path = Path(folder, FILE) if Path(folder).is_dir() else Path(folder)
        if not path.is_file():
            raise InputError(f"{path} does not exist; it should be the {FILE} of {REPOSITORY}")
        return path
    import huggingface_hub

    cached = huggingface_hub.try_to_load_from_cache(REPOSITORY, FILE)
    if isinstance(cached, str):
        return Path(cached)
    log.info("downloading DINOv2 (88 MB) from huggingface.co; this is done once")
    hub_log = logging.getLogger("huggingface_hub")
    level = hub_log.level
    hub_log.setLevel(logging.ERROR)  # it tells of each retry, and of tokens that are not needed
    try:
        return Path(huggingface_hub.hf_hub_download(REPOSITORY, FILE))
    except Exception as error:  # the hub's errors share no other base
        raise InputError(
            f"cannot download DINOv2; put {FILE} from huggingface.co/{REPOSITORY} in a folder "
            "and pass --weights FOLDER, or pass --method fractal"
        ) from error
    finally:
        hub_log.setLevel(level)


def read_weights(path: Path) -> Tensors:
    """The tensors that ``dinov2_graph`` needs, from timm's file."""
    try:
        return convert(safetensors.numpy.load_file(path))
    except (safetensors.SafetensorError, KeyError, ValueError) as error:
        raise InputError(f"{path} is not the whole {FILE} of {REPOSITORY}") from error


def convert(timm: Tensors) -> Tensors:
    """Fold the normalization and the layer scales into their layers, and quantize those."""
    filters = timm["patch_embed.proj.weight"] / DEVIATION[:, None, None]
    shift = (filters * MEAN[:, None, None]).sum(axis=(1, 2, 3))
    weights = {
        "embed.filters": filters,
        "embed.bias": timm["patch_embed.proj.bias"] - shift,
        "positions": rounded(timm["pos_embed"].reshape(POSITIONS, POSITIONS * WIDTH)),
        "prefix": np.concatenate([timm["cls_token"], timm["reg_token"]], axis=1),
        "norm.weight": timm["norm.weight"],
        "norm.bias": timm["norm.bias"],
    }
    for block in range(BLOCKS):
        source = f"blocks.{block}"
        for name in ("norm1.weight", "norm1.bias", "norm2.weight", "norm2.bias"):
            weights[f"{block}.{name}"] = timm[f"{source}.{name}"]
        gains = {
            "attn.qkv": np.float32(1),
            "attn.proj": timm[f"{source}.ls1.gamma"],
            "mlp.fc1": np.float32(1),
            "mlp.fc2": timm[f"{source}.ls2.gamma"],
        }
        for layer, gain in gains.items():
            matrix, scales = _quantize(timm[f"{source}.{layer}.weight"].T * gain)
            weights[f"{block}.{layer}.weight"], weights[f"{block}.{layer}.scale"] = matrix, scales
            weights[f"{block}.{layer}.bias"] = timm[f"{source}.{layer}.bias"] * gain
    return weights


def _quantize(matrix: Array) -> tuple[Array, Array]:
    """Whole numbers of shape (inputs, outputs), and a scale for each output."""
    scales = np.maximum(abs(matrix).max(axis=0), 1e-12) / np.float32(LARGEST_WEIGHT)
    return np.ascontiguousarray(np.rint(matrix / scales), np.int8), scales.astype(np.float32)
