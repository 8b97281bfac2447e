"""Running an image classifier from an ONNX file, without torch."""

import ast
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime

from smallsight.data.preprocessing import Preprocessing
from smallsight.errors import InputError, ShapeError
from smallsight.pixels import Array

TYPES = {"float": "f4", "float16": "f2", "double": "f8", "uint8": "u1"}
CLASS_KEYS = ("classes", "labels", "names")


class OnnxFile:
    """The input's layout and size come from the graph; names, mean and std from its metadata."""

    def __init__(self, path: Path, given: dict[str, Any]) -> None:
        if not path.is_file():
            raise InputError(f"{path} does not exist")
        self.path, self.given = path.absolute(), given
        options = onnxruntime.SessionOptions()
        options.log_severity_level = 4  # its errors are raised too
        try:
            self.session = onnxruntime.InferenceSession(path, options, ["CPUExecutionProvider"])
        except Exception as error:  # onnxruntime's errors share no other base
            raise InputError(f"{path} is not an ONNX model that onnxruntime can open") from error
        inputs, about = self.session.get_inputs(), self.session.get_modelmeta()
        self.input, self.is_ours = (
            inputs[0] if inputs else None,
            about.producer_name == "smallsight",
        )
        kind = self.input and TYPES.get(self.input.type[7:-1])
        if len(inputs) != 1 or not kind or (len(inputs[0].shape) != 4 and not self.is_ours):
            raise InputError(f"{path} must have one input, a batch of images with four axes")
        self.name, self.kind = inputs[0].name, np.dtype(kind)
        shape = [side if isinstance(side, int) and side > 0 else None for side in inputs[0].shape]
        self.batch, self.channels_first = shape[0], shape[1] in (1, 3) or shape[-1] not in (1, 3)
        notes = {key: _literal(value) for key, value in about.custom_metadata_map.items()}
        names = next(
            (notes[key] for key in CLASS_KEYS if isinstance(notes.get(key), list | dict)), None
        )
        self.classes = (
            [names[key] for key in sorted(names, key=int)] if isinstance(names, dict) else names
        )
        way = Preprocessing()
        if not self.is_ours:
            channels, *size = shape[1:] if self.channels_first else [shape[3], *shape[1:3]]
            way = replace(way, channels=channels)
            way = way.overruled(size if all(size) else None, notes.get("mean"), notes.get("std"))
        self.preprocessing = way.overruled(**given)
        scores = [
            each.name
            for each in self.session.get_outputs()
            if "float" in each.type or "double" in each.type
        ]
        self.output = (scores or [self.session.get_outputs()[0].name])[0]

    def __reduce__(self) -> tuple[Any, ...]:
        return OnnxFile, (self.path, self.given)

    def __call__(self, crops: Sequence[Array]) -> Array:
        if self.is_ours:
            return np.stack([self._run(np.atleast_3d(crop)) for crop in crops])
        batch = np.stack(list(map(self.preprocessing, crops)))
        batch = batch.transpose(0, 3, 1, 2) if self.channels_first else batch
        batch = np.rint(batch * 255) if self.kind == np.uint8 else batch
        step = self.batch or len(batch)
        parts = (
            np.resize(batch[at : at + step], (step, *batch.shape[1:]))
            for at in range(0, len(batch), step)
        )
        return np.concatenate(list(map(self._run, parts)))[: len(batch)]

    def _run(self, values: Array) -> Array:
        try:
            feed = {self.name: np.ascontiguousarray(values, self.kind)}
            return self.session.run([self.output], feed)[0]
        except Exception as error:
            raise ShapeError(
                f"{self.path.name} cannot take an input of shape {values.shape}; "
                "give the size that it expects"
            ) from error


def _literal(text: str) -> Any:
    """JSON lists are Python's too, and some exporters write Python's dictionaries."""
    with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
        return ast.literal_eval(text)
    return None
