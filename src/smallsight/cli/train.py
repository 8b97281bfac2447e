"""Train a classifier, and score it on images that it did not train on."""

import argparse
from pathlib import Path

from smallsight.cli.results import DATA_HELP, add_result_options, present
from smallsight.cli.terminal import Skipped, say
from smallsight.errors import InputError
from smallsight.outputs import check_outputs

PATCH_OPTIONS = ("sizes", "scorer", "aggregation", "separate", "epochs")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("data", metavar="DATA", help=DATA_HELP)
    add("-o", "--output", type=Path, metavar="MODEL", required=True, help="the model file to write")
    add("--test", metavar="DATA", help="score on these, not on images held out of DATA")
    add("--method", choices=("fractal", "patch"), default="fractal", help="(default: %(default)s)")
    add("--recipe", choices=("default", "paper"), default="default", help="ours, or the paper's")
    add("--grey", action="store_true", help="ignore colour")
    add("--seed", type=int, default=0, help="the same seed repeats a run (default: 0)")
    add_result_options(parser)
    add = parser.add_argument_group("with --method patch").add_argument
    add("--sizes", type=sizes, metavar="D,D,...", help="patch sides (default: all the even ones)")
    add(
        "--scorer",
        choices=("one-pass", "resize"),
        help="(default: one-pass; the paper's is resize)",
    )
    add("--aggregation", choices=("independent", "winner"), help="(default: independent)")
    add("--separate", action="store_true", default=None, help="a network for each patch size")
    add("--epochs", type=int, help="(default: by the number of images)")


def sizes(text: str) -> list[int]:
    return [int(size) for size in text.replace(",", " ").split()]


def run(options: argparse.Namespace, skipped: Skipped) -> None:
    from smallsight.data.labelled import read_test_data, read_training_data
    from smallsight.evaluation.assessment import train
    from smallsight.models.learners import fractal_learner, patch_learner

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
    common = {"recipe": options.recipe, "grey": options.grey, "seed": options.seed}
    given = {name: value for name in PATCH_OPTIONS if (value := getattr(options, name)) is not None}
    checkpoint = None
    if options.method == "patch":
        checkpoint = Path(f"{options.output}.checkpoint")
        learner = patch_learner(**common, **given, checkpoint=checkpoint)
    elif given:
        raise InputError(f"--{next(iter(given))} is for patch models; add --method patch")
    else:
        learner = fractal_learner(**common)
    try:
        assessment = train(learner, data, test, skipped)
    except KeyboardInterrupt:
        if checkpoint and checkpoint.exists():
            say("the same command will resume this training")
        raise
    assessment.model.save(options.output)
    if checkpoint:
        checkpoint.unlink(missing_ok=True)
    say(f"wrote the model to {options.output}")
    present(assessment, skipped.count, options.json, options.report)
