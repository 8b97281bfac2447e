"""Exporting a model, and making sure that the file gives the model's answers."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from smallsight.data.depth import BYTES, FLOATS, INTEGERS
from smallsight.data.images import Source, measure
from smallsight.data.reading import path_of
from smallsight.errors import ImageError
from smallsight.graph.runtime import open_session
from smallsight.model import localizing
from smallsight.model.branch import BatchScores
from smallsight.model.decision import Decision
from smallsight.model.loading import as_model
from smallsight.model.model import Model
from smallsight.model.prediction import Prediction
from smallsight.outputs import PathLike, check_outputs, write_bytes
from smallsight.pixels import Array
from smallsight.probability import softmax

TOLERANCE = 2e-3  # in probability
LOGIT_TOLERANCE = 0.01
"""Of a logit, or as a share of a large one. Probabilities alone would hide a fault wherever the
model is sure, as it usually is of made-up images."""
PROBE_SHAPES = ((64, 64), (97, 131), (200, 170), (129, 256), (300, 300), (70, 901))
NUMPY_TYPES = {BYTES: np.uint8, INTEGERS: np.uint32, FLOATS: np.float32}


def export_onnx(model: Any, path: PathLike, images: Iterable[Source] = ()) -> tuple[int, float]:
    """Write a model as one ONNX file, which needs only ONNX Runtime.

    The graph is first run on made-up images of many sizes, at each depth that the model was
    trained on, and on ``images``. It is written only if it gives the model's label, probabilities
    and box for all of them.

    Parameters
    ----------
    model
        A model, a fitted estimator, or the path of a saved model.
    path
        The ``.onnx`` file to write.
    images
        Paths or arrays to compare on as well.

    Returns
    -------
    compared
        The number of images.
    gap
        The largest difference in a probability.
    """
    from smallsight.model.export import to_onnx

    check_outputs([Path(path)], [model] if isinstance(model, str | Path) else [])
    model = as_model(model)
    content = to_onnx(model)
    compare = partial(_compare, model, open_session(content))
    gaps = [
        measure(image, partial(compare, is_file=path_of(image) is not None))
        for image in chain(_probes(model), images)
    ]
    write_bytes(path, content)
    return len(gaps), max(gaps)


def _compare(model: Model, session: Any, image: Array, is_file: bool) -> float:
    prepared = model.prepare(image, is_file)
    scores = model.score([prepared])
    names = [output.name for output in session.get_outputs()]
    values = session.run(None, {"image": np.atleast_3d(image).astype(np.float32)})
    found = dict(zip(names, values, strict=True))

    (logits,) = model.decision.logits(scores.images)
    slack = LOGIT_TOLERANCE * max(1, np.ptp(logits) / 10)
    gap = float(abs(softmax(found["logits"]) - softmax(logits)).max())
    if not (gap <= TOLERANCE and abs(found["logits"] - logits).max() <= slack):
        raise _difference(f"probabilities, by {gap:.2g}")
    # On the very edge between two verdicts, the last digits may tip either way.
    variants = [replace(model, decision=each) for each in _nudged(model.decision, slack)]
    records = (variant.records(scores, [prepared.frame])[0] for variant in variants)
    record = next((each for each in records if _has_verdict(each, found)), None)
    if record is None:
        raise _difference("label")
    if abs(found["probabilities"] - record.probabilities).max() > TOLERANCE + slack / 2:
        raise _difference("probabilities")
    if "box" in found and not _has_box(model, scores, record, found["box"].tolist(), slack):
        raise _difference("box")
    return gap


def _difference(what: str) -> ImageError:
    return ImageError(f"the ONNX graph differs from the model in its {what}; nothing was written")


def _nudged(decision: Decision, step: float) -> Iterator[Decision]:
    """The decision itself, and then with each of its boundaries moved a little."""
    yield decision
    for change in (-step, step):
        limits = [replace(x, most=x.most + change) for x in decision.limits]
        yield replace(decision, limits=limits)
        known_weight, anomaly_weight, offset = decision.defect_weights
        yield replace(decision, defect_weights=(known_weight, anomaly_weight, offset + change))
        for unit in np.eye(len(decision.offsets)):
            yield replace(decision, offsets=(decision.offsets + change * unit).tolist())


def _has_verdict(record: Prediction, found: dict[str, Any]) -> bool:
    same_label = found["label"] == str(record.label) or not str(record.label).isprintable()
    same_reason = found["reason"] == (record.reason or "")
    return bool(same_label and same_reason and found["index"] == record.index)


def _has_box(
    model: Model, scores: BatchScores, record: Prediction, box: list[int], slack: float
) -> bool:
    """Whether it is the record's box, or one of that size whose score ties with it."""
    own = record.box
    if own is None:
        return not any(box)
    if box == [own.left, own.top, own.width, own.height]:
        return True
    left, top = np.subtract(box[:2], model.preprocessing.corner(*record.shape))
    corners = [left, top, left + box[2], top + box[3]]
    for logits, geometry in localizing.cell_logits(model.decision, scores.images, scores.cells[0]):
        evidence = logits[:, record.index]
        tied = np.flatnonzero(evidence >= evidence.max() - slack / 10)
        if len(tied) > 1 and corners in geometry.boxes(tied).tolist():
            return True
    return False


def _probes(model: Model) -> Iterator[Array]:
    """Grey and colour textures with a blot, at the depths of the training images."""
    random, levels = np.random.default_rng(0), model.preprocessing.white
    depths = list(({INTEGERS: levels.given} if levels.given else levels.by_type).items())
    for number, shape in enumerate(PROBE_SHAPES * 2):
        noise = random.normal(size=(*shape, 3 if number >= len(PROBE_SHAPES) else 1))
        grain = cv2.GaussianBlur(noise, (0, 0), random.uniform(0.5, 3))
        image = random.uniform(0.3, 0.7) + random.uniform(0.02, 0.15) * grain / grain.std()
        image[-12:-2, 20:30] *= random.random()
        kind, white = depths[number % len(depths)]
        probe = (image.clip(0, 1) * white).astype(NUMPY_TYPES[kind if white >= 255 else FLOATS])
        with suppress(ImageError):  # a model for small images takes only some of these
            model.branches[0].backbone.prepare(model.preprocessing(probe))
            yield probe
