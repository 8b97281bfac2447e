"""The report of the ``fractal`` command."""

from collections.abc import Sequence
from typing import Any

from smallsight.fractal.analysis import Analysis
from smallsight.fractal.result import Measurement, cell_text
from smallsight.outputs import PathLike
from smallsight.plots.pictures import data_url
from smallsight.plots.style import chart_style, chart_url
from smallsight.report.page import short_names, write_page

STRAIGHT = 0.98  # with an R squared below this, the report warns that no one dimension fits


def write_fractal_report(
    path: PathLike,
    analyses: Sequence[tuple[str, Analysis]],
    previews: Sequence[bytes],
    skipped: int = 0,
) -> None:
    """Write a table of all the images, and the plots and counts of the first few.

    Parameters
    ----------
    analyses
        Each image's path and measurements.
    previews
        PNG files of what was measured in the first images. These are the ones that get plots.
    skipped
        How many images could not be measured.
    """
    names = short_names([image_path for image_path, _ in analyses])
    rows = [(name, analysis) for name, (_, analysis) in zip(names, analyses, strict=True)]
    sections = [
        _section(name, analysis, preview)
        for (name, analysis), preview in zip(rows, previews, strict=False)
    ]
    write_page(
        path,
        "fractal.html",
        rows=rows,
        sections=sections,
        skipped=skipped,
        methods={analysis.fit.method for _, analysis in rows},
        straight=STRAIGHT,
        cell_text=cell_text,
    )


def _section(name: str, analysis: Analysis, preview: bytes) -> dict[str, Any]:
    return {
        "name": name,
        "analysis": analysis,
        "preview": data_url(preview, "image/png"),
        "fit_chart": _chart(analysis.fit),
        "curve_chart": _chart(analysis.curve),
        "spectrum_chart": _chart(analysis.spectrum),
    }


def _chart(measurement: Measurement | None) -> str | None:
    if measurement is None:
        return None
    with chart_style():
        return chart_url(measurement.plot())
