"""Move a model's threshold, without training it again."""

import argparse
import json
import textwrap
from pathlib import Path
from typing import TYPE_CHECKING

from smallsight.cli import arguments
from smallsight.cli.tables import print_table
from smallsight.cli.terminal import Skipped, say

if TYPE_CHECKING:
    from smallsight.workflows.threshold import ThresholdChange


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = (
        "%(prog)s MODEL [DATA ...] (--miss-rate RATE | --false-reject-rate RATE | --at CHANCE) "
        "-o MODEL [options]"
    )
    add = parser.add_argument
    add("model", metavar="MODEL", help="a file written by train")
    data_help = "labelled images that it was not trained on (default: the scores that it keeps)"
    # With nargs="*", argparse would refuse data that come after an option.
    add("data", metavar="DATA", nargs="+", help=data_help).required = False
    output_help = "the model file to write, which may be MODEL itself"
    add("-o", "--output", type=Path, metavar="MODEL", required=True, help=output_help)
    add("--json", action="store_true", help="print JSON")
    arguments.add_white_option(parser)
    add, rate = parser.add_mutually_exclusive_group(required=True).add_argument, arguments.rate
    add("--miss-rate", type=rate, metavar="RATE", help="let at most this share of defects pass")
    add("--false-reject-rate", type=rate, metavar="RATE", help="or reject this share of good parts")
    add("--at", type=rate, metavar="CHANCE", help="or reject from this chance of a defect")
    arguments.add_column_options(parser)


def run(options: argparse.Namespace, skipped: Skipped) -> None:
    from smallsight.workflows.threshold import threshold

    change = threshold(
        options.model,
        options.data,
        miss_rate=options.miss_rate,
        false_reject_rate=options.false_reject_rate,
        at=options.at,
        output=options.output,
        white=options.white,
        columns=arguments.columns_of(options),
        on_error=skipped,
    )
    say(f"wrote the model to {options.output}")
    if options.json:
        print(json.dumps(change.as_dict()))
    else:
        _print_summary(change)


def _print_summary(change: ThresholdChange) -> None:
    from smallsight.workflows.threshold import shown

    before, after = change.before, change.after
    rows = [("", "Before", "After"), ("Threshold", shown(before.threshold), shown(after.threshold))]
    if after.escapes is not None:
        rows.append(("Escapes", str(before.escapes), str(after.escapes)))
        rows.append(("False rejects", str(before.false_rejects), str(after.false_rejects)))
    print(*change.sentences, sep="\n", end="\n\n")
    print_table(rows)
    print()
    print(textwrap.fill(change.method, 100))
