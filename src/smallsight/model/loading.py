"""Opening a saved model."""

import os
from typing import Any

import numpy as np

from smallsight.data.depth import WhiteLevels
from smallsight.data.region import Region
from smallsight.errors import InputError
from smallsight.model.branch import Branch
from smallsight.model.decision import Decision, Limit
from smallsight.model.file import Header, read_file
from smallsight.model.migration import from_format_1
from smallsight.model.model import Model
from smallsight.model.patch_scores import CropScorer
from smallsight.model.preprocessing import ImagePreprocessing
from smallsight.model.thresholds import HeldOutScores
from smallsight.outputs import PathLike
from smallsight.parts import Tensors, part_named, under_prefix

TRIAL_SIDE = 32


def load(path: PathLike, network: Any = None, *, white: float | None = None) -> Model:
    """Open a model that was saved by this or an earlier release.

    Parameters
    ----------
    path
        A ``.safetensors`` file that ``train`` or ``save`` wrote.
    network
        A file holds no code, so a patch model that was trained with your own network needs it
        again.
    white
        The value of a white pixel, for images of another bit depth than the training images.

    Returns
    -------
    A model with ``classes_``, ``predict``, ``predict_proba`` and ``save``.
    """
    header, tensors = read_file(path)
    try:
        if header["format"] == 1:
            model = _assemble(*from_format_1(header, tensors), network)
            _try_out(model, tensors)
        else:
            model = _assemble(header, tensors, network)
    except InputError:
        raise
    except (LookupError, TypeError, ValueError, RuntimeError, AttributeError) as error:
        raise InputError(f"{path} is damaged: its parts do not fit together") from error
    return model.with_white(white)


def as_model(model: Any) -> Model:
    """The model itself, from a model, a fitted estimator, a training's result or a path."""
    if isinstance(model, str | os.PathLike):
        return load(model)
    for inner in (model, getattr(model, "model_", None), getattr(model, "model", None)):
        if isinstance(inner, Model):
            return inner
    raise InputError(
        f"expected a trained model or its path; this {type(model).__name__} holds none"
    )


def _assemble(header: Header, tensors: Tensors, network: Any) -> Model:
    def restore(prefix: str, entry: Header) -> Any:
        settings = entry["settings"]
        if settings.get("own_network"):
            settings = settings | {"network": network}
        return part_named(entry["type"]).restore(settings, under_prefix(prefix, tensors))

    branches = tuple(
        Branch(
            restore(f"backbones.{number}", branch["backbone"]),
            {name: restore(f"heads.{name}", head) for name, head in branch["heads"].items()},
        )
        for number, branch in enumerate(header["branches"])
    )
    crop_scorer = None
    if stored := header.get("crop_scorer"):
        heads = {name: restore(f"crop_heads.{name}", x) for name, x in stored["heads"].items()}
        crop_scorer = CropScorer(heads, _decision(stored["decision"]))
    decision, classes = _decision(header["decision"]), np.array(header["classes"])
    if classes.ndim != 1 or not 2 <= len(set(classes.tolist())) == len(decision.offsets):
        raise ValueError("the classes are not a list of different names")
    held_out = under_prefix("held_out", tensors)
    return Model(
        header["kind"],
        classes,
        ImagePreprocessing(WhiteLevels(**header["white"]), _region(header, tensors)),
        branches,
        decision,
        tensors.get("false_scores"),
        HeldOutScores(**held_out) if held_out else None,
        header["history"],
        crop_scorer,
    )


def _decision(stored: Header) -> Decision:
    limits: Any = tuple(Limit(**limit) for limit in stored["limits"])
    return Decision(**stored | {"limits": limits})


def _region(header: Header, tensors: Tensors) -> Region | None:
    if header["region"] is None:
        return None
    (left, _, right, _), mask = header["region"]["box"], tensors.get("region_mask")
    if mask is not None:
        mask = np.unpackbits(mask, axis=1, count=right - left).astype(bool)
    return Region(**header["region"], mask=mask)


def _try_out(model: Model, tensors: Tensors) -> None:
    """Raise ValueError unless the parts fit each other. Later formats have a checksum for that."""
    if not all(np.isfinite(tensor).all() for tensor in tensors.values()):
        raise ValueError("a tensor is not finite")
    side = max(model.smallest_side, TRIAL_SIDE)
    scores = model.score([model.prepare(np.zeros((side, side), np.uint8))], every_size=False)
    shapes = {each.shape for each in scores.images.values()}
    if model.false_scores is not None:
        (aggregation,) = model.branches[0].heads.values()
        is_alike = model.false_scores.shape == vars(aggregation)["offsets"].shape
        shapes.add((1, model.false_scores.shape[1] * is_alike))
    if shapes != {(1, len(model.classes_))}:
        raise ValueError("the tensors do not give one score for each class")
