"""Train a classifier, and score it on images that it did not train on."""

import argparse
from pathlib import Path

from smallsight.cli.results import DATA_HELP, add_result_options, present
from smallsight.cli.terminal import Skipped, say
from smallsight.outputs import check_outputs


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("data", metavar="DATA", help=DATA_HELP)
    add("-o", "--output", type=Path, metavar="MODEL", required=True, help="the model file to write")
    add("--test", metavar="DATA", help="score on these, not on images held out of DATA")
    add("--method", choices=("fractal",), default="fractal", help="(default: %(default)s)")
    add("--recipe", choices=("default", "paper"), default="default", help="ours, or the paper's")
    add("--grey", action="store_true", help="ignore colour")
    add("--seed", type=int, default=0, help="the same seed repeats a run (default: 0)")
    add_result_options(parser)


def run(options: argparse.Namespace, skipped: Skipped) -> None:
    from smallsight.data.labelled import read_test_data, read_training_data
    from smallsight.evaluation.assessment import train
    from smallsight.models.learners import fractal_learner

    data, test = read_training_data(options.data)
    if options.test is not None:
        test = read_test_data(options.test)
    inputs = [
        options.data,
        options.test or options.data,
        *data.paths,
        *(test.paths if test else ()),
    ]
    check_outputs([options.output, options.report], inputs)
    learner = fractal_learner(options.recipe, options.grey, options.seed)
    assessment = train(learner, data, test, skipped)
    assessment.model.save(options.output)
    say(f"wrote the model to {options.output}")
    present(assessment, skipped.count, options.json, options.report)
