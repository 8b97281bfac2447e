"""Score a trained model on labelled images."""

import argparse

from smallsight.cli import arguments
from smallsight.cli.results import present
from smallsight.cli.terminal import Skipped
from smallsight.outputs import check_outputs


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", metavar="MODEL", help="a file written by train")
    parser.add_argument("data", metavar="DATA", nargs="+", help=arguments.DATA_HELP)
    arguments.add_white_option(parser)
    arguments.add_result_options(parser)
    arguments.add_predictions_option(parser)
    arguments.add_criteria_options(parser)
    arguments.add_column_options(parser)


def run(options: argparse.Namespace, skipped: Skipped) -> None:
    from smallsight.model.loading import load
    from smallsight.workflows.evaluate import evaluate, read_for

    model = load(options.model, white=options.white)
    data = read_for(model, options.data, arguments.columns_of(options))
    check_outputs([options.report, options.predictions], [options.model, *data.files])
    result = evaluate(model, data, q=options.q, rule=options.rule, on_error=skipped)
    result.name_sources(options.data, options.model)
    present(result, options.json, options.report, options.predictions)
