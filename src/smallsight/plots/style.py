"""The look that all charts share, and their way into a page or a file."""

import io
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import matplotlib
from matplotlib.figure import Figure

from smallsight.plots.pictures import data_url
from smallsight.text import printable

BLUE, RED, GREY = "#1f66c1", "#c9362b", "#77808a"
STYLE: dict[Any, Any] = {
    "axes.spines.right": False,
    "axes.spines.top": False,
    "figure.constrained_layout.use": True,
    "font.size": 10,
    "legend.fontsize": 9,
    "legend.frameon": False,
    "pdf.fonttype": 42,  # publishers refuse Type 3 fonts
    "svg.fonttype": "none",  # the viewer draws the text, in whatever script it is
    "svg.hashsalt": "smallsight",
    "text.parse_math": False,  # a class may be called "$5"
}


@contextmanager
def chart_style() -> Iterator[None]:
    with matplotlib.rc_context(STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from font")
        yield


def chart_url(figure: Figure) -> str:
    content = io.BytesIO()
    figure.savefig(content, format="svg", metadata={"Date": None, "Creator": None})
    return data_url(content.getvalue(), "image/svg+xml")


def caption(name: str) -> str:
    """A class name that fits in a chart. The space keeps legends from hiding "_name"."""
    text = printable(name)
    return (" " if text.startswith("_") else "") + (text if len(text) <= 28 else text[:27] + "…")
