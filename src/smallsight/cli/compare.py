"""Compare trained models on the same labelled images."""

import argparse
import json

from smallsight.cli.arguments import DATA_HELP, add_column_options, add_result_options, columns_of
from smallsight.cli.tables import print_table
from smallsight.cli.terminal import Skipped, say
from smallsight.outputs import check_outputs
from smallsight.text import printable


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("data", metavar="DATA", help=DATA_HELP)
    parser.add_argument("models", metavar="MODEL", nargs="+", help="files written by train")
    add_column_options(parser)
    add_result_options(parser)


def run(options: argparse.Namespace, skipped: Skipped) -> None:
    from smallsight.data.layouts import read_test_data
    from smallsight.report.comparison import model_rows, pair_rows, write_comparison
    from smallsight.workflows.compare import compare

    data = read_test_data(options.data, columns_of(options))
    check_outputs([options.report], [*options.models, *data.files])
    result = compare(options.models, data, skipped)
    if options.json:
        print(json.dumps(result.as_dict() | {"skipped_images": skipped.count}))
    else:
        print(*map(printable, result.findings), sep="\n", end="\n\n")
        print_table(model_rows(result))
        if result.pairs:
            print()
            print_table(pair_rows(result))
    if options.report:
        write_comparison(options.report, result)
        say(f"wrote the report to {options.report}")
