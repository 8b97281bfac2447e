"""The options and output that the commands which score a model share."""

import argparse
import json
import textwrap
from pathlib import Path
from typing import TYPE_CHECKING

from smallsight.cli.tables import print_table
from smallsight.cli.terminal import say
from smallsight.text import decimal, percent, printable

if TYPE_CHECKING:
    from smallsight.evaluation.assessment import Assessment
    from smallsight.patches.explanation import Criteria
    from smallsight.patches.study import Study

DATA_HELP = "a folder of class folders, one with train/ and test/ of those, or a CSV of path,label"
IMAGES_HELP = "image files, or folders to search"


def add_result_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print JSON")
    parser.add_argument("--report", type=Path, metavar="FILE", help="write an offline HTML report")


def add_cluster_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--scheduler", metavar="ADDRESS", help="run on this Dask cluster's workers")


def add_criteria_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("for minimal patches").add_argument
    add(
        "--q",
        type=float,
        default=0.5,
        help="the confidence that counts as recognized (default: 0.5)",
    )
    add(
        "--rule",
        choices=("stable", "literal"),
        default="stable",
        help="the MRP's size is the smallest from which all larger ones are right too (stable, "
        "the default), or the smallest that is right (literal, the paper's)",
    )


def criteria_of(options: argparse.Namespace) -> "Criteria":
    from smallsight.patches.explanation import Criteria

    return Criteria(options.q, options.rule)


def present(
    assessment: "Assessment", skipped: int, as_json: bool, report: Path | None, credit: str = ""
) -> None:
    if skipped:
        assessment.warnings.append(f"{skipped:,} image(s) could not be used, and are left out.")
    for warning in assessment.warnings:
        say(f"warning: {warning}")
    if as_json:
        print(json.dumps(assessment.as_dict() | {"skipped_images": skipped}))
    else:
        _print_summary(assessment)
    if report is not None:
        from smallsight.evaluation.exhibits import gallery, typical_examples
        from smallsight.evaluation.mistakes import worst_mistakes
        from smallsight.report.assessment import write_report

        write_report(
            report,
            assessment,
            worst_mistakes(assessment),
            typical_examples(assessment),
            gallery(assessment),
            credit,
        )
        say(f"wrote the report to {report}")


def _print_summary(assessment: "Assessment") -> None:
    scores = assessment.scores
    print(*map(printable, [scores.verdict, *assessment.line_facts]), sep="\n", end="\n\n")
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
    rows = [
        (each.name, f"{each.images:,}", percent(each.precision), percent(each.recall))
        for each in scores.per_class
    ]
    print_table([("Class", "Images", "Precision", "Recall"), *rows])
    print()
    if assessment.study:
        _print_study(assessment.study)
    print(textwrap.fill(assessment.account, 100))


def _print_study(study: "Study") -> None:
    weakest = [min(each) for each in zip(*map(study.class_accuracy, study.present), strict=True)]
    rows = zip(study.sizes, study.right.mean(axis=0), weakest, strict=True)
    cells = [(f"{size} px", percent(accuracy), percent(least)) for size, accuracy, least in rows]
    print_table([("Patch size", "Accuracy", "Weakest class"), *cells])
    print()
