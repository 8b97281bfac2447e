"""Score a trained model on labelled images."""

import argparse

from smallsight.cli.results import (
    DATA_HELP,
    add_criteria_options,
    add_result_options,
    criteria_of,
    present,
)
from smallsight.cli.terminal import Skipped
from smallsight.outputs import check_outputs


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", metavar="MODEL", help="a file written by train")
    parser.add_argument("data", metavar="DATA", help=DATA_HELP)
    add_criteria_options(parser)
    add_result_options(parser)


def run(options: argparse.Namespace, skipped: Skipped) -> None:
    from smallsight.data.layouts import read_test_data
    from smallsight.evaluation.assessment import evaluate
    from smallsight.models.loading import load

    model, data = load(options.model), read_test_data(options.data)
    check_outputs([options.report], [options.model, options.data, *data.paths])
    assessment = evaluate(model, data, skipped, criteria_of(options))
    present(assessment, skipped.count, options.json, options.report)
