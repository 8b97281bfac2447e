"""The model file: safetensors, with one JSON metadata entry. It holds no code."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import safetensors
import safetensors.numpy

from smallsight.errors import InputError
from smallsight.outputs import PathLike, write_bytes
from smallsight.pixels import Array

FORMAT = 1
ENTRY = "smallsight"


def write_model(path: PathLike, header: Mapping[str, Any], tensors: Mapping[str, Array]) -> None:
    # safetensors writes an array's memory as it lies, whatever its strides say.
    contiguous = {name: np.array(tensor, order="C") for name, tensor in tensors.items()}
    metadata = {ENTRY: json.dumps({"format": FORMAT, **header})}
    write_bytes(path, safetensors.numpy.save(contiguous, metadata))


def under(prefix: str, tensors: Mapping[str, Array]) -> dict[str, Array]:
    """The tensors of one part of a model."""
    return {name[len(prefix) :]: each for name, each in tensors.items() if name.startswith(prefix)}


def read_model(path: PathLike) -> tuple[dict[str, Any], dict[str, Array]]:
    if not Path(path).is_file():
        reason = "is a folder, not a model file" if Path(path).is_dir() else "does not exist"
        raise InputError(f"{path} {reason}")
    try:
        with safetensors.safe_open(path, "numpy") as file:
            header = json.loads(file.metadata()[ENTRY])
            newer = header["format"] > FORMAT
            tensors = {} if newer else {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
    except (safetensors.SafetensorError, KeyError, TypeError, ValueError) as error:
        raise InputError(f"{path} is not a smallsight model, or it is cut off") from error
    if newer:
        raise InputError(
            f"{path} has model format {header['format']}, and this smallsight reads up to "
            f"{FORMAT}; upgrade smallsight"
        )
    return header, tensors
