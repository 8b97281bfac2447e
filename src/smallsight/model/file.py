"""The model file: safetensors, with one JSON metadata entry. It holds no code."""

import hashlib
import json
from collections.abc import Mapping
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import safetensors
import safetensors.numpy

from smallsight.errors import InputError
from smallsight.outputs import PathLike, write_bytes
from smallsight.parts import Part, Tensors, name_of, with_prefix
from smallsight.pixels import Array

if TYPE_CHECKING:
    from smallsight.model.model import Model

FORMAT = 2
ENTRY = "smallsight"
type Header = dict[str, Any]


def contents_of(model: Model) -> tuple[Header, Tensors]:
    """What is stored of a model. ``loading`` puts it together again."""
    tensors: Tensors = {}

    def store(prefix: str, part: Part) -> Header:
        settings, own = part.contents()
        tensors.update(with_prefix(prefix, own))
        return {"type": name_of(part), "settings": settings}

    branches = [
        {
            "backbone": store(f"backbones.{number}", branch.backbone),
            "heads": {name: store(f"heads.{name}", head) for name, head in branch.heads.items()},
        }
        for number, branch in enumerate(model.branches)
    ]
    region = model.preprocessing.region
    if region is not None and region.mask is not None:
        tensors["region_mask"] = np.packbits(region.mask, axis=1)
    if model.false_scores is not None:
        tensors["false_scores"] = model.false_scores
    if model.held_out is not None:
        tensors |= with_prefix("held_out", vars(model.held_out))
    header = {
        "kind": model.kind,
        "classes": model.classes_.tolist(),
        "white": asdict(model.preprocessing.white),
        "region": region and {"frame": region.frame, "box": region.box},
        "branches": branches,
        "decision": asdict(model.decision),
        "history": model.history,
    }
    if (scorer := model.crop_scorer) is not None:
        heads = {name: store(f"crop_heads.{name}", head) for name, head in scorer.heads.items()}
        header["crop_scorer"] = {"heads": heads, "decision": asdict(scorer.decision)}
    return header, tensors


def write_file(path: PathLike, header: Header, tensors: Mapping[str, Array]) -> None:
    # safetensors writes an array's memory as it lies, whatever its strides say.
    contiguous = {name: np.array(tensor, order="C") for name, tensor in tensors.items()}
    header = json.loads(json.dumps(header | {"format": FORMAT}))
    header["checksum"] = _checksum(header, contiguous)
    write_bytes(path, safetensors.numpy.save(contiguous, {ENTRY: json.dumps(header)}))


def read_file(path: PathLike) -> tuple[Header, Tensors]:
    """The header and the tensors, in whichever format the file has."""
    if not Path(path).is_file():
        reason = "is a folder, not a model file" if Path(path).is_dir() else "does not exist"
        raise InputError(f"{path} {reason}")
    try:
        with safetensors.safe_open(path, "numpy") as file:
            header = json.loads(file.metadata()[ENTRY])
            is_newer = header["format"] > FORMAT
            names = [] if is_newer else file.keys()
            tensors = {name: file.get_tensor(name) for name in names}
    except (safetensors.SafetensorError, KeyError, TypeError, ValueError) as error:
        raise InputError(f"{path} is not a smallsight model, or it is cut off") from error
    if is_newer:
        raise InputError(
            f"{path} has model format {header['format']}, and this smallsight reads up to "
            f"{FORMAT}; upgrade smallsight"
        )
    if header["format"] == 1:
        is_whole = not _ends_in_zeros(Path(path))
    else:
        is_whole = header.get("checksum") == _checksum(header, tensors)
    if not is_whole:
        raise InputError(f"{path} is damaged: it has changed since it was written; copy it again")
    return header, tensors


def _checksum(header: Header, tensors: Mapping[str, Array]) -> str:
    """The SHA-256 of the header without its checksum, and of the tensors by name."""
    rest = {key: value for key, value in header.items() if key != "checksum"}
    digest = hashlib.sha256(json.dumps(rest, sort_keys=True).encode())
    for name in sorted(tensors):
        digest.update(f"{name} {tensors[name].dtype} {tensors[name].shape}".encode())
        digest.update(tensors[name].reshape(-1).view(np.uint8).data)
    return digest.hexdigest()


def _ends_in_zeros(path: Path) -> bool:
    """Format 1 has no checksum. A copy that broke off leaves a last disk sector of zeros."""
    with path.open("rb") as file:
        file.seek(-min(512, path.stat().st_size), 2)
        return not any(file.read())
