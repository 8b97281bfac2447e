"""From probabilities to a verdict: which class is normal, and when a part is rejected."""

import logging
import math
import re
from dataclasses import dataclass

import numpy as np

from smallsight.errors import InputError
from smallsight.pixels import Array

log = logging.getLogger(__name__)

NORMAL_NAMES = re.compile(
    "good|ok|okay|normal|pass(ed)?|free|healthy|functional|intact|flawless|undamaged|conforming"
    "|defectfree|(no|non|not)defect(s|ive)?|okfront"
)


@dataclass(frozen=True)
class Policy:
    normal: int | None = None
    """The index of the class of good parts."""
    threshold: float | None = None
    """A part is rejected where its chance of being anything but normal is at least this."""

    def decide(self, probabilities: Array) -> Array:
        """The index of each row's class. A rejected part gets its likeliest kind of defect."""
        if self.threshold is None:
            return probabilities.argmax(axis=-1)
        is_normal = np.arange(probabilities.shape[-1]) == self.normal
        defects = np.where(is_normal, 0, probabilities)
        kind = np.where(is_normal, -1, probabilities).argmax(axis=-1)
        return np.where(defects.sum(axis=-1) >= self.threshold, kind, int(is_normal.argmax()))


def find_normal(classes: Array, name: object) -> int | None:
    """``name`` is a class, None for none, or ``"auto"`` to go by the usual names."""
    names = [str(each) for each in classes]
    if name is None:
        return None
    if str(name) in names and name != "auto":
        return names.index(str(name))
    if name != "auto":
        raise InputError(f"normal must be one of {', '.join(map(repr, names))}; got {name!r}")
    usual = [each for each in names if NORMAL_NAMES.fullmatch(re.sub(r"[\W_\d]", "", each.lower()))]
    if len(usual) != 1:
        return None
    log.info("taking %r as the normal class, which needs no evidence", usual[0])
    return names.index(usual[0])


@dataclass(frozen=True)
class Target:
    """The share of defects that may pass (``"miss"``), or of good parts that may be rejected."""

    kind: str
    rate: float

    @classmethod
    def of(cls, miss_rate: float | None, false_reject_rate: float | None) -> "Target | None":
        rates = {"miss": miss_rate, "false-reject": false_reject_rate}
        given = [cls(kind, rate) for kind, rate in rates.items() if rate is not None]
        if len(given) > 1:
            raise InputError("one threshold cannot set both a miss rate and a false-reject rate")
        if given and not 0 < given[0].rate < 1:
            raise InputError(f"a rate lies between 0 and 1, such as 0.05; got {given[0].rate!r}")
        return given[0] if given else None

    @property
    def needed(self) -> int:
        """The fewest objects that can vouch for the rate."""
        return math.ceil(1 / self.rate - 1 - 1e-9)

    def concerns(self, defective: Array) -> Array:
        return defective if self.kind == "miss" else ~defective

    def threshold(self, suspicion: Array, defective: Array) -> float:
        """The split-conformal threshold: on new parts like these, the mean rate is at most ours.

        Where the other kind of part leaves a gap on the safe side, it moves halfway across.
        """
        sign, concerned = (1 if self.kind == "miss" else -1), self.concerns(defective)
        own, others = np.sort(sign * suspicion[concerned]), sign * suspicion[~concerned]
        limit = own[math.floor(self.rate * (len(own) + 1) + 1e-9) - 1]
        beyond = others[others < limit]
        middle = (limit + beyond.max()) / 2 if len(beyond) else limit - 1e-9
        return float(sign * middle)
