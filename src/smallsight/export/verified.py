"""Exporting a model, and making sure that the file gives the model's verdicts."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import chain
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from smallsight.data.images import Source, measure
from smallsight.errors import ImageError, require_extra
from smallsight.models.base import Model
from smallsight.models.loading import as_model
from smallsight.outputs import PathLike, check_outputs, write_bytes
from smallsight.pixels import Array

TOLERANCE = 2e-3
PROBE_SHAPES = ((64, 64), (97, 131), (200, 170), (129, 256), (300, 300), (70, 901))


def export_onnx(model: Any, path: PathLike, images: Iterable[Source] = ()) -> tuple[int, float]:
    """Write ``model``, or the one at that path, as ONNX. Needs the ``onnx`` extra.

    The file is first run on made-up images of many sizes, and on ``images``. It is written only if
    it agrees with the model. Returns how many were compared, and the largest gap in probability.
    """
    for module in ("onnx", "onnxruntime", "onnxscript"):
        require_extra(module, "onnx", "export")
    import onnxruntime

    from smallsight.export.whole import to_onnx

    check_outputs([Path(path)])
    model = as_model(model)
    content = to_onnx(model).SerializeToString()
    session = onnxruntime.InferenceSession(content, providers=["CPUExecutionProvider"])
    gaps = [
        measure(each, lambda image: _gap(model, session, image))
        for each in chain(_probes(model), images)
    ]
    write_bytes(path, content)
    return len(gaps), max(gaps)


def _gap(model: Model, session: Any, image: Array) -> float:
    (expected,) = model.probabilities([model.read(image)])
    index, found = session.run(
        ["index", "probabilities"], {"image": np.atleast_3d(image).astype("f4")}
    )
    gap = float(abs(found - expected).max())
    # On the very edge between two verdicts, the last digits may tip either way.
    nudges = TOLERANCE * np.concatenate([np.eye(len(expected)), -np.eye(len(expected))])
    if not gap <= TOLERANCE or index not in model.policy.decide(expected + nudges):
        raise ImageError(
            f"the ONNX graph differs from the model, by {gap:.2g}; nothing was written"
        )
    return gap


def _probes(model: Model) -> Iterator[Array]:
    """Grey and colour textures with a blot, at the depths that cameras have."""
    random = np.random.default_rng(0)
    for number, shape in enumerate(PROBE_SHAPES * 2):
        noise = random.normal(size=(*shape, 3 if number >= len(PROBE_SHAPES) else 1))
        grain = cv2.GaussianBlur(noise, (0, 0), random.uniform(0.5, 3))
        image = (random.uniform(0.3, 0.7) + random.uniform(0.02, 0.15) * grain / grain.std()).clip(
            0, 1
        )
        image[-12:-2, 20:30] *= random.random()
        white, dtype = ((255, "u1"), (4095, "u2"), (65535, "u2"), (1, "f4"))[number % 4]
        if dtype == "u1" and model.white is not None:
            dtype = "u2"
        with suppress(ImageError):  # a model for small images takes only some of these
            model.prepare(probe := (image * white).astype(dtype))
            yield probe
