"""The reports of ``probe``: the fractal paper's table 2 and its figures 3 and 4."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.figure import Figure

from smallsight.outputs import PathLike
from smallsight.plots.style import GREY, caption, chart_style, chart_url
from smallsight.probing.probe import LayerComparison, Probe
from smallsight.report.page import write_page

MOST_TICKS = 24
OTHER_COLOURS = ("#c9362b", "#e58a00", "#2e9147", "#8c4fc4", "#d863b0", "#7a5230", "#444444")


def write_probe(path: PathLike, probe: Probe) -> None:
    with chart_style():
        charts = [
            (m.title, chart_url(layer_chart(probe, key))) for key, m in probe.measures.items()
        ]
    write_page(path, "probe.html", probe=probe, charts=charts)


def write_layer_comparison(path: PathLike, result: LayerComparison) -> None:
    with chart_style():
        figure = Figure((9, 8))
        axes = figure.subplots()
        mesh = axes.imshow(result.cka, "magma", vmin=0, vmax=1, aspect="auto", interpolation="none")
        _name_layers(axes.yaxis, result.layers_a)
        _name_layers(axes.xaxis, result.layers_b, rotation=90)
        axes.set(ylabel=caption(result.networks[0]), xlabel=caption(result.networks[1]))
        figure.colorbar(mesh, label="CKA")
        chart = chart_url(figure)
    write_page(path, "layers.html", result=result, chart=chart)


def layer_chart(probe: Probe, metric: str) -> Figure:
    """Figure 3: each feature's score along the layers. Fractal features are blue."""
    figure, (values, peaks) = Figure((10, 4.4)), probe.curves[metric]
    axes, fractal = figure.subplots(), [name for name in probe.features if name.startswith("zfrac")]
    others = [name for name in probe.features if name not in fractal]
    colours: dict[str, Any] = {
        n: OTHER_COLOURS[i % len(OTHER_COLOURS)] for i, n in enumerate(others)
    }
    colours |= zip(fractal, colormaps["Blues"](np.linspace(1, 0.4, len(fractal))), strict=True)
    for name, curve in zip(probe.features, values.T, strict=True):
        axes.plot(
            curve,
            ".-" if len(curve) < 5 * MOST_TICKS else "-",
            c=colours[name],
            lw=1.2,
            ms=3,
            label=caption(name),
        )
    floor = min(values.min(), 0)
    axes.axhspan(floor, max(p.baseline for p in peaks), color=GREY, alpha=0.2, lw=0, label="chance")
    axes.set(ylabel=probe.measures[metric].title, ylim=(floor, 1.02))
    _name_layers(axes.xaxis, probe.layers, rotation=45, ha="right")
    figure.legend(loc="outside right upper")
    return figure


def _name_layers(axis: Any, names: Sequence[str], **style: Any) -> None:
    places = range(0, len(names), -(-len(names) // MOST_TICKS))
    labels = [names[at] if len(names[at]) <= 28 else "…" + names[at][-27:] for at in places]
    axis.set_ticks(places, list(map(caption, labels)), fontsize=8, **style)
