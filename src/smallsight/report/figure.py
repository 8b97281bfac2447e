"""Minimal patches as a figure for a paper."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure
from matplotlib.patches import Rectangle

from smallsight.data.images import Source
from smallsight.errors import InputError, require_choice
from smallsight.explaining.exhibits import Exhibit, exhibit
from smallsight.outputs import PathLike, replacing
from smallsight.patches.explanation import Explanation
from smallsight.plots.pictures import to_bytes
from smallsight.plots.style import BLUE, RED, caption, chart_style

MOST_ROWS = 8


def save_figure(
    path: PathLike,
    images: Source | Sequence[Source],
    explanations: Explanation | Sequence[Explanation],
) -> None:
    """Draw an image and its explanation, or lists of up to eight, as SVG, PDF or PNG.

    A row has the image, its MRP, the best smaller patch and the confidence curve.
    """
    sources: Any = [images] if isinstance(explanations, Explanation) else images
    found = [explanations] if isinstance(explanations, Explanation) else explanations
    if not 0 < len(found) == len(sources) <= MOST_ROWS:
        raise InputError(f"a figure takes 1 to {MOST_ROWS} images, and an explanation of each")
    write_figure(path, list(map(exhibit, sources, found)))


def figure_format(path: PathLike) -> str:
    require_choice(
        "a figure's suffix", suffix := Path(path).suffix.lower(), (".svg", ".pdf", ".png")
    )
    return suffix[1:]


def write_figure(path: PathLike, exhibits: Sequence[Exhibit]) -> None:
    kind, exhibits = figure_format(path), exhibits[:MOST_ROWS]
    with chart_style():
        figure = Figure((8, 2.1 * len(exhibits)))
        rows = figure.subplots(len(exhibits), 4, squeeze=False, width_ratios=(1.3, 1, 1, 1.5))
        for panels, each in zip(rows, exhibits, strict=True):
            _draw(panels, each)
        with replacing(path) as file:
            figure.savefig(file, format=kind, dpi=200, bbox_inches="tight")


def _draw(panels: Any, shown: Exhibit) -> None:
    (whole, *crops, curve), found = panels, shown.explanation
    style = {"cmap": "gray", "vmin": 0, "vmax": 255}
    whole.imshow(to_bytes(shown.picture), extent=(0, shown.shape[1], shown.shape[0], 0), **style)
    whole.set_title(caption(str(found.label)), fontsize=10)
    boxes = (found.mrp, BLUE, "MRP"), (found.unrecognizable, RED, "Smaller")
    for axes, (box, colour, name) in zip(crops, boxes, strict=True):
        if box is not None:
            whole.add_patch(
                Rectangle((box.left, box.top), box.width, box.height, fill=False, ec=colour, lw=1.5)
            )
            axes.imshow(to_bytes(shown.crops[box]), interpolation="none", **style)
            title = f"{name}: {max(box.width, box.height)} px, {box.confidence:.0%}"
            axes.set_title(title, fontsize=10, color=colour)
            curve.plot(max(box.width, box.height), box.confidence, "o", c=colour, zorder=3)
    if found.mrp is None:
        crops[0].text(0.5, 0.5, "No MRP", ha="center")
    for axes in (whole, *crops):
        axes.set_axis_off()
    curve.plot(found.sizes, found.confidence, ".-", c="black", lw=1)
    curve.set(xlabel="Patch size (pixels)", ylabel="Confidence", ylim=(0, 1.05))
