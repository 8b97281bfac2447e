"""An ONNX file with one input, opened in ONNX Runtime."""

import ast
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime

from smallsight.errors import InputError, ShapeError
from smallsight.pixels import Array

INPUT_TYPES = {
    "tensor(float)": np.float32,
    "tensor(float16)": np.float16,
    "tensor(double)": np.float64,
    "tensor(uint8)": np.uint8,
}
CLASS_KEYS = ("classes", "labels", "names", "id2label")


class OnnxSession:
    """Opens the file at ``path``. It can be pickled, and is then opened again.

    Attributes
    ----------
    input, outputs
        ONNX Runtime's descriptions, each with ``name``, ``type`` and ``shape``.
    dtype
        The input's type.
    producer
        The name of the program that wrote the file.
    metadata
        The file's own keys. Values that are written as numbers, lists or dictionaries are parsed.
    """

    def __init__(self, path: Path) -> None:
        if not path.is_file():
            raise InputError(f"{path} does not exist")
        self.path = path.absolute()
        options = onnxruntime.SessionOptions()
        options.log_severity_level = 4  # its errors are raised too
        try:
            self._session = onnxruntime.InferenceSession(path, options, ["CPUExecutionProvider"])
        except Exception as error:  # onnxruntime's errors share no other base
            raise InputError(f"{path} is not an ONNX model that onnxruntime can open") from error
        inputs = self._session.get_inputs()
        if len(inputs) != 1:
            raise InputError(f"{path} must have one input, for images; it has {len(inputs)}")
        self.input, self.outputs = inputs[0], self._session.get_outputs()
        if self.input.type not in INPUT_TYPES:
            raise InputError(f"{path} must take floats or uint8; it takes {self.input.type}")
        self.dtype = np.dtype(INPUT_TYPES[self.input.type])
        about = self._session.get_modelmeta()
        self.producer: str = about.producer_name
        self.metadata = {key: _parsed(text) for key, text in about.custom_metadata_map.items()}

    def __reduce__(self) -> tuple[Any, ...]:
        return OnnxSession, (self.path,)

    @property
    def classes(self) -> Any:
        """The class names in the metadata, as a list or as a dictionary by index; or None."""
        values = (self.metadata.get(key) for key in CLASS_KEYS)
        return next((names for names in values if isinstance(names, list | dict)), None)

    def run(self, values: Array, outputs: Sequence[str]) -> list[Array]:
        """The named outputs for one input."""
        feed = {self.input.name: np.ascontiguousarray(values, self.dtype)}
        try:
            return self._session.run(list(outputs), feed)
        except Exception as error:
            raise ShapeError(
                f"{self.path.name} cannot take an input of shape {values.shape}; "
                "give the size that it expects"
            ) from error


def _parsed(text: str) -> Any:
    """JSON lists are Python's too, and some exporters write Python's dictionaries."""
    with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
        return ast.literal_eval(text)
    return text
