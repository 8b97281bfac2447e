"""The reports of ``probe``: the fractal paper's table 2 and its figures 3 and 4."""

from smallsight.outputs import PathLike
from smallsight.plots.style import chart_style, chart_url
from smallsight.probing.results import LayerComparison, Probe
from smallsight.report.page import write_page


def write_probe(path: PathLike, probe: Probe) -> None:
    """Write a page with the findings, the best layers, and a chart for each metric."""
    with chart_style():
        charts = [
            (measure.title, chart_url(probe.plot(metric)))
            for metric, measure in probe.measures.items()
        ]
    write_page(path, "probe.html", probe=probe, charts=charts)


def write_layer_comparison(path: PathLike, result: LayerComparison) -> None:
    """Write a page with the heat map of two networks' layers, and each layer's best match."""
    with chart_style():
        chart = chart_url(result.plot())
    write_page(path, "layers.html", result=result, chart=chart)
