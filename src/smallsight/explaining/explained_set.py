"""The explanations of a folder or a table of images."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

from smallsight.patches.explanation import Explanation
from smallsight.patches.summary import ImageRecord, Summary

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True, repr=False)
class ExplainedSet:
    """It is indexed and iterated like the list of its explanations.

    Attributes
    ----------
    paths, explanations
        The image files, and the explanation of each.
    labelled
        The paths whose own label was explained; for the others it is the predicted class.
    """

    paths: list[str]
    explanations: list[Explanation]
    labelled: Collection[str] = ()

    def __len__(self) -> int:
        return len(self.explanations)

    def __getitem__(self, index: Any) -> Any:
        return self.explanations[index]

    def __iter__(self) -> Iterator[Explanation]:
        return iter(self.explanations)

    def __repr__(self) -> str:
        return "\n".join(self.summary.sentences())

    @cached_property
    def summary(self) -> Summary:
        """The patch paper's statistics: of the labelled images or, without any, of all."""
        pairs = zip(self.paths, self.explanations, strict=True)
        kept = [found for path, found in pairs if path in self.labelled] or self.explanations
        return Summary([ImageRecord.of(found) for found in kept], bool(self.labelled))

    def table(self) -> list[dict[str, Any]]:
        """A row for each image, as ``pandas.DataFrame`` takes them. The box is that of the MRP."""
        rows = []
        for path, found in zip(self.paths, self.explanations, strict=True):
            mrp, drop = found.mrp, found.maximal_drop
            box = ("left", "top", "width", "height", "confidence")
            rows.append(
                {
                    "path": path,
                    "label": found.label,
                    "predicted": found.predicted,
                    "confidence": found.whole_confidence,
                    **{f"mrp_{key}": getattr(mrp, key, None) for key in box},
                    "proven": found.proven if mrp else None,
                    "maximal_drop": drop.amount if drop else None,
                    "cmircs": len(found.cmircs),
                    "complete": found.complete,
                    "note": found.note,
                }
            )
        return rows

    def plot(self) -> Figure:
        """A matplotlib figure with the patch paper's summary charts."""
        from smallsight.plots.patch_summary import summary_figure

        return summary_figure(self.summary)

    def _repr_html_(self) -> str:
        from smallsight.plots.notebook import notebook_html

        return notebook_html(self.summary.sentences(), self.plot())
