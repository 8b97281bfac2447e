"""From whatever a model gives to log-probabilities: which output, and what its numbers mean."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from smallsight.errors import InputError, require_choice
from smallsight.pixels import Array
from smallsight.probability import softmax

MEANINGS = ("logits", "probabilities", "sigmoids", "multilabel-logits")
MULTILABEL = ("sigmoids", "multilabel-logits")
"""Each class has a probability of its own, and they need not add up to 1."""

SCORE_NAMES = ("logits", "probabilities", "probs", "scores")
FEATURE_NAMES = ("hidden_state", "pooler_output", "feature", "embed")
LEAST_PROBABILITY = 1e-12
SUM_TOLERANCE = 0.02  # enough for half precision; more would take more sigmoids for probabilities
GUESSES = ("probabilities", "unsure", "logits")  # new scores can only move a guess to the right


class MisreadError(Exception):
    """Scores that were taken for probabilities are not. The work on the image must start again."""


@dataclass
class ScoreReader:
    """Reads the outputs of one model, and remembers what they have shown so far.

    Attributes
    ----------
    output
        The name or position of the output with the class scores, where the user gave one.
    stated
        One of ``MEANINGS``, where the user gave one.
    hints
        The meaning of each output by its name, where the model's last layer settles it. A model's
        only output has the name ``""``.
    meaning, is_single
        How the scores so far were read, and whether they are one column.
    """

    output: str | int | None = None
    stated: str | None = None
    hints: Mapping[str, str | None] = field(default_factory=dict)
    meaning: str | None = field(default=None, init=False)
    is_single: bool = field(default=False, init=False)
    _chosen: str | None = field(default=None, init=False)

    def __post_init__(self) -> None:
        if self.stated is not None:
            require_choice("scores", self.stated, MEANINGS)

    def read(self, model: str, result: Any, count: int, classes: int | None) -> Array:
        """Log-probabilities of shape (count, classes), from a model's result for ``count`` images.

        A single column is the second of two classes. ``classes`` is their number, where known.
        """
        outputs = dict(_named_outputs(result))
        if self._chosen not in outputs:
            self._chosen = self._choose(model, outputs, count, classes)
        assert self._chosen is not None
        scores = _as_matrix(model, outputs[self._chosen], count)
        self.is_single = scores.shape[1] == 1
        if meaning := self.stated or self.hints.get(self._chosen):
            self.meaning = meaning
            _require_fit(model, scores, meaning)
        else:
            self._update_guess(scores)
        return _log_probabilities(scores, self.meaning)

    def require_certainty(self, model: str) -> None:
        """Refuse a model whose scores so far could be read in two ways."""
        if self.meaning == "unsure":
            raise InputError(
                f"the scores of {model} keep to the range of probabilities, and do not add up as "
                "those do; say what they are, with scores set to sigmoids (a probability for each "
                "class on its own) or to logits"
            )

    def _update_guess(self, scores: Array) -> None:
        if _adds_up(scores) or (scores.shape[1] == 1 and _lies_within(scores, 1)):
            guess = "probabilities"
        elif scores.dtype in (np.uint8, np.int8) or _lies_within(scores, 1):
            guess = "unsure"
        else:
            guess = "logits"
        earlier = self.meaning or guess
        self.meaning = max(earlier, guess, key=GUESSES.index)
        if earlier == "probabilities" != self.meaning:
            raise MisreadError

    def _choose(self, model: str, outputs: dict[str, Any], count: int, classes: int | None) -> str:
        names = list(outputs)
        if self.output is not None:
            if str(self.output) in outputs:
                return str(self.output)
            for position, name in enumerate(names):
                if str(self.output) in (str(position), str(position - len(names))):
                    return name
            raise InputError(f"{model} has no output {self.output!r}; it gives {_listed(outputs)}")

        others = [name for name in names if not any(w in name.lower() for w in FEATURE_NAMES)]
        if not others:
            raise InputError(
                f"{model} gives features and no class scores: {_listed(outputs)}; "
                "explain needs a classifier, or the name of the class scores as output"
            )
        if len(others) == 1:
            return others[0]
        fitting = [name for name in others if _could_be_scores(outputs[name], count)]
        if not fitting:
            raise InputError(
                f"no output of {model} has the shape (images, classes), as class scores do; "
                f"it gives {_listed(outputs)}"
            )
        if named := [name for name in SCORE_NAMES if name in fitting]:
            return named[0]
        if classes is not None:
            widths = (classes, 1) if classes == 2 else (classes,)
            fitting = [name for name in fitting if outputs[name][0].size in widths] or fitting
        if len(fitting) == 1 or _all_agree([outputs[name] for name in fitting]):
            return fitting[0]
        raise InputError(
            f"{model} gives {_listed(outputs)}; say which of them holds the class scores, as output"
        )


def _named_outputs(result: Any, name: str = "") -> Iterator[tuple[str, Array]]:
    """The arrays in any nest of tuples, lists and dictionaries. Their names are like ``0.out``."""
    if hasattr(result, "_asdict"):
        result = result._asdict()
    if isinstance(result, tuple | list) and result and _holds_outputs(result):
        result = dict(enumerate(result))
    if isinstance(result, Mapping):
        for key, part in result.items():
            if part is not None:
                yield from _named_outputs(part, f"{name}.{key}" if name else str(key))
    elif hasattr(result, "detach"):
        tensor = result.detach().cpu()
        yield name, (tensor.double() if tensor.is_floating_point() else tensor).numpy()
    else:
        try:
            yield name, np.asarray(result)
        except ValueError:  # rows of different lengths
            yield name, np.empty(len(result), object)


def _holds_outputs(parts: tuple[Any, ...] | list[Any]) -> bool:
    """Whether these are several outputs, and not the rows of one."""
    if isinstance(parts, tuple):
        return not np.isscalar(parts[0])
    return any(getattr(part, "ndim", 0) >= 2 for part in parts)


def _could_be_scores(values: Array, count: int) -> bool:
    is_numeric = values.dtype.kind == "f" or (values.dtype.kind in "iub" and values.ndim >= 2)
    long_axes = sum(length > 1 for length in values.shape[1:])
    return is_numeric and values.shape[:1] == (count,) and values.size > 0 and long_axes <= 1


def _all_agree(outputs: list[Array]) -> bool:
    """Whether they are the same scores, some as logits and some as probabilities."""
    rows = [each.reshape(len(each), -1).astype(float) for each in outputs]
    first, *rest = (each if _adds_up(each) else softmax(each) for each in rows)
    return first.shape[1] > 1 and all(
        each.shape == first.shape and np.allclose(each, first, 1e-3, 1e-9) for each in rest
    )


def _as_matrix(model: str, values: Array, count: int) -> Array:
    """Shape (count, classes), in the type that the model gave."""
    wanted = f"{model} must give logits or probabilities of shape (images, classes)"
    if count == 1 and values.dtype.kind == "f" and values.ndim < 2:  # it squeezed the batch away
        values = values.reshape(1, -1)
    if values.dtype.kind not in "fiub" or (values.dtype.kind != "f" and values.ndim < 2):
        raise InputError(f"{wanted}; got values of type {values.dtype}, such as labels")
    if not _could_be_scores(values, count):
        raise InputError(f"{wanted}; got shape {values.shape} for {count} image(s)")
    if np.isnan(values).any() or (values == np.inf).any():
        raise InputError(f"{wanted}; got NaN or infinity")
    return values.reshape(count, -1)


def _lies_within(scores: Array, most: float) -> bool:
    return bool(scores.min() >= 0 and scores.max() <= most * 1.001)


def _adds_up(scores: Array) -> bool:
    """Whether each row is a distribution: of fractions, of percentages, or of 255ths."""
    if scores.shape[1] == 1 or scores.min() < 0:
        return False
    sums = scores.sum(axis=1, dtype=float)
    if scores.dtype == np.uint8 and (abs(sums - 255) <= min(scores.shape[1], 127)).all():
        return True  # rounding may cost each class a step
    return any(np.allclose(sums, total, SUM_TOLERANCE) for total in (1, 100, 255))


def _require_fit(model: str, scores: Array, meaning: str) -> None:
    if meaning.endswith("logits") or scores.dtype == np.uint8:
        return
    if meaning == "probabilities" and scores.shape[1] > 1:
        if not _adds_up(scores):
            raise InputError(
                f"the scores of {model} do not add up to 1, as probabilities do; set scores to "
                "sigmoids if each class has a probability of its own, or else to logits"
            )
    elif not _lies_within(scores, 1):
        raise InputError(f"the scores of {model} leave the range 0 to 1, so are not {meaning}")


def _log_probabilities(scores: Array, meaning: str | None) -> Array:
    values = scores.astype(float).clip(-1e30)
    is_single = values.shape[1] == 1
    if meaning in ("probabilities", "sigmoids"):
        values = values / 255 if scores.dtype == np.uint8 else values
        values = np.hstack([1 - values, values]) if is_single else values
        values = np.log(values.clip(LEAST_PROBABILITY))
    elif is_single:
        values = np.hstack([np.zeros_like(values), values])
    elif meaning == "multilabel-logits":
        values = -np.logaddexp(0, -values)
    if meaning in MULTILABEL and not is_single:
        return values.clip(max=0)
    return values - np.logaddexp.reduce(values, axis=1, keepdims=True)


def _listed(outputs: dict[str, Array]) -> str:
    if list(outputs) == [""]:
        return f"just one, of shape {outputs[''].shape}"
    parts = (f"output {name!r} of shape {each.shape}" for name, each in outputs.items())
    return ", ".join(parts) or "nothing"
