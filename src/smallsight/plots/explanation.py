"""Minimal patches as a figure, for a paper or a notebook."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from matplotlib.figure import Figure
from matplotlib.patches import Rectangle

from smallsight.plots.notebook import NotebookFigure, notebook_html
from smallsight.plots.pictures import to_bytes
from smallsight.plots.style import BLUE, GREY, RED, caption, chart_style

if TYPE_CHECKING:
    from smallsight.explaining.exhibits import Exhibit
    from smallsight.patches.explanation import Explanation

ROW_WIDTH, ROW_HEIGHT = 8, 2.2  # inches
PICTURE_STYLE = {"cmap": "gray", "vmin": 0, "vmax": 255}


def explanation_figure(rows: Sequence[tuple[Explanation, Exhibit | None]]) -> Figure:
    """A row for each explanation: the image, its MRP, the best smaller patch and the curve.

    An MRP that is not proven minimal has a dashed outline, and says so. Without an exhibit, only
    the curve is drawn.
    """
    with chart_style():
        figure = NotebookFigure((ROW_WIDTH, ROW_HEIGHT * len(rows)))
        grid = figure.subplots(len(rows), 4, squeeze=False, width_ratios=(1.3, 1, 1, 1.5))
        for (whole, *crops, curve), (found, pictures) in zip(grid, rows, strict=True):
            whole.set_title(caption(str(found.label)), fontsize=10)
            for axes in (whole, *crops):
                axes.set_axis_off()
            if pictures is not None:
                _draw_pictures(whole, crops, found, pictures)
            _draw_curve(curve, found)
    return figure


def explanation_html(found: Explanation) -> str:
    """What a notebook shows of an explanation."""
    lines = [f"{found.label}: {found.whole_confidence:.1%} for the whole image."]
    if mrp := found.mrp:
        proof = "proven minimal" if found.proven else "the smallest found, not proven minimal"
        place = f"{mrp.width}x{mrp.height} pixels at {mrp.left}, {mrp.top}"
        lines.append(f"The MRP is {place}: {proof}.")
    else:
        lines.append(f"There is {found.note}.")
    lines.append(_count("cMIRCs", len(found.cmircs), found.complete))
    if found.mircs is not None:
        lines.append(_count("MIRCs", len(found.mircs), found.mircs_complete))
    return notebook_html(lines, found.plot())


def _count(name: str, count: int, is_complete: bool) -> str:
    return f"{name}: {count:,}." if is_complete else f"{name} found within the budget: {count:,}."


def _draw_pictures(whole: Any, crops: list[Any], found: Explanation, pictures: Exhibit) -> None:
    height, width = pictures.shape
    whole.imshow(to_bytes(pictures.picture), extent=(0, width, height, 0), **PICTURE_STYLE)
    if found.mrp is None:
        crops[0].text(0.5, 0.5, "No MRP", ha="center")
    boxes = [
        (found.mrp, BLUE, "MRP", "not proven minimal"),
        (found.unrecognizable, RED, "Smaller", "best of those tried"),
    ]
    for axes, (box, colour, name, doubt) in zip(crops, boxes, strict=True):
        if box is None:
            continue
        outline = Rectangle((box.left, box.top), box.width, box.height, fill=False)
        outline.set(edgecolor=colour, linewidth=1.5, linestyle="-" if found.proven else "--")
        whole.add_patch(outline)
        axes.imshow(to_bytes(pictures.crops[box]), interpolation="none", **PICTURE_STYLE)
        title = f"{name}: {max(box.width, box.height)} px, {box.confidence:.0%}"
        axes.set_title(title, fontsize=10, color=colour)
        if not found.proven:
            below = {"ha": "center", "va": "top", "transform": axes.transAxes}
            axes.text(0.5, -0.04, doubt, fontsize=9, color=colour, **below)


def _draw_curve(axes: Any, found: Explanation) -> None:
    axes.plot(found.sizes, found.confidence, ".-", c="black", lw=1)
    for box, colour in ((found.mrp, BLUE), (found.unrecognizable, RED)):
        if box is not None:
            axes.plot(max(box.width, box.height), box.confidence, "o", c=colour, zorder=3)
    axes.set(xlabel="Patch size (pixels)", ylabel="Confidence", ylim=(0, 1.05))
    if not found.complete:
        axes.set_title("Best of the patches tried", fontsize=9, color=GREY)
