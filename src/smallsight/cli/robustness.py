"""Measure accuracy against the number of training images, or on an unseen kind of defect."""

import argparse
import json
import textwrap

from smallsight.cli.arguments import (
    DATA_HELP,
    add_column_options,
    add_method_options,
    add_result_options,
    columns_of,
    given,
    numbers,
)
from smallsight.cli.tables import print_table
from smallsight.cli.terminal import Skipped, say
from smallsight.errors import require_choice
from smallsight.outputs import check_outputs
from smallsight.text import printable


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("data", metavar="DATA", help=DATA_HELP)
    add("--test", metavar="DATA", help="score on these, not on images held out of DATA")
    add(
        "--methods",
        default="fractal",
        metavar="METHOD,...",
        help="of fractal (the default), zfrac-nn, patch, auto, cnn and cnn:NETWORK",
    )
    add("--counts", type=numbers, metavar="N,...", help="(default: a quarter, half and all)")
    add("--withhold", metavar="CLASS", help="a kind of defect to score on, and not to train on")
    add("--normal", default="auto", metavar="CLASS", help="good parts (default: by name)")
    add_method_options(parser)
    add_column_options(parser)
    add_result_options(parser)


def run(options: argparse.Namespace, skipped: Skipped) -> None:
    from smallsight.learners.options import OWN_OPTIONS, Options
    from smallsight.report.comparison import robustness_rows, write_robustness
    from smallsight.workflows.methods import Method
    from smallsight.workflows.robustness import robustness
    from smallsight.workflows.train import inputs_of, read_sets

    data, test = read_sets(options.data, options.test, columns_of(options), options.normal)
    methods = {}
    for name in options.methods.split(","):
        method, _, network = name.strip().partition(":")
        require_choice("a method", method, (*OWN_OPTIONS, "zfrac-nn"))
        method, recipe = ("fractal", "paper") if method == "zfrac-nn" else (method, "default")
        own = given(options, (*OWN_OPTIONS[method], "grey", "seed"))
        chosen = Options(method, recipe, **own | ({"network": network} if network else {}))
        check_outputs([options.report], inputs_of(data, test, chosen))
        methods[name.strip()] = Method.of(chosen)
    result = robustness(
        methods,
        data,
        test,
        options.counts,
        options.withhold,
        options.normal,
        options.seed,
        skipped,
    )
    for warning in result.warnings:
        say(f"warning: {warning}")
    if options.json:
        print(json.dumps(result.as_dict()))
    else:
        print(textwrap.fill(printable(result.account), 100), end="\n\n")
        print_table(robustness_rows(result))
    if options.report:
        write_robustness(options.report, result)
        say(f"wrote the report to {options.report}")
