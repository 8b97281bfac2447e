"""Running someone else's image classifier from an ONNX file, without torch."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import onnx

from smallsight.adapters.class_names import as_class_list
from smallsight.adapters.feeding import (
    IMAGENET_CLASS_COUNTS,
    Known,
    Transformed,
    from_processor_config,
    looks_standard,
    on_unit_scale,
    settle,
)
from smallsight.adapters.onnx_session import OnnxSession
from smallsight.adapters.scores import ScoreReader
from smallsight.adapters.whole_image import WholeImageModel
from smallsight.data.preprocessing import Preprocessing
from smallsight.errors import InputError
from smallsight.pixels import Array

MEANING_AFTER = {"Softmax": "probabilities", "Sigmoid": "sigmoids", "Gemm": "logits"}
RESHAPING = ("Identity", "Flatten", "Reshape", "Squeeze", "Unsqueeze")


def onnx_as_whole(session: OnnxSession, given: dict[str, Any]) -> WholeImageModel:
    """The layout comes from the graph, and the rest from the metadata or from files beside it.

    ``given`` is the user's ``transform``, ``size``, ``mean`` and ``std``, which overrule those.
    """
    name = session.path.name
    if len(session.input.shape) != 4:
        raise InputError(f"{name} must take a batch of images, with four axes")
    if "imgsz" in session.metadata and session.metadata.get("task", "classify") != "classify":
        raise InputError(
            f"{name} is made to {session.metadata['task']}; explain needs a classifier"
        )
    graph = onnx.load(session.path, load_external_data=False).graph
    shape = [side if isinstance(side, int) and side > 0 else None for side in session.input.shape]
    channels_first = _is_channels_first(session.input.shape)
    channels, *size = shape[1:] if channels_first else [shape[3], *shape[1:3]]
    channels = channels or _first_filters_channels(graph)

    known = _stated_input(session, channels)
    if all(size):
        known = replace(known, preprocessing=known.preprocessing.overruled(size))
    preprocessing = settle(name, known, _is_standard(session, graph), **given)
    if session.dtype == np.uint8 and not _is_plain(preprocessing):
        raise InputError(f"{name} takes the pixels as bytes, so no mean, std or transform applies")

    config = _hugging_face_file(session, "config.json")
    names = session.classes or config.get("id2label")
    hints = {each.name: _meaning(graph, each.name) for each in session.outputs}
    if config.get("problem_type") == "multi_label_classification":
        hints["logits"] = "multilabel-logits"
    return WholeImageModel(
        name,
        _Runner(session, preprocessing, channels_first),
        size=preprocessing.size,
        classes=as_class_list(names) if names else None,
        fixed_batch=shape[0],
        reader=ScoreReader(hints=hints),
    )


@dataclass(frozen=True)
class _Runner:
    """From crops to all outputs, by name."""

    session: OnnxSession
    preprocessing: Preprocessing
    channels_first: bool

    def __call__(self, crops: Sequence[Array]) -> dict[str, Array]:
        batch = np.stack([self.preprocessing(crop) for crop in crops])
        if self.channels_first:
            batch = batch.transpose(0, 3, 1, 2)
        if self.session.dtype == np.uint8:
            batch = np.rint(batch.clip(0, 1) * 255)
        names = [each.name for each in self.session.outputs]
        return dict(zip(names, self.session.run(batch, names), strict=True))


def _stated_input(session: OnnxSession, channels: int) -> Known:
    metadata = session.metadata
    known = Known(Preprocessing())
    if processor := _hugging_face_file(session, "preprocessor_config.json"):
        known = from_processor_config(processor)
    preprocessing = replace(known.preprocessing, channels=channels)
    preprocessing = preprocessing.overruled(metadata.get("imgsz"))
    if session.dtype == np.uint8:  # whatever normalization there is lies within the graph
        return Known(preprocessing.overruled(None, 0, 1), True)
    mean, std = (metadata.get(key, metadata.get(f"image_{key}")) for key in ("mean", "std"))
    try:
        preprocessing = preprocessing.overruled(None, *on_unit_scale(mean, std))
    except InputError as error:
        raise InputError(f"the metadata of {session.path.name} is faulty: {error}") from error
    is_ultralytics = "imgsz" in metadata  # whose classifiers take pixels from 0 to 1
    is_stated = mean is not None and std is not None
    return Known(preprocessing, known.normalization or is_ultralytics or is_stated)


def _hugging_face_file(session: OnnxSession, name: str) -> dict[str, Any]:
    """A JSON file of a Hugging Face export. It lies beside the model, or above its onnx folder."""
    folder = session.path.parent
    folders = [folder, folder.parent] if folder.name == "onnx" else [folder]
    path = next((Path(each, name) for each in folders if Path(each, name).is_file()), None)
    if path is None or session.input.name != "pixel_values":
        return {}
    try:
        return dict(json.loads(path.read_bytes()))
    except (ValueError, TypeError) as error:
        raise InputError(f"{path} is damaged: it does not hold a JSON object") from error


def _is_channels_first(shape: Sequence[Any]) -> bool:
    """Each axis is a length or a name."""
    is_last = shape[3] in (1, 3) or str(shape[3]).lower() == "c" or "chan" in str(shape[3]).lower()
    return shape[1] in (1, 3) or not is_last


def _first_filters_channels(graph: onnx.GraphProto) -> int:
    """For an input whose channel axis has only a name. Without convolutions, colour is taken."""
    shapes = {tensor.name: tensor.dims for tensor in graph.initializer}
    first = next((node for node in graph.node if node.op_type == "Conv"), None)
    return 1 if first and shapes.get(first.input[1], [3, 3])[1] == 1 else 3


def _is_standard(session: OnnxSession, graph: onnx.GraphProto) -> bool:
    # Exporters also store biases and scales with several axes, all but one of length 1.
    weights = [t.dims for t in graph.initializer if sum(length > 1 for length in t.dims) > 1]
    widths = {each.shape[-1] for each in session.outputs if each.shape}
    return looks_standard(weights) or bool(widths & set(IMAGENET_CLASS_COUNTS))


def _is_plain(preprocessing: Preprocessing) -> bool:
    is_shifted = any(preprocessing.mean) or set(preprocessing.std) != {1}
    return not is_shifted and not isinstance(preprocessing, Transformed)


def _meaning(graph: onnx.GraphProto, output: str) -> str | None:
    """What the last operation makes of an output."""
    for node in reversed(graph.node):
        if output in node.output:
            if node.op_type not in RESHAPING:
                return MEANING_AFTER.get(node.op_type)
            output = node.input[0]
    return None
