"""The report of a training or an evaluation."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure

from smallsight.evaluation.assessment import Assessment
from smallsight.evaluation.metrics import Scores
from smallsight.evaluation.mistakes import Mistake
from smallsight.outputs import PathLike
from smallsight.report import pictures
from smallsight.report.charts import GREY, caption, chart_style, chart_url
from smallsight.report.page import write_page

MOST_CURVES = 10


def write_report(
    path: PathLike, assessment: Assessment, mistakes: Sequence[Mistake], credit: str = ""
) -> None:
    # A report gets forwarded, so it names files from the data's own folder down.
    root = os.path.commonpath([Path(each).absolute().parent for each in assessment.scored.paths])
    with chart_style():
        roc = chart_url(roc_chart(assessment.scores)) if assessment.scores.curves else None
    write_page(
        path,
        "assessment.html",
        assessment=assessment,
        scores=assessment.scores,
        roc=roc,
        mistakes=[_card(mistake, root) for mistake in mistakes],
        scale=pictures.scale_url(),
        dimension_range=pictures.DIMENSION_RANGE,
        credit=credit,
    )


def roc_chart(scores: Scores) -> Figure:
    """The weakest classes' curves; of two classes, that of the rarer."""
    shown = [each for each in scores.per_class if each.auroc is not None]
    if len(scores.classes) == 2:
        shown = [min(shown, key=lambda each: each.images)]
    figure = Figure((4.8, 4.2))
    axes = figure.subplots()
    axes.plot([0, 100], [0, 100], ":", color=GREY)
    for each in sorted(shown, key=lambda each: each.auroc or 0)[:MOST_CURVES]:
        false, true = scores.curves[each.name]
        axes.plot(100 * false, 100 * true, label=f"{caption(each.name)} ({each.auroc:.3f})")
    axes.set(xlabel="Other images wrongly flagged (%)", ylabel="Images of the class found (%)")
    axes.legend(loc="lower right", title="Class (AUROC)")
    return figure


def _card(mistake: Mistake, root: str) -> dict[str, Any]:
    height, width = mistake.picture.shape[:2]
    drawn = None
    if mistake.dimensions is not None:
        zoom = max(height, width) / max(mistake.extent)
        drawn = pictures.dimension_picture(mistake.dimensions, zoom, height, width)
    return {
        "mistake": mistake,
        "name": Path(mistake.path).absolute().relative_to(root).as_posix(),
        "picture": pictures.picture_url(pictures.to_bytes(mistake.picture)),
        "map": None if drawn is None else pictures.picture_url(drawn),
    }
