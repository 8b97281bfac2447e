"""smallsight's own models and their exported ONNX files, as models that score whole images."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from smallsight.adapters.scores import ScoreReader
from smallsight.adapters.whole_image import WholeImageModel
from smallsight.data.depth import WhiteLevels
from smallsight.errors import InputError
from smallsight.model.decision import Decision
from smallsight.model.model import Model
from smallsight.model.preprocessing import ImagePreprocessing
from smallsight.patches.explanation import Verdict
from smallsight.pixels import Array, resize

if TYPE_CHECKING:
    from smallsight.adapters.onnx_session import OnnxSession

FRACTAL_COST = 1 / 16  # of a pixel, against a deep network's; it sets the default budget


def as_whole(model: Model | WholeImageModel) -> WholeImageModel:
    """Any opened model, as one that can be asked about crops."""
    if isinstance(model, WholeImageModel):
        return model
    size, crops = model.branches[0].backbone.input_size, _Ours.of(model)
    return WholeImageModel(
        model.describe(),
        crops,
        size=size,
        classes=model.classes_.tolist(),
        read=model.preprocessing,
        decide=crops.decide,
        cost=1 if size or model.has_patches else FRACTAL_COST,
        reader=ScoreReader(stated="logits"),
    )


def exported_as_whole(session: OnnxSession) -> WholeImageModel:
    """A file that ``export`` wrote, as a model that can be asked about crops."""
    about: dict[str, Any] = {"white": {"by_type": {"8-bit": 255}}, "region": None}
    for key in ("normal", "threshold", *about):
        value = session.metadata.get(key, about.get(key))
        about[key] = json.loads(value) if isinstance(value, str) else value
    if about["region"] is not None:
        raise InputError(
            f"{session.path.name} cuts its region from whole frames, so it cannot be asked about "
            "crops; explain the model that it was exported from"
        )
    levels, classes = WhiteLevels(**about["white"]), session.classes
    decision = Decision({}, [0] * len(classes), about["normal"], threshold=about["threshold"])
    crops = _Exported(session, decision, levels.given or min(levels.by_type.values()))
    return WholeImageModel(
        session.path.name,
        crops,
        classes=classes,
        read=ImagePreprocessing(levels),
        decide=crops.decide,
        reader=ScoreReader(stated="logits"),
    )


@dataclass(frozen=True)
class _Ours:
    """From preprocessed crops to logits. Crops that are too small for the model are enlarged."""

    for_bytes: Model
    for_floats: Model

    @classmethod
    def of(cls, model: Model) -> _Ours:
        whole = replace(model, preprocessing=replace(model.preprocessing, region=None))
        return cls(whole.with_white(255), whole.with_white(1))

    def __call__(self, crops: Sequence[Array]) -> Array:
        model = self._model_for(crops[0])
        enlarged = (resize(x, *np.maximum(x.shape[:2], model.smallest_side)) for x in crops)
        scores = (
            model.score(batch, False) for batch in model.batches(map(model.prepare, enlarged))
        )
        logits = np.concatenate([model.decision.logits(each.images) for each in scores])
        return model.decision.against_threshold(logits)

    def decide(self, image: Array) -> Verdict:
        model = self._model_for(image)
        prepared = model.prepare(image)
        (record,) = model.records(model.score([prepared]), [prepared.frame])
        return Verdict(record.probabilities, record.index, None, record.reason)

    def _model_for(self, image: Array) -> Model:
        return self.for_bytes if image.dtype == np.uint8 else self.for_floats


@dataclass(frozen=True)
class _Exported:
    """The graph holds its own preprocessing, and takes one image of shape (H, W, channels)."""

    session: OnnxSession
    decision: Decision
    white: float

    def __call__(self, crops: Sequence[Array]) -> Array:
        found = map(self._run, crops)
        # Files from before there were logits among the outputs have only the probabilities.
        logits = [
            x["logits"] if "logits" in x else np.log(x["probabilities"] + 1e-30) for x in found
        ]
        return self.decision.against_threshold(np.stack(logits))

    def decide(self, image: Array) -> Verdict:
        found = self._run(image)
        reason = str(found.get("reason", "")) or None
        return Verdict(found["probabilities"], int(found["index"]), None, reason)

    def _run(self, image: Array) -> dict[str, Array]:
        names = [output.name for output in self.session.outputs]
        values = image * np.float32(self.white / (255 if image.dtype == np.uint8 else 1))
        return dict(zip(names, self.session.run(np.atleast_3d(values), names), strict=True))
