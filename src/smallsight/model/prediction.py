"""A model's answer for one image. The commands, the metrics and the reports all read this."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

from smallsight.data.labels import UNKNOWN
from smallsight.patches.pyramid import Box
from smallsight.pixels import Array

BOX_COLUMNS = ("left", "top", "width", "height")


class Defect(NamedTuple):
    """One separate defect on a part: its kind, and a box around it."""

    label: Any
    box: Box


@dataclass(frozen=True, slots=True)
class Prediction:
    """The record of one image.

    Attributes
    ----------
    label
        A class, or ``"unknown"``.
    index
        The place of the class in the model's ``classes_``. For an unknown image it is the
        likeliest class that is not the normal one.
    probabilities
        Shape (classes,).
    defect_probability, defect_odds
        The chance of any defect, and the log-odds that the threshold is compared with. They are
        None without a normal class.
    reason
        Why the image is unknown, or None.
    box
        The evidence for the label. It is None for a good part, and for a model that sees only
        whole images.
    defects
        Every separate defect, the surest first.
    shape
        The image's height and width.
    heat_map
        Where asked for: the chance of a defect, or else of the label, at each place, as a small
        grid of bytes that spans the whole image.
    path
        The image's file, if it has one.
    """

    label: Any
    index: int
    probabilities: Array = field(repr=False)
    defect_probability: float | None = None
    defect_odds: float | None = field(default=None, repr=False)
    reason: str | None = None
    box: Box | None = None
    defects: tuple[Defect, ...] = ()
    shape: tuple[int, int] = field(default=(0, 0), repr=False)
    heat_map: Array | None = field(default=None, repr=False)
    path: str | None = None

    @property
    def is_unknown(self) -> bool:
        return self.reason is not None

    @property
    def confidence(self) -> float:
        """The probability of the label. For an unknown image it is that of a defect, or 0."""
        if self.label == UNKNOWN and self.is_unknown:
            return self.defect_probability or 0.0
        return float(self.probabilities[self.index])

    def as_row(self) -> dict[str, Any]:
        """A row of a table. What does not apply is None."""
        place = {name: getattr(self.box, name, None) for name in BOX_COLUMNS}
        return {
            "path": self.path,
            "label": self.label,
            "confidence": self.confidence,
            **place,
            "defect_probability": self.defect_probability,
            "reason": self.reason,
        }

    def as_dict(self, classes: Array) -> dict[str, Any]:
        """What ``predict --json`` prints."""
        chances = self.probabilities.astype(float).round(6).tolist()
        return {
            "path": self.path,
            "label": self.label,
            "confidence": self.confidence,
            "defect_probability": self.defect_probability,
            "probabilities": dict(zip(map(str, classes), chances, strict=True)),
            "box": self.box and self.box.as_dict(),
            "defects": [{"label": label, **box.as_dict()} for label, box in self.defects],
            "reason": self.reason,
        }
