"""Charts of what layers encode: the fractal paper's figure 3, and layers against layers."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axis import Axis
from matplotlib.figure import Figure

from smallsight.pixels import Array
from smallsight.plots.notebook import NotebookFigure
from smallsight.plots.style import GREY, caption, chart_style

MOST_TICKS = 24  # more names of layers would overlap
MOST_MARKERS = 120  # more would hide the curve
LONGEST_NAME = 28  # characters; longer names would squeeze the chart
OTHER_COLOURS = ("#c9362b", "#e58a00", "#2e9147", "#8c4fc4", "#d863b0", "#7a5230", "#444444")


def curves_figure(
    values: Array,
    baselines: Sequence[float],
    layers: Sequence[str],
    features: Sequence[str],
    measure: str,
) -> Figure:
    """Each feature's score along the layers, with its chance level as a dashed line.

    Parameters
    ----------
    values
        Shape (layers, features).
    baselines
        The chance level of each feature.
    layers, features, measure
        Their names. Fractal features are drawn in shades of blue.
    """
    with chart_style():
        figure = NotebookFigure((10, 4.4))
        axes = figure.subplots()
        marker = "." if len(layers) <= MOST_MARKERS else ""
        curves = zip(features, values.T, baselines, _colours(features), strict=True)
        for name, curve, baseline, colour in curves:
            label = f"{caption(name)} ({baseline:z.2f})"
            axes.plot(curve, marker=marker, markersize=4, linewidth=1.2, color=colour, label=label)
            axes.axhline(baseline, linestyle="--", linewidth=0.8, color=colour, zorder=1)
        axes.plot([], linestyle="--", linewidth=0.8, color=GREY, label="chance, for each")
        axes.set(ylabel=measure, ylim=(min(values.min(), *baselines, 0) - 0.02, 1.02))
        _name_layers(axes.xaxis, layers, rotation=45, ha="right")
        figure.legend(loc="outside right upper", title="Feature (chance level)", alignment="left")
    return figure


def matrix_figure(
    values: Array,
    rows: Sequence[str],
    columns: Sequence[str],
    networks: Sequence[str],
    measure: str,
) -> Figure:
    """A heat map of one network's layers against another's.

    Parameters
    ----------
    values
        Shape (rows, columns).
    rows, columns, networks, measure
        The names of the two networks' layers, of the networks, and of the measure.
    """
    with chart_style():
        figure = NotebookFigure((9, 8))
        axes = figure.subplots()
        mesh = axes.imshow(values, "magma", vmin=0, vmax=1, aspect="auto", interpolation="none")
        _name_layers(axes.yaxis, rows)
        _name_layers(axes.xaxis, columns, rotation=90)
        axes.set(ylabel=caption(networks[0]), xlabel=caption(networks[1]))
        figure.colorbar(mesh, label=measure)
    return figure


def _colours(features: Sequence[str]) -> list[Any]:
    fractal = [name for name in features if name.startswith("zfrac")]
    others = [name for name in features if name not in fractal]
    blues = colormaps["Blues"](np.linspace(1, 0.4, len(fractal)))
    colours: dict[str, Any] = dict(zip(fractal, blues, strict=True))
    for index, name in enumerate(others):
        colours[name] = OTHER_COLOURS[index % len(OTHER_COLOURS)]
    return [colours[name] for name in features]


def _name_layers(axis: Axis, names: Sequence[str], **style: Any) -> None:
    """A long name keeps its end, which is what tells it from its neighbours."""
    places = range(0, len(names), math.ceil(len(names) / MOST_TICKS))
    labels = []
    for place in places:
        name = names[place]
        labels.append(
            caption(name if len(name) <= LONGEST_NAME else "…" + name[1 - LONGEST_NAME :])
        )
    axis.set_ticks(places, labels, fontsize=8, **style)
