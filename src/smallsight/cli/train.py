"""Train a classifier, and score it on images that it did not train on."""

import argparse
from pathlib import Path

from smallsight.cli.methods import METHODS, add_method_options, learner_of, numbers
from smallsight.cli.results import DATA_HELP, add_result_options, present
from smallsight.cli.terminal import Skipped, is_leader, say
from smallsight.outputs import check_outputs


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("data", metavar="DATA", help=DATA_HELP)
    add("-o", "--output", type=Path, metavar="MODEL", required=True, help="the model file to write")
    add("--test", metavar="DATA", help="score on these, not on images held out of DATA")
    add(
        "--method",
        choices=METHODS,
        default="auto",
        help="auto, the default, tries fractal and patch models, and picks one or blends them; "
        "cnn fine-tunes a timm network",
    )
    add("--recipe", choices=("default", "paper"), default="default", help="ours, or the paper's")
    add_method_options(parser)
    add_result_options(parser)
    line = parser.add_argument_group("for inspection")
    add = line.add_mutually_exclusive_group().add_argument
    add(
        "--normal",
        default="auto",
        metavar="CLASS",
        help="good parts (default: by name, such as 'ok')",
    )
    add("--no-normal", dest="normal", action="store_const", const=None, help="no class is normal")
    add = line.add_mutually_exclusive_group().add_argument
    add("--miss-rate", type=rate, metavar="RATE", help="let at most this share of defects pass")
    add(
        "--false-reject-rate",
        type=rate,
        metavar="RATE",
        help="reject at most this share of good parts",
    )
    add = parser.add_argument_group("for patch models").add_argument
    add(
        "--sizes", type=numbers, metavar="D,D,...", help="patch sides (default: to suit the images)"
    )
    add(
        "--scorer",
        choices=("one-pass", "photo", "resize"),
        help="(default: by image size)",
    )
    add("--aggregation", choices=("independent", "winner"), help="(default: independent)")
    add("--separate", action="store_true", default=None, help="a network for each patch size")


def rate(text: str) -> float:
    return float(text.removesuffix("%")) / (100 if text.endswith("%") else 1)


def run(options: argparse.Namespace, skipped: Skipped) -> None:
    from smallsight.data.layouts import read_test_data, read_training_data
    from smallsight.evaluation.training import train
    from smallsight.models.policy import Target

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
    checkpoint = Path(f"{options.output}.checkpoint")
    target = Target.of(options.miss_rate, options.false_reject_rate)
    learner = learner_of(vars(options), checkpoint)
    try:
        assessment = train(learner, data, test, skipped, options.normal, target)
    except KeyboardInterrupt:
        if checkpoint.exists():
            say("the same command will resume this training")
        raise
    if not is_leader():
        return
    assessment.model.save(options.output)
    if options.method != "fractal":
        checkpoint.unlink(missing_ok=True)
    say(f"wrote the model to {options.output}")
    present(assessment, skipped.count, options.json, options.report)
