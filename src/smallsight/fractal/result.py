"""What all measurements share: a table, a plot, JSON, and a way to show themselves."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from smallsight.pixels import Array

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True, eq=False, repr=False)
class Measurement(ABC):
    """The result of a fractal measurement.

    Attributes
    ----------
    foreground
        Whether the set was the ``"light"`` or the ``"dark"`` pixels. None for grey levels.
    threshold
        The value above which pixels were taken as light. None where none was needed.
    """

    foreground: str | None
    threshold: float | None

    @abstractmethod
    def summary(self) -> str:
        """The result in one line."""

    @abstractmethod
    def columns(self) -> dict[str, Array]:
        """The table's columns by name."""

    @abstractmethod
    def plot(self) -> Figure:
        """Draw the result. Save it with the figure's ``savefig``."""

    def table(self) -> list[dict[str, Any]]:
        """The rows, as ``pandas.DataFrame`` and ``csv.DictWriter`` take them. NaN is None."""
        columns = self.columns()
        rows = zip(*(column.tolist() for column in columns.values()), strict=True)
        return [dict(zip(columns, map(number_or_none, row), strict=True)) for row in rows]

    def subject(self) -> str:
        """What was measured, in words."""
        if self.foreground is None:
            return "the grey levels"
        if self.threshold is None:
            return f"the {self.foreground} pixels"
        side = "above" if self.foreground == "light" else "at or below"
        return f"the {self.foreground} pixels ({side} {self.threshold:.4g})"

    def __repr__(self) -> str:
        return f"<{type(self).__name__}: {self.summary()}>"

    def _repr_html_(self) -> str:
        from smallsight.plots.notebook import notebook_html

        header = "".join(f"<th>{name}</th>" for name in self.columns())
        rows = [
            "".join(f"<td>{cell_text(value)}</td>" for value in row.values())
            for row in self.table()
        ]
        return (
            f"{notebook_html([self.summary()], self.plot())}"
            f"<details><summary>Table</summary><table><tr>{header}</tr>"
            f"<tr>{'</tr><tr>'.join(rows)}</tr></table></details>"
        )


def number_or_none(value: Any) -> Any:
    """None in place of NaN, which JSON cannot hold."""
    return None if isinstance(value, float) and math.isnan(value) else value


def cell_text(value: float | bool | None) -> str:
    """A table's cell for people to read."""
    if value is None:
        return "n/a"
    if isinstance(value, bool):
        return "yes" if value else "no"
    return f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.4g}"
