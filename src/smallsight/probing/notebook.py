"""A result as a piece of HTML, which is how a notebook shows it."""

import html
from collections.abc import Sequence
from typing import TYPE_CHECKING

from smallsight.text import printable

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def notebook_html(
    title: str, sentences: Sequence[str], figure: Figure, rows: Sequence[Sequence[str]] = ()
) -> str:
    """A title, a list of sentences, a figure, and a table whose first row is its heading."""
    from smallsight.plots.style import chart_style, chart_url

    with chart_style():
        url = chart_url(figure)
    parts = [
        f"<p>{_elements('b', [title])}</p>",
        f"<ul>{_elements('li', sentences)}</ul>",
        f'<img src="{url}" alt="{_escaped(title)}" style="max-width: 100%">',
    ]
    if rows:
        heading = f"<tr>{_elements('th', rows[0])}</tr>"
        body = "".join(f"<tr>{_elements('td', row)}</tr>" for row in rows[1:])
        parts.append(f"<table><thead>{heading}</thead><tbody>{body}</tbody></table>")
    # The classes keep a notebook from typesetting what lies between two dollar signs.
    return f'<div class="tex2jax_ignore mathjax_ignore">{"".join(parts)}</div>'


def _elements(tag: str, texts: Sequence[str]) -> str:
    return "".join(f"<{tag}>{_escaped(text)}</{tag}>" for text in texts)


def _escaped(text: str) -> str:
    return html.escape(printable(text))
