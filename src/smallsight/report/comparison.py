"""The tables and reports of ``compare`` and ``robustness``."""

from collections.abc import Sequence

from smallsight.evaluation.comparison import Comparison
from smallsight.evaluation.robustness import Robustness
from smallsight.outputs import PathLike
from smallsight.text import decimal, percent

Rows = Sequence[tuple[str, ...]]


def model_rows(comparison: Comparison) -> Rows:
    rows: list[tuple[str, ...]] = [
        ("Model", "Accuracy", "95% interval", "F1", "Training", "An image", "File")
    ]
    for each in comparison.entrants:
        scores, trained = each.scores, each.training_seconds
        rows.append(
            (
                each.name,
                percent(scores.accuracy),
                " to ".join(map(percent, scores.interval)),
                decimal(scores.f1),
                "n/a" if trained is None else f"{trained:,.1f} s",
                f"{1e3 * each.seconds_an_image:,.2f} ms",
                f"{each.file_bytes / 1e6:,.2f} MB",
            )
        )
    return rows


def pair_rows(comparison: Comparison) -> Rows:
    return [("Pair", "Agree", "Difference", "p", "Averaged", "Either right")] + [
        (
            f"{pair.first} and {pair.second}",
            percent(pair.agreement),
            f"{100 * pair.difference:+.1f} points",
            decimal(pair.p) if pair.p >= 0.001 else "<0.001",
            percent(pair.ensemble_accuracy),
            percent(pair.either_right),
        )
        for pair in comparison.pairs
    ]


def robustness_rows(result: Robustness) -> Rows:
    rows = [
        (name, *(percent(result.figure(s)) for s in row)) for name, row in result.scores.items()
    ]
    return [("Training images", *(f"{count:,}" for count in result.counts)), *rows]


def write_comparison(path: PathLike, comparison: Comparison) -> None:
    from smallsight.report.page import write_page

    tables = {"models": model_rows(comparison), "pairs": pair_rows(comparison)}
    write_page(path, "comparison.html", comparison=comparison, **tables)


def write_robustness(path: PathLike, result: Robustness) -> None:
    from matplotlib.figure import Figure

    from smallsight.plots.style import caption, chart_style, chart_url
    from smallsight.report.page import write_page

    with chart_style():
        figure = Figure((8, 3.6))
        axes = figure.subplots()
        for name, row in result.scores.items():
            axes.plot(
                result.counts, [100 * result.figure(s) for s in row], "o-", label=caption(name)
            )
        label = "Accuracy (%)" if result.withheld is None else "Balanced accuracy (%)"
        axes.set(xlabel="Training images", ylabel=label, xticks=result.counts)
        figure.legend(loc="outside right upper")
        chart = chart_url(figure)
    write_page(path, "robustness.html", result=result, rows=robustness_rows(result), chart=chart)
