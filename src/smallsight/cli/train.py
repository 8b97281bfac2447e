"""Train a classifier, and score it on images that it did not train on."""

import argparse
import re
from dataclasses import fields
from pathlib import Path

from smallsight.cli import arguments
from smallsight.cli.results import present
from smallsight.cli.terminal import Skipped, say
from smallsight.errors import InputError
from smallsight.outputs import check_outputs
from smallsight.parallel import is_leader


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("data", metavar="DATA", nargs="+", help=f"{arguments.DATA_HELP}; later labels win")
    add("-o", "--output", type=Path, metavar="MODEL", required=True, help="the model file to write")
    add("--test", metavar="DATA", help="score on these, not on images held out of DATA")
    add(
        "--method",
        choices=("auto", "fractal", "patch", "cnn"),
        default="auto",
        help="auto, the default, suits good parts alone or any number of defects; fractal takes "
        "seconds; patch is the patch paper's classifier; cnn fine-tunes a timm network",
    )
    add("--recipe", choices=("default", "paper"), default="default", help="ours, or the paper's")
    arguments.add_method_options(parser)
    arguments.add_white_option(parser)
    arguments.add_result_options(parser)
    arguments.add_predictions_option(parser)

    line = parser.add_argument_group("for inspection")
    add = line.add_mutually_exclusive_group().add_argument
    add("--normal", default="auto", metavar="CLASS", help="good parts (default: by name, as 'ok')")
    add("--no-normal", dest="normal", action="store_const", const=None, help="no class is normal")
    add, rate = line.add_mutually_exclusive_group().add_argument, arguments.rate
    add("--miss-rate", type=rate, metavar="RATE", help="let at most this share of defects pass")
    add("--false-reject-rate", type=rate, metavar="RATE", help="or reject this share of good parts")
    line.add_argument(
        "--region",
        "--roi",
        type=region,
        metavar="BOX|MASK",
        help="look only here: LEFT,TOP,WIDTH,HEIGHT, or an image that is white in the region",
    )

    add = parser.add_argument_group("for patch networks").add_argument
    add("--sizes", type=arguments.numbers, metavar="D,D,...", help="patch sides (default: by size)")
    add("--scorer", choices=("one-pass", "photo", "resize"), help="(default: by image size)")
    add("--aggregation", choices=("independent", "winner"), help="(default: independent)")
    add("--separate", action="store_true", default=None, help="a network for each patch size")
    arguments.add_column_options(parser)


def region(text: str) -> list[int] | str:
    return arguments.numbers(text) if re.fullmatch(r"[-\d, ]+", text) else text


def run(options: argparse.Namespace, skipped: Skipped) -> None:
    from smallsight.learners.options import Options
    from smallsight.workflows.train import inputs_of, read_sets, train

    if options.method == "auto" and options.recipe == "paper":
        raise InputError("there are two papers; add --method fractal, patch or cnn")
    checkpoint = Path(f"{options.output}.checkpoint")
    chosen = arguments.given(options, (field.name for field in fields(Options)))
    chosen |= {"normal": options.normal, "checkpoint": checkpoint}
    data, test = read_sets(
        options.data, options.test, arguments.columns_of(options), options.normal
    )
    outputs = [options.output, options.report, options.predictions]
    check_outputs(outputs, inputs_of(data, test, Options(**chosen)))
    try:
        result = train(data, options.output, test=test, on_error=skipped, **chosen)
    except KeyboardInterrupt:
        if checkpoint.exists():
            say("the same command will resume this training")
        raise
    if is_leader():
        say(f"wrote the model to {options.output}")
        result.name_sources(options.test or options.data)
        present(result, options.json, options.report, options.predictions)
