"""Moving a trained model's threshold, without training it again."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from smallsight.data.dataset import Dataset
from smallsight.data.images import OnError
from smallsight.errors import InputError
from smallsight.evaluation.metrics import count_errors
from smallsight.model.loading import as_model
from smallsight.model.model import Model
from smallsight.model.thresholds import SUREST, UNKNOWN_ODDS, HeldOutScores, Target
from smallsight.outputs import PathLike, check_outputs
from smallsight.probability import logit
from smallsight.workflows.skipping import SkipLog

SOURCE = "held_out_from"  # in a model's history, once its scores are no longer those of training
USE_AT = ", or set the threshold yourself with --at"


@dataclass(frozen=True)
class Errors:
    """The escapes, or the false rejects, among some scores.

    Attributes
    ----------
    images, of_images
        The images that get the wrong verdict, and all those that could.
    parts, of_parts
        The same for distinct objects. One is defective, or rejected, if any of its images is.
    """

    images: int
    of_images: int
    parts: int
    of_parts: int

    @property
    def rate(self) -> float | None:
        """The share of the images, or None if there is none."""
        return self.images / self.of_images if self.of_images else None

    def __str__(self) -> str:
        if self.rate is None:
            return "not known"
        if self.of_parts == self.of_images:
            return f"{self.parts:,} of {self.of_parts:,} parts ({self.rate:.1%})"
        images = f"{self.images:,} of {self.of_images:,} images ({self.rate:.1%})"
        return f"{images}, {self.parts:,} of {self.of_parts:,} parts"


@dataclass(frozen=True)
class OperatingPoint:
    """A threshold, as a probability of a defect, and the errors that the scores show there.

    ``escapes`` are defects that pass, and ``false_rejects`` are good parts that do not. Both are
    None for a model without held-out scores.
    """

    threshold: float
    escapes: Errors | None = None
    false_rejects: Errors | None = None

    def as_dict(self) -> dict[str, Any]:
        counts = {"escapes": self.escapes, "false_rejects": self.false_rejects}
        errors = {name: x and asdict(x) | {"rate": x.rate} for name, x in counts.items()}
        return {"threshold": self.threshold, **errors}


@dataclass(frozen=True, repr=False)
class ThresholdChange:
    """A model with a new threshold, and what the change does.

    Attributes
    ----------
    model
        The new model. It has ``predict``, ``predict_proba`` and ``save``.
    before, after
        Each has ``threshold``, ``escapes`` and ``false_rejects``, counted on the same scores.
    target
        The rate that was asked for, or None.
    method
        Where the scores are from, in a sentence or two.
    skipped
        What was wrong with each image that could not be used.
    """

    model: Model
    before: OperatingPoint
    after: OperatingPoint
    target: Target | None
    method: str
    skipped: list[str]

    @property
    def threshold(self) -> float:
        """The probability of a defect from which a part is now rejected."""
        return self.after.threshold

    @property
    def sentences(self) -> list[str]:
        """The new threshold, and what it promises."""
        rule = f"A part is now rejected where its chance of a defect is {shown(self.threshold)}"
        if self.target is None:
            return [f"{rule} or more."]
        error = "defects escape" if self.target.concerns_defects else "good parts are rejected"
        share = f"{100 * self.target.rate:g}%"
        return [f"{rule} or more.", f"On parts like these, at most {share} of {error} on average."]

    def __repr__(self) -> str:
        lines = self.sentences
        if self.after.escapes is not None:
            before, after = self.before, self.after
            lines.append(f"Escapes: {after.escapes}; before, {before.escapes}.")
            lines.append(f"False rejects: {after.false_rejects}; before, {before.false_rejects}.")
        return "\n".join([*lines, self.method])

    def as_dict(self) -> dict[str, Any]:
        """What ``--json`` prints."""
        return {
            "threshold": self.threshold,
            "target": self.target and asdict(self.target),
            "before": self.before.as_dict(),
            "after": self.after.as_dict(),
            "method": self.method,
            "skipped_images": len(self.skipped),
        }

    def save(self, path: PathLike) -> None:
        """Write the new model as one ``.safetensors`` file."""
        self.model.save(path)


def threshold(
    model: Any,
    data: Any = None,
    *,
    miss_rate: float | None = None,
    false_reject_rate: float | None = None,
    at: float | None = None,
    output: PathLike | None = None,
    white: float | None = None,
    columns: Mapping[str, str] | None = None,
    on_error: OnError | None = None,
) -> ThresholdChange:
    """Give a model a new threshold, as ``smallsight threshold`` does.

    Parameters
    ----------
    model
        A model, a fitted estimator, the result of ``train``, or the path of a saved model. It needs
        a normal class, and it is not changed.
    data
        Labelled images that the model was not trained on: a folder or a table, or a list of them.
        Their scores replace those that the model keeps, which are used by default. A class that
        the model never saw counts as a defect.
    miss_rate, false_reject_rate, at
        Give one: the share of defects that may pass, the share of good parts that may be rejected,
        or the probability of a defect from which a part is rejected.
    output
        Where to write the new model, if anywhere. It may be the model's own file.
    white
        The value of a white pixel in ``data``. It is not stored in the new model.
    columns
        A table's own headers for ``"path"``, ``"label"`` or ``"group"``.
    on_error
        Is called with the ``ImageError`` of each image that is skipped. By default it is logged.

    Returns
    -------
    ThresholdChange
        With ``model``, ``threshold``, ``before``, ``after``, ``as_dict()`` and ``save(path)``.

    Examples
    --------
    >>> change = smallsight.threshold("model.safetensors", miss_rate=0.05)  # doctest: +SKIP
    >>> change.save("strict.safetensors")  # doctest: +SKIP
    """
    if [miss_rate, false_reject_rate, at].count(None) != 2:
        raise InputError("give exactly one of miss_rate, false_reject_rate and at")
    if at is not None and not 0 < at < 1:
        raise InputError(f"a threshold is a chance between 0 and 1, such as 0.3; got {at!r}")
    target = Target.of(miss_rate, false_reject_rate)
    model, skipped = as_model(model), SkipLog(on_error)
    if model.decision.normal is None:
        raise InputError(
            "this model has no class of good parts, and so no threshold; "
            "train it with --normal CLASS"
        )
    outputs = [None if output is None else Path(output)]
    if data is None:
        check_outputs(outputs)
    else:
        from smallsight.workflows.evaluate import read_for

        labelled = read_for(model, data, columns)
        check_outputs(outputs, labelled.files)
        scores = _score(model.with_white(white), labelled, target, skipped)
        model = replace(model, held_out=scores, history=model.history | {SOURCE: "new images"})
    if target is not None:
        at = _threshold_for(target, model)
    assert at is not None
    changed = replace(model, decision=replace(model.decision, threshold=float(at)))
    if output is not None:
        changed.save(output)
    points = _operating_point(model), _operating_point(changed)
    return ThresholdChange(changed, *points, target, _method(model), skipped.messages)


def shown(probability: float) -> str:
    """A threshold as text, with the digits that tell it from 0 and from 1.

    >>> shown(0.31234567), shown(0.99999123456)
    ('0.3123', '0.999991235')
    """
    margin = max(min(probability, 1 - probability), 1e-16)
    decimals = 3 - int(np.floor(np.log10(margin)))
    return np.format_float_positional(probability, decimals, trim="-")


def _score(model: Model, data: Dataset, target: Target | None, on_error: OnError) -> HeldOutScores:
    """Score labelled images. Too few objects for the target are refused before the model runs."""
    from smallsight.evaluation.assessment import unseen_classes
    from smallsight.workflows.evaluate import group_images

    unseen_classes(data.labels, model.classes_.tolist(), model.decision.normal)
    data, groups, _ = group_images(data, on_error)
    is_defective = np.array(data.labels) != str(model.classes_[model.decision.normal])
    if target is not None:
        objects = np.unique(groups[is_defective == target.concerns_defects])
        target.require_enough(len(objects), USE_AT)
    # What is unknown at the most lenient threshold is so at every other.
    lenient = replace(model, decision=replace(model.decision, threshold=1.0))
    odds = {
        index: UNKNOWN_ODDS if record.is_unknown else record.defect_odds
        for index, record in lenient.predictions(data.paths, on_error)
    }
    if not odds:
        raise InputError("there is no usable image")
    kept, values = list(odds), np.array(list(odds.values()), np.float32)
    return HeldOutScores(values, is_defective[kept], groups[kept].astype(np.int32))


def _threshold_for(target: Target, model: Model) -> float:
    scores = model.held_out
    if scores is None:
        raise InputError(
            "this model keeps no scores to set a rate from; "
            f"name labelled images that it was not trained on{USE_AT}"
        )
    target.require_enough(scores.objects(target.concerns_defects), USE_AT)
    is_unknown = scores.odds >= UNKNOWN_ODDS
    is_concerned = scores.is_defective == target.concerns_defects
    is_beyond_reach = logit(target.threshold(scores, use_gap=False)) > SUREST - 1
    if is_beyond_reach and not target.concerns_defects:
        lost = (is_concerned & (scores.odds > SUREST - 1)).sum()
        raise InputError(
            f"no threshold gives a false-reject rate of {target.rate:g}, since {lost:,} of the "
            f"{is_concerned.sum():,} images of good parts are rejected at any threshold, as "
            "unknown or as certain defects; check their labels, or train again with such images"
        )
    if is_beyond_reach and (is_unknown & is_concerned).any():
        return _current(model)  # every threshold keeps the rate, so nothing speaks for another
    # An unknown image says nothing of how far the two kinds of part lie apart.
    kept = is_concerned | ~is_unknown
    scored = HeldOutScores(scores.odds[kept], scores.is_defective[kept], scores.groups[kept])
    return target.threshold(scored)


def _current(model: Model) -> float:
    return 0.5 if model.decision.threshold is None else model.decision.threshold


def _operating_point(model: Model) -> OperatingPoint:
    value, scores = _current(model), model.held_out
    if scores is None:
        return OperatingPoint(value)
    is_rejected = scores.odds.astype(float) >= model.decision.rejects_from

    def errors(of_defects: bool) -> Errors:
        count = count_errors(scores.is_defective, is_rejected, scores.groups, of_defects)
        return Errors(count.images, count.of_images, count.parts, count.of_parts)

    return OperatingPoint(value, errors(of_defects=True), errors(of_defects=False))


def _method(model: Model) -> str:
    if model.held_out is None:
        return "This model keeps no scores. Name labelled images to see the errors on them."
    unknown = int((model.held_out.odds >= UNKNOWN_ODDS).sum())
    count = f"{len(model.held_out.odds):,}"
    if SOURCE in model.history:
        source = (
            f"Counted on {count} labelled images that were given after training. "
            "That is fair only if the model was not trained on them."
        )
    else:
        source = f"Counted on the held-out scores of {count} training images."
    if unknown:
        return f"{source} Of these, {unknown:,} are unknown, and are rejected at any threshold."
    return source
