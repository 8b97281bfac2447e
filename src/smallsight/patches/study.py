"""The patch paper's statistics over a set of images (its sections IV-C to VI-B1)."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from smallsight.patches.aggregation import category_independent
from smallsight.patches.explanation import Explanation
from smallsight.patches.mrp import RULES, minimal_level
from smallsight.pixels import Array

LARGE_DROP = 0.5


@dataclass(frozen=True)
class Study:
    """A few numbers from each image's explanation. Arrays are indexed by image, size and class."""

    classes: list[str]
    sizes: Array
    q: float
    rule: str
    normal: int | None
    is_dense: bool
    """Whether there is a patch at every pixel, as in the paper."""
    labels: Array
    best_scores: Array
    probabilities: Array
    cmirc_counts: Array
    cmirc_drops: Array
    """The sum of the drops of an image's cMIRCs of each size."""
    distinct_counts: Array

    @classmethod
    def of(cls, explanations: Iterable[Explanation]) -> Self:
        rows = []
        for each in explanations:
            levels = np.searchsorted(each.sizes, [cmirc.size for cmirc in each.cmircs])
            drops = [cmirc.drop or 0.0 for cmirc in each.cmircs]
            rows.append(
                (
                    each.index,
                    [category_independent(level.scores) for level in each.pyramid],
                    each.probabilities,
                    np.bincount(levels, minlength=len(each.sizes)),
                    np.bincount(levels, drops, minlength=len(each.sizes)),
                    len(each.distinct_cmircs),
                )
            )
        names, criteria = [str(name) for name in each.metadata.classes], each.criteria
        columns = (np.array(column) for column in zip(*rows, strict=True))
        return cls(
            names,
            np.array(each.sizes),
            criteria.q,
            criteria.rule,
            each.metadata.normal,
            each.pyramid[0].is_dense,
            *columns,
        )

    @property
    def present(self) -> list[int]:
        """The classes that have images."""
        return np.unique(self.labels).tolist()

    @property
    def right(self) -> Array:
        return self.probabilities.argmax(axis=2) == self.labels[:, None]

    @property
    def confidence(self) -> Array:
        return self.probabilities[np.arange(len(self.labels)), :, self.labels]

    @property
    def drops(self) -> Array:
        """Each image's maximal drop. This and all that follows from it need two sizes."""
        return np.diff(self.confidence).max(axis=1)

    @property
    def drop_levels(self) -> Array:
        """The index of the larger size of each image's maximal drop."""
        return np.diff(self.confidence).argmax(axis=1) + 1

    def mrp_levels(self, rule: str) -> Array:
        """The index of each image's MRP size, or -1."""
        levels = (minimal_level(right, rule) for right in self.right)
        found = np.array([-1 if level is None else level for level in levels])
        return np.where(self.labels == self.normal, -1, found)

    @property
    def smallest_cmirc_levels(self) -> Array:
        """The index of the size of each image's smallest cMIRCs, or -1.

        No smaller patch is recognizable, so the best patch of that size is always one of them.
        The MRP is therefore a smallest cMIRC exactly where it has this size.
        """
        has_cmircs = self.cmirc_counts > 0
        return np.where(has_cmircs.any(axis=1), has_cmircs.argmax(axis=1), -1)

    def class_accuracy(self, label: int) -> Array:
        return self.right[self.labels == label].mean(axis=0)

    def as_dict(self) -> dict[str, Any]:
        def by_size(values: Array) -> dict[str, float]:
            return dict(zip(map(str, self.sizes), values.tolist(), strict=True))

        result: dict[str, Any] = {
            "accuracy_by_size": by_size(self.right.mean(axis=0)),
            "class_accuracy_by_size": {
                self.classes[label]: by_size(self.class_accuracy(label)) for label in self.present
            },
        }
        if len(self.sizes) > 1:
            with_parts = int(self.cmirc_counts[:, 1:].sum())
            result["maximal_drop"] = {
                "mean": float(self.drops.mean()),
                "images_above_half": int((self.drops > LARGE_DROP).sum()),
                "mean_size": float(self.sizes[self.drop_levels].mean()),
            }
            result["mrp"] = {rule: self._mrp_summary(rule) for rule in RULES}
            result["cmircs"] = {
                "q": self.q,
                "per_image": float(self.cmirc_counts.sum(axis=1).mean()),
                "per_image_without_shifts": float(self.distinct_counts.mean()),
                "mean_drop": float(self.cmirc_drops.sum() / with_parts) if with_parts else None,
            }
        return result

    def _mrp_summary(self, rule: str) -> dict[str, float | None]:
        levels = self.mrp_levels(rule)
        found = self.sizes[levels[levels >= 0]]
        is_smallest_cmirc = (levels >= 0) & (levels == self.smallest_cmirc_levels)
        return {
            "images_with_one": len(found),
            "median_size": float(np.median(found)) if len(found) else None,
            "images_at_maximal_drop": int((levels == self.drop_levels).sum()),
            "images_at_smallest_cmirc": int(is_smallest_cmirc.sum()),
        }
