"""Writing minimal patches as a figure for a paper."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure

from smallsight.errors import InputError, require_choice
from smallsight.explaining.exhibits import Exhibit, exhibit
from smallsight.explaining.tensors import as_source
from smallsight.outputs import PathLike, replacing
from smallsight.patches.explanation import Explanation
from smallsight.plots.explanation import explanation_figure
from smallsight.plots.style import chart_style

MOST_ROWS = 8  # as many as fit on a page


def save_figure(
    path: PathLike, images: Any, explanations: Explanation | Sequence[Explanation]
) -> None:
    """Draw explanations, each as a row: the image, its MRP, the best smaller patch and the curve.

    Parameters
    ----------
    path
        The file to write, which ends in ``.svg``, ``.pdf`` or ``.png``.
    images, explanations
        One image, in any form that ``explain`` takes, and its explanation; or lists of up to eight.
    """
    if isinstance(explanations, Explanation):
        images, explanations = [images], [explanations]
    if not 0 < len(explanations) == len(images) <= MOST_ROWS:
        raise InputError(f"a figure takes 1 to {MOST_ROWS} images, and an explanation of each")
    write_figure(path, list(map(exhibit, map(as_source, images), explanations, strict=True)))


def figure_format(path: PathLike) -> str:
    """matplotlib's name for the format that a path's suffix asks for."""
    suffix = Path(path).suffix.lower()
    require_choice("a figure's suffix", suffix, (".svg", ".pdf", ".png"))
    return suffix[1:]


def write_figure(path: PathLike, exhibits: Sequence[Exhibit]) -> None:
    """Write the figure of the first eight exhibits."""
    rows = [(each.explanation, each) for each in exhibits[:MOST_ROWS]]
    write_drawn(path, explanation_figure(rows))


def write_drawn(path: PathLike, figure: Figure) -> None:
    """Write any figure, with its text as text."""
    kind = figure_format(path)
    with chart_style(), replacing(path) as file:
        figure.savefig(file, format=kind, dpi=200, bbox_inches="tight")
