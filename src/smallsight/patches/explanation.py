"""All that a score pyramid says about one image and one class."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from smallsight.data.labels import UNKNOWN
from smallsight.errors import InputError, require_choice
from smallsight.patches import recognizability
from smallsight.patches.aggregation import AGGREGATIONS
from smallsight.patches.cmirc import Cmirc, find_cmircs, without_shifts
from smallsight.patches.mrp import RULES, Drop, maximal_drop, minimal_level
from smallsight.patches.pyramid import Box, Level, ScorePyramid
from smallsight.patches.ullman import Node
from smallsight.pixels import Array
from smallsight.probability import softmax

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from smallsight.explaining.exhibits import Exhibit


@dataclass(frozen=True)
class PyramidMetadata:
    """How a model's pyramids are read."""

    classes: list[Any]
    aggregation: str
    false_scores: Array
    """Shape (sizes, classes); see ``recognizability.patch_confidence``."""
    normal: int | None = None
    """The class that needs no evidence."""


class Verdict(NamedTuple):
    """A model's answer for one image: ``choice`` indexes the class.

    ``reason`` says why the image is unknown, if it is.
    """

    probabilities: Array
    choice: int
    evidence: Box | None = None
    reason: str | None = None


@dataclass(frozen=True)
class Criteria:
    """The choices that the analysis leaves open."""

    q: float = 0.5
    rule: str = "stable"

    def __post_init__(self) -> None:
        require_choice("rule", self.rule, RULES)
        if not 0 < self.q < 1:
            raise InputError(f"q must lie between 0 and 1; got {self.q!r}")


class Explanation:
    """The minimal patches of one image for the class ``label``, by default the predicted one."""

    proven = True
    """Whether enough patches were scored to be sure that the MRP's size is the smallest."""
    mircs: list[Node] | None = None
    """Ullman's MIRCs, where they were looked for."""
    complete = True
    """Whether every patch was scored. If not, a larger budget may find more cMIRCs."""
    mircs_complete = True
    """Whether the search for MIRCs ended within its budget, and so found them all."""
    exhibit: Exhibit | None = None
    """The pictures that ``plot`` draws; ``explain`` keeps them."""

    def __init__(
        self,
        pyramid: ScorePyramid,
        metadata: PyramidMetadata,
        criteria: Criteria,
        index: int | None = None,
        verdict: Verdict | None = None,
    ) -> None:
        self.pyramid, self.metadata, self.criteria = pyramid, metadata, criteria
        self.sizes = [level.size for level in pyramid]
        aggregate = AGGREGATIONS[metadata.aggregation]
        self.image_scores = np.stack([aggregate(level.scores) for level in pyramid])
        self.probabilities = softmax(self.image_scores.astype(float))
        self.verdict = verdict or Verdict(
            self.probabilities[-1], int(self.image_scores[-1].argmax())
        )
        predicted = self.verdict.choice
        self.index = predicted if index is None else index
        self.label, self.predicted = metadata.classes[self.index], metadata.classes[predicted]
        self.name_unknown(index is None)
        self.confidence = self.probabilities[:, self.index]
        self.right = self.image_scores.argmax(axis=1) == self.index
        self.is_normal = self.index == metadata.normal

    def name_unknown(self, explains_the_answer: bool) -> None:
        """Where the verdict has a reason, the answer is ``unknown``, as ``predict`` says."""
        if self.verdict.reason is not None:
            self.predicted = UNKNOWN
            self.label = UNKNOWN if explains_the_answer else self.label

    def __repr__(self) -> str:
        return f"Explanation(label={self.label!r}, mrp={self.mrp}, {len(self.cmircs)} cMIRCs)"

    @property
    def _minimal(self) -> int | None:
        return None if self.is_normal else minimal_level(self.right, self.criteria.rule)

    @property
    def confidence_by_size(self) -> dict[int, float]:
        return dict(zip(self.sizes, self.confidence.tolist(), strict=True))

    @property
    def maximal_drop(self) -> Drop | None:
        return maximal_drop(self.sizes, self.confidence)

    @property
    def mrp_size(self) -> int | None:
        return None if self._minimal is None else self.sizes[self._minimal]

    @property
    def mrp(self) -> Box | None:
        """The minimal recognizable patch; None where the image has none."""
        return None if self.mrp_size is None else self.best_patch(self.mrp_size)

    @property
    def unrecognizable(self) -> Box | None:
        """The best patch of the size below the MRP's, where there is such a size."""
        return self.best_patch(self.sizes[self._minimal - 1]) if self._minimal else None

    @property
    def note(self) -> str | None:
        """Why there is no MRP, where there is none."""
        if self._minimal is not None:
            return None
        if self.label == UNKNOWN and self.verdict.reason:
            return f"no MRP: {self.verdict.reason}"
        if self.is_normal:
            return f"no MRP: '{self.label}' is the normal class, which needs no evidence"
        if self.index == self.verdict.choice:
            return f"no MRP: no single patch is enough for '{self.label}'"
        return f"no MRP: the model takes the image for '{self.predicted}', not '{self.label}'"

    @cached_property
    def cmircs(self) -> list[Cmirc]:
        if self.is_normal:
            return []
        return find_cmircs(self._judged_levels())

    @cached_property
    def distinct_cmircs(self) -> list[Cmirc]:
        """The cMIRCs without their one-pixel shifts."""
        return without_shifts(self.cmircs)

    @property
    def evidence(self) -> Box | None:
        """The box that ``predict`` prints; None for a good part."""
        return self.verdict.evidence

    def best_patch(self, size: int) -> Box:
        """The patch with the highest score, and the image's confidence at that size."""
        level, label = self._level(size), self.index
        if self.is_normal:  # all patches score the same for it, so take the most suspect
            label = next(
                c for c in np.argsort(-self.image_scores[self.sizes.index(size)]) if c != self.index
            )
        return level.best_box(label, self.confidence[self.sizes.index(size)])

    def heat_map(self, size: int) -> Array:
        """Each patch's confidence, as (rows, columns): in any defect, where a class is normal."""
        if self.metadata.normal is None:
            return self.patch_confidence(size)
        return 1 - softmax(self._level(size).scores)[..., self.metadata.normal]

    def patch_confidence(self, size: int) -> Array:
        """Each patch's confidence in the class, as (rows, columns)."""
        scores = self._level(size).scores
        return recognizability.patch_confidence(scores, self.index, self._false_scores(size))

    def recognizable(self, size: int, kind: str = "q-local") -> Array:
        """Which patches are recognizable: ``"local"``, ``"q-local"`` or ``"global"``."""
        require_choice("kind", kind, ("local", "q-local", "global"))
        scores = self._level(size).scores
        if kind == "local":
            return recognizability.locally_recognizable(scores, self.index)
        if kind == "global":
            return recognizability.globally_recognizable(scores, self.index)
        false, q = self._false_scores(size), self.criteria.q
        return recognizability.q_locally_recognizable(scores, self.index, false, q)

    def as_dict(self, sub_patches: bool = False) -> dict[str, Any]:
        mrp, smaller, drop = self.mrp, self.unrecognizable, self.maximal_drop
        evidence = self.evidence
        cmircs: list[dict[str, Any]] = [each.as_dict() for each in self.cmircs]
        if sub_patches:
            for entry, each in zip(cmircs, self.cmircs, strict=True):
                entry["sub_patches"] = [box.as_dict() for box in each.sub_patches]
        return {
            "label": self.label,
            "predicted": self.predicted,
            "mrp": mrp and mrp.as_dict(),
            "proven": self.proven,
            "evidence": evidence and evidence.as_dict(),
            "unrecognizable": smaller and smaller.as_dict(),
            "note": self.note,
            "maximal_drop": drop and drop._asdict(),
            "confidence_by_size": {s: round(c, 6) for s, c in self.confidence_by_size.items()},
            "cmircs_without_shifts": len(self.distinct_cmircs),
            "cmircs": cmircs,
            **({} if self.mircs is None else {"mircs": [each.as_dict() for each in self.mircs]}),
            **({} if self.mircs is None else {"mircs_complete": self.mircs_complete}),
        }

    @property
    def whole_confidence(self) -> float:
        """The model's probability of the label, for the whole image."""
        return float(self.verdict.probabilities[self.index])

    def table(self, of: str = "sizes") -> list[dict[str, Any]]:
        """Rows that ``pandas.DataFrame`` takes.

        Parameters
        ----------
        of
            ``"sizes"`` gives the best patch of each size, with whether it is recognized and how
            many of that size's patches were scored. ``"cmircs"`` and ``"mircs"`` give a row each.
        """
        require_choice("of", of, ("sizes", "cmircs", "mircs"))
        if of == "cmircs":
            return [
                {"size": each.size, **each.as_dict(), "drop": each.drop} for each in self.cmircs
            ]
        if of == "mircs":
            if self.mircs is None:
                raise InputError("MIRCs were not looked for; call explain with ullman=True")
            return [each.as_dict(False) | {"gap": each.gap} for each in self.mircs]
        return [
            {
                "size": level.size,
                **self.best_patch(level.size).as_dict(),
                "recognized": bool(right),
                "scored": int(np.count_nonzero(~np.isnan(level.scores[..., 0]))),
                "patches": level.scores[..., 0].size,
            }
            for level, right in zip(self.pyramid, self.right, strict=True)
        ]

    def plot(self) -> Figure:
        """A matplotlib figure: the image, its MRP, the best smaller patch and the curve."""
        from smallsight.plots.explanation import explanation_figure

        return explanation_figure([(self, self.exhibit)])

    def _repr_html_(self) -> str:
        from smallsight.plots.explanation import explanation_html

        return explanation_html(self)

    def _judged_levels(self) -> Iterator[tuple[Level, Array, Array]]:
        for level in self.pyramid:
            yield level, self.patch_confidence(level.size), self.recognizable(level.size)

    def _level(self, size: int) -> Level:
        require_choice("size", size, self.sizes)
        return self.pyramid[self.sizes.index(size)]

    def _false_scores(self, size: int) -> Array:
        return self.metadata.false_scores[self.sizes.index(size)]
