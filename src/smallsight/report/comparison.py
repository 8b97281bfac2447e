"""The tables and reports of ``compare`` and ``robustness``."""

from collections.abc import Sequence

from smallsight.evaluation.comparison import Comparison
from smallsight.evaluation.robustness import Robustness
from smallsight.outputs import PathLike
from smallsight.text import decimal, percent

Rows = Sequence[tuple[str, ...]]


def model_rows(comparison: Comparison) -> Rows:
    """A header, and a row for each model. With a normal class they end with its error rates."""
    line_columns = _line_columns(comparison)
    rows = [
        ("Model", "Accuracy", "95% interval", "F1", "Training", "An image", "File", *line_columns)
    ]
    for place, each in enumerate(comparison.entrants):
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
                *(percent(rates[place]) for rates in line_columns.values()),
            )
        )
    return rows


def _line_columns(comparison: Comparison) -> dict[str, list[float | None]]:
    """Each model's escapes, false rejects, and misses of each kind that some model never saw."""
    scores = [each.scores for each in comparison.entrants]
    columns: dict[str, list[float | None]] = {}
    for title, key in (("Escapes", "miss_rate"), ("False rejects", "false_reject_rate")):
        rates = [each.line_rates.get(key) for each in scores]
        if any(rates):
            columns[title] = [None if rate is None else rate.rate for rate in rates]
    miss_rates = [{row.name: row.miss_rate for row in each.per_class} for each in scores]
    for name in sorted({each.classes[index] for each in scores for index in each.unseen}):
        columns[f"Missed: {name}"] = [rates.get(name) for rates in miss_rates]
    return columns


def pair_rows(comparison: Comparison) -> Rows:
    """A header, and a row for each pair of models."""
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
    """A header, and each method's score at each number of training images."""
    rows = [
        (name, *(percent(result.figure(s)) for s in row)) for name, row in result.scores.items()
    ]
    return [("Training images", *(f"{count:,}" for count in result.counts)), *rows]


def write_comparison(path: PathLike, comparison: Comparison) -> None:
    """Write the page of ``compare``."""
    from smallsight.report.page import write_page

    tables = {"models": model_rows(comparison), "pairs": pair_rows(comparison)}
    write_page(path, "comparison.html", comparison=comparison, **tables)


def write_robustness(path: PathLike, result: Robustness) -> None:
    """Write the page of ``robustness``."""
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
