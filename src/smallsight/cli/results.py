"""Printing how good a model is, and writing its report and its table."""

import json
import textwrap
from pathlib import Path
from typing import TYPE_CHECKING

from smallsight.cli.tables import print_table, write_csv
from smallsight.cli.terminal import say
from smallsight.text import decimal, percent, printable

if TYPE_CHECKING:
    from smallsight.evaluation.assessment import Assessment
    from smallsight.evaluation.metrics import Metrics
    from smallsight.patches.study import Study
    from smallsight.workflows.results import Evaluation


def present(
    result: Evaluation,
    as_json: bool,
    report: Path | None,
    predictions: Path | None = None,
    credit: str = "",
) -> None:
    """Print a result as text or JSON, and write its report and its table where paths are given."""
    # The files come first, so that a closed pipe does not lose them.
    if predictions is not None:
        write_csv(predictions, result.table())
        say(f"wrote each image's answer to {predictions}")
    if report is not None:
        result.write_report(report, credit)
        say(f"wrote the report to {report}")
    for warning in result.warnings:
        say(f"warning: {warning}")
    if as_json:
        print(json.dumps(result.as_dict()))
    else:
        _print_summary(result)


def _print_summary(assessment: Assessment) -> None:
    scores = assessment.metrics
    results = dict.fromkeys([assessment.headline, *assessment.line_facts, scores.verdict])
    print(*map(printable, results), sep="\n", end="\n\n")
    for name, text in assessment.provenance.items():
        print(f"{name + ':':<8}{printable(text)}")
    print()
    if scores.majority_accuracy < 1:  # images of one class leave nothing to tabulate
        _print_scores(scores)
    if assessment.study:
        _print_study(assessment.study)
    print(textwrap.fill(printable(assessment.account), 100))


def _print_scores(scores: Metrics) -> None:
    print_table(
        [
            ("Accuracy", percent(scores.accuracy)),
            ("Commonest class", percent(scores.majority_accuracy)),
            ("Balanced accuracy", percent(scores.balanced_accuracy)),
            ("F1, class mean", decimal(scores.f1)),
            ("AUROC", decimal(scores.auroc)),
        ]
    )
    print()
    rows = [["Class", "Images", "Precision", "Recall", "Missed"]]
    for each in scores.per_class:
        rates = each.precision, each.recall, each.miss_rate
        rows.append([each.name, f"{each.images:,}", *map(percent, rates)])
    print_table(row[:-1] if scores.normal is None else row for row in rows)
    print()


def _print_study(study: Study) -> None:
    weakest = [min(each) for each in zip(*map(study.class_accuracy, study.present), strict=True)]
    rows = zip(study.sizes, study.right.mean(axis=0), weakest, strict=True)
    cells = [(f"{size} px", percent(accuracy), percent(least)) for size, accuracy, least in rows]
    print_table([("Patch size", "Accuracy", "Weakest class"), *cells])
    print()
