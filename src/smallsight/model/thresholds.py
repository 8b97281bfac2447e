"""The operating point: a threshold that keeps a stated rate on new parts."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np

from smallsight.errors import InputError
from smallsight.pixels import Array

MISS, FALSE_REJECT = "miss", "false-reject"
HAIR = 1e-4  # in log-odds; puts a threshold just to one side of a score
SUREST = 30.0  # log-odds whose probability still differs from 1
UNKNOWN_ODDS = 1000.0  # stands for the score of an unknown image, which every threshold rejects


@dataclass(frozen=True, eq=False)
class HeldOutScores:
    """The scores of images that the heads were not fitted to. Each array has shape (images,).

    Attributes
    ----------
    odds
        The log-odds of a defect, or ``UNKNOWN_ODDS``.
    is_defective
    groups
        The number of the object that each image shows.
    """

    odds: Array
    is_defective: Array
    groups: Array

    def objects(self, defective: bool) -> int:
        """The number of distinct defects, or of distinct good parts."""
        return len(np.unique(self.groups[self.is_defective == defective]))


@dataclass(frozen=True)
class Target:
    """The share of defects that may pass (``MISS``), or of good parts that may be rejected."""

    kind: str
    rate: float

    def __post_init__(self) -> None:
        if not 0 < self.rate < 1:
            raise InputError(f"a rate lies between 0 and 1, such as 0.05; got {self.rate!r}")

    @classmethod
    def of(cls, miss_rate: float | None, false_reject_rate: float | None) -> Self | None:
        if miss_rate is not None and false_reject_rate is not None:
            raise InputError("one threshold cannot set both a miss rate and a false-reject rate")
        if miss_rate is not None:
            return cls(MISS, miss_rate)
        return None if false_reject_rate is None else cls(FALSE_REJECT, false_reject_rate)

    @property
    def concerns_defects(self) -> bool:
        return self.kind == MISS

    @property
    def objects_needed(self) -> int:
        """The fewest objects that can vouch for the rate."""
        return math.ceil(1 / self.rate - 1 - 1e-9)

    def require_enough(self, objects: int, way_out: str = "") -> None:
        """Refuse if so many held-out objects cannot vouch for the rate, and say what they can."""
        if objects >= self.objects_needed:
            return
        noun = "defects" if self.concerns_defects else "good parts"
        least = math.ceil(100 / (objects + 1)) / 100
        promise = f", which can promise {least:g} or more" if objects > 1 else ""
        raise InputError(
            f"too few {noun} to set a {self.kind} rate of {self.rate:g}: it takes "
            f"{self.objects_needed} distinct ones kept out of training, and there are "
            f"{objects}{promise}; add more{way_out}"
        )

    def threshold(self, scores: HeldOutScores, use_gap: bool = True) -> float:
        """The split-conformal threshold, as a probability of a defect.

        On new parts like these, the mean rate is then at most ours. Objects count, and not their
        images. With too few objects it is the strictest threshold that they give. With
        ``use_gap``, where the other kind of part leaves a gap on the safe side, the threshold moves
        halfway across it.
        """
        sign = 1 if self.concerns_defects else -1
        concerned = scores.is_defective == self.concerns_defects
        odds = sign * scores.odds.astype(float).clip(-SUREST, SUREST)
        order = np.argsort(odds[concerned], kind="stable")
        own, others = odds[concerned][order], odds[~concerned]
        groups = scores.groups[concerned][order]
        objects_so_far = np.cumsum(1 / np.bincount(groups)[groups])  # an object's images share it
        objects = scores.objects(self.concerns_defects)
        objects_beyond = max(math.floor(self.rate * (objects + 1) + 1e-9) - 1, 0)
        limit = own[np.searchsorted(objects_so_far, objects_beyond + 1e-9)] - HAIR
        beyond = others[others < limit]
        if use_gap and len(beyond):
            limit = (limit + beyond.max()) / 2
        return float(1 / (1 + np.exp(-sign * limit)))
