"""The report of ``explain``, and the pictures of minimal patches that other reports share."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from smallsight.explaining.exhibits import Exhibit
from smallsight.outputs import PathLike
from smallsight.patches.cmirc import without_overlaps
from smallsight.patches.summary import Summary
from smallsight.patches.ullman import NAMES, Node
from smallsight.pixels import Array
from smallsight.plots import pictures
from smallsight.plots.patch_summary import summary_figure
from smallsight.plots.style import chart_style, chart_url
from smallsight.report.page import short_names, write_page

MOST_CMIRCS = 12  # more outlines would hide the picture


def write_explanations(
    path: PathLike,
    exhibits: Sequence[Exhibit],
    total: int,
    model: str,
    summary: Summary | None = None,
) -> None:
    """Write the page of the first of ``total`` images, with the summary of them all above."""
    with chart_style():
        chart = summary and chart_url(summary_figure(summary))
    names = short_names([each.path for each in exhibits])
    cards = [
        card(each, number) | {"name": names[number], "steps": _steps(each), "tree": _tree(each)}
        for number, each in enumerate(exhibits)
    ]
    write_page(
        path,
        "explanation.html",
        cards=cards,
        total=total,
        model=model,
        summary=summary,
        summary_chart=chart,
        scale=pictures.heat_scale_url(),
    )


def card(exhibit: Exhibit, number: int) -> dict[str, Any]:
    """What the macros of ``patches.html`` draw."""
    return {
        "id": f"picture{number}",
        "picture": pictures.picture_url(pictures.to_bytes(exhibit.picture)),
        "height": exhibit.shape[0],
        "width": exhibit.shape[1],
        "crops": {
            box: pictures.picture_url(pictures.to_bytes(c)) for box, c in exhibit.crops.items()
        },
        "explanation": exhibit.explanation,
        "cmircs": without_overlaps(exhibit.explanation.distinct_cmircs, MOST_CMIRCS),
    }


def _steps(exhibit: Exhibit) -> list[dict[str, Any]]:
    """For each size: the best patch, and the heat map with each cell at its patch's centre."""
    explanation, steps = exhibit.explanation, []
    for level, right in zip(explanation.pyramid, explanation.right, strict=True):
        (top, height), (left, width) = (
            _centres(spans, level.size) for spans in (level.rows, level.columns)
        )
        steps.append(
            {
                "size": level.size,
                "right": bool(right),
                "box": explanation.best_patch(level.size),
                "heat": pictures.picture_url(
                    pictures.heat_picture(explanation.heat_map(level.size))
                ),
                "area": (left, top, width, height),
            }
        )
    return steps


def _tree(exhibit: Exhibit) -> list[list[tuple[Node, str, str]]]:
    """A row for each generation: the crop and its descendants, each with a name and a picture."""
    return [
        [
            (each, name, pictures.picture_url(pictures.to_bytes(view)))
            for each, name, view in zip((node, *node.descendants), ("", *NAMES), views, strict=True)
        ]
        for node, views in exhibit.tree
    ]


def _centres(spans: Array, size: int) -> tuple[float, float]:
    """The start and length of the strip that the patches' centres cover."""
    # A patch that hangs over an edge is cut there, so its centre is found from its other end.
    centres = np.where(spans[:, 0] > 0, spans[:, 0] + size / 2, spans[:, 1] - size / 2)
    step = (centres[-1] - centres[0]) / (len(spans) - 1) if len(spans) > 1 else 0
    if step <= 0:
        return 0.0, float(spans[-1, 1])
    return float(centres[0] - step / 2), float(step * len(spans))
