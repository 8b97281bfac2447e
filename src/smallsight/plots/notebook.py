"""Figures in notebooks."""

import io
from collections.abc import Sequence
from html import escape

from matplotlib.figure import Figure

from smallsight.plots.style import chart_style, chart_url
from smallsight.text import printable


class NotebookFigure(Figure):
    """A figure that a notebook shows even though pyplot has never been imported."""

    def _repr_png_(self) -> bytes:
        content = io.BytesIO()
        with chart_style():
            self.savefig(content, format="png")
        return content.getvalue()


def notebook_html(sentences: Sequence[str], figure: Figure) -> str:
    """A paragraph above a figure, in which users' text stays text."""
    with chart_style():
        url = chart_url(figure)
    text = escape(printable(" ".join(sentences)))
    # The classes keep a notebook from reading "$" in a name as the start of a formula.
    paragraph = f'<p class="tex2jax_ignore mathjax_ignore">{text}</p>'
    return f'<div>{paragraph}<img src="{url}" alt="The figure" style="max-width:100%"></div>'
