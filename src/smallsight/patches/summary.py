"""The patch paper's summary of many explanations, for any model and for images of any sizes.

``study.Study`` needs every class's score for every patch. This needs only what a search finds.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np

from smallsight.patches.explanation import Explanation
from smallsight.patches.mrp import Drop
from smallsight.patches.search import SHRINK, SearchedExplanation
from smallsight.pixels import Array

LARGE_DROP = 0.5  # the paper counts the maximal drops above this


@dataclass(frozen=True)
class ImageRecord:
    """The few numbers that a summary needs of one explanation. Sizes are in pixels."""

    label: str
    is_correct: bool
    is_searched: bool
    side: int
    sizes: list[int]
    confidence: Array
    right: Array
    mrp_size: int | None
    proven: bool
    complete: bool
    drop: Drop | None
    cmirc_sizes: list[int]
    cmirc_drops: list[float]

    @classmethod
    def of(cls, found: Explanation) -> Self:
        """The record of an explanation."""
        largest = found.pyramid[-1]
        return cls(
            label=str(found.label),
            is_correct=found.verdict.choice == found.index,
            is_searched=isinstance(found, SearchedExplanation),
            side=int(max(largest.rows[-1, 1], largest.columns[-1, 1])),
            sizes=found.sizes,
            confidence=found.confidence,
            right=found.right,
            mrp_size=found.mrp_size,
            proven=found.proven,
            complete=found.complete,
            drop=found.maximal_drop,
            cmirc_sizes=[each.size for each in found.cmircs],
            cmirc_drops=[each.drop for each in found.cmircs if each.drop is not None],
        )


@dataclass(frozen=True)
class Summary:
    """Statistics over one or more records."""

    records: Sequence[ImageRecord]
    is_labelled: bool = True
    """Whether the images' own labels were explained. If not, there is no accuracy."""

    @cached_property
    def in_pixels(self) -> bool:
        """False where sizes are in percent of each image's longer side.

        A search sets its sizes by the image, so images of different sizes share no others.
        """
        return len({each.side for each in self.records if each.is_searched}) <= 1

    @property
    def complete(self) -> bool:
        """Whether every patch of every image was scored, so that nothing depends on a budget."""
        return all(each.complete for each in self.records)

    @property
    def labels(self) -> list[str]:
        """Those that have images, the commonest first."""
        names, counts = np.unique([each.label for each in self.records], return_counts=True)
        return names[np.argsort(-counts, kind="stable")].tolist()

    @cached_property
    def sizes(self) -> Array:
        """The common scale of patch sizes, in rising order."""
        if self.in_pixels:
            return np.unique(np.concatenate([each.sizes for each in self.records]))
        smallest = min(each.sizes[0] / each.side for each in self.records)
        steps = round(np.log(smallest) / np.log(SHRINK))
        return 100 * SHRINK ** np.arange(steps, -1, -1)

    def scaled(self, record: ImageRecord, sizes: Any) -> Array:
        """Sizes in one image, in the summary's unit."""
        return np.asarray(sizes, float) * (1 if self.in_pixels else 100 / record.side)

    def nearest_steps(self, sizes: Any) -> Array:
        """For sizes in the summary's unit, the indices of the nearest on its scale."""
        return abs(np.log(np.reshape(sizes, (-1, 1)) / self.sizes)).argmin(axis=1)

    @cached_property
    def recognized(self) -> Array:
        """Shape (images, sizes). A size that was not tried counts as not recognized."""
        rows = []
        for each in self.records:
            if self.in_pixels:
                rows.append(np.isin(self.sizes, np.compress(each.right, each.sizes)))
                continue
            own = self.scaled(each, each.sizes)
            nearest = abs(np.log(self.sizes[:, None] / own)).argmin(axis=1)
            was_reached = self.sizes >= own[0] * SHRINK**0.5
            rows.append(each.right[nearest] & was_reached)
        return np.array(rows)

    def accuracy_by_size(self, label: str | None = None) -> Array:
        """The share of images, or of one label's, in which a patch of each size is recognized."""
        members = [label in (None, each.label) for each in self.records]
        return self.recognized[members].mean(axis=0)

    def as_dict(self) -> dict[str, Any]:
        """The figures, as ``explain --summary --json`` prints them."""
        with_mrp = [each for each in self.records if each.mrp_size is not None]
        mrp_sizes = [self.scaled(each, each.mrp_size) for each in with_mrp]
        drops = [each.drop.amount for each in self.records if each.drop]
        drop_sizes = [self.scaled(each, each.drop.size) for each in self.records if each.drop]
        cmirc_drops = [drop for each in self.records for drop in each.cmirc_drops]
        return {
            "images": len(self.records),
            "accuracy": _mean([each.is_correct for each in self.records if self.is_labelled]),
            "complete": self.complete,
            "size_unit": "pixels" if self.in_pixels else "percent of the longer side",
            "accuracy_by_size": self._by_size(self.accuracy_by_size()),
            "class_accuracy_by_size": {
                label: self._by_size(self.accuracy_by_size(label)) for label in self.labels
            },
            "mrp": {
                "images_with_one": len(with_mrp),
                "proven": sum(each.proven for each in with_mrp),
                "median_size": float(np.median(mrp_sizes)) if with_mrp else None,
            },
            "maximal_drop": {
                "mean": _mean(drops),
                "images_above_half": sum(drop > LARGE_DROP for drop in drops),
                "mean_size": _mean(drop_sizes),
            },
            "cmircs": {
                "per_image": _mean([len(each.cmirc_sizes) for each in self.records]),
                "mean_drop": _mean(cmirc_drops),
            },
        }

    def sentences(self) -> list[str]:
        """The main figures in words."""
        figures, count = self.as_dict(), len(self.records)
        mrp, drop = figures["mrp"], figures["maximal_drop"]
        correct = sum(each.is_correct for each in self.records)
        lines = [f"The model gives {correct:,} of {count:,} images their label."]
        if not self.is_labelled:
            lines = [f"Images explained: {count:,}."]
        if mrp["images_with_one"]:
            unit = " pixels" if self.in_pixels else "% of the image's longer side"
            lines.append(
                f"Images with an MRP: {mrp['images_with_one']:,}, of which {mrp['proven']:,} "
                f"proven minimal. The median size is {mrp['median_size']:.0f}{unit}."
            )
        if drop["mean"] is not None:
            lines.append(
                f"The maximal drop in confidence is {drop['mean']:.2f} on average, and above "
                f"{LARGE_DROP} in {drop['images_above_half']:,} of the images."
            )
        at_least = "" if self.complete else "at least "
        lines.append(
            f"An image has {at_least}{figures['cmircs']['per_image']:.1f} cMIRCs on average."
        )
        if not self.complete:
            lines.append(
                "Not every patch was scored, so these figures depend on the budget: a larger one "
                "may find smaller MRPs and more cMIRCs."
            )
        return lines

    def _by_size(self, values: Array) -> dict[str, float]:
        names = (f"{round(size, 1):g}" for size in self.sizes.tolist())
        return dict(zip(names, values.tolist(), strict=True))


def _mean(values: Sequence[Any]) -> float | None:
    return float(np.mean(values)) if values else None
