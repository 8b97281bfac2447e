"""Classify images, and print a CSV table."""

import argparse
import json
import sys
from collections.abc import Iterable
from contextlib import closing, suppress
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from smallsight.cli import arguments
from smallsight.cli.tables import cells_of, print_csv
from smallsight.cli.terminal import Skipped, say
from smallsight.errors import InputError
from smallsight.outputs import check_outputs

if TYPE_CHECKING:
    from smallsight.data.images import Source
    from smallsight.model.model import Model
    from smallsight.model.prediction import Prediction

STANDARD_INPUT = "-"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s MODEL (IMAGES ... | - | --watch FOLDER) [options]"
    add = parser.add_argument
    add("model", metavar="MODEL", help="a file written by train")
    images_help = f"{arguments.IMAGES_HELP}; or - for a path on each line of standard input"
    # With nargs="*", argparse would refuse images that come after an option.
    add("images", metavar="IMAGES", nargs="+", default=[], help=images_help).required = False
    add("--json", action="store_true", help="print a line of JSON for each image")
    add("--report", type=Path, metavar="FILE", help="write an offline HTML report")
    arguments.add_white_option(parser)
    arguments.add_cluster_option(parser)
    add = parser.add_argument_group("on a production line").add_argument
    add("--watch", metavar="FOLDER", help="in place of IMAGES: each image as it arrives here")
    add("--new-only", action="store_true", help="leave out the images that are there already")


def run(options: argparse.Namespace, skipped: Skipped) -> None:
    from smallsight.model.loading import load

    _check_options(options)
    model = load(options.model, white=options.white)
    if options.watch is not None:
        _predict_watched(model, options, skipped)
    elif options.images == [STANDARD_INPUT]:
        _predict_named(model, options, skipped)
    else:
        _predict_files(model, options, skipped)


def _check_options(options: argparse.Namespace) -> None:
    is_watching, is_piped = options.watch is not None, STANDARD_INPUT in options.images
    if not is_watching and not options.images:
        raise InputError("name some IMAGES, or - for standard input, or give --watch FOLDER")
    if is_watching and options.images:
        raise InputError("--watch takes one folder in place of IMAGES; give one or the other")
    if is_piped and len(options.images) > 1:
        raise InputError("- takes every path from standard input; name no other IMAGES beside it")
    if options.new_only and not is_watching:
        raise InputError("--new-only needs --watch FOLDER")
    for name in ("report", "scheduler"):
        if (is_watching or is_piped) and getattr(options, name) is not None:
            source = "--watch" if is_watching else "standard input"
            raise InputError(f"--{name} does not go with {source}; name the images or their folder")


def _predict_files(model: Model, options: argparse.Namespace, skipped: Skipped) -> None:
    from smallsight.cluster import run_job
    from smallsight.data.folders import find_images
    from smallsight.workflows.predict import Predictions
    from smallsight.workflows.skipping import SkipLog

    paths = find_images(options.images)
    if options.report is None:
        found = run_job(model.predictions, paths, skipped, options.scheduler)
        _print_records(model, (record for _, record in found), options.json)
        return
    check_outputs([options.report], [options.model, *paths])
    job, skip_log = partial(model.predictions, heat_maps=True), SkipLog(skipped)
    records = dict(run_job(job, paths, skip_log, options.scheduler))
    _print_records(model, records.values(), options.json)
    usable: list[Source] = [paths[index] for index in records]
    result = Predictions(model, list(records.values()), usable, skip_log.messages, options.model)
    result.write_report(options.report)
    say(f"wrote the report to {options.report}")


def _predict_watched(model: Model, options: argparse.Namespace, skipped: Skipped) -> None:
    from smallsight.workflows.watch import watch

    records = watch(model, options.watch, new_only=options.new_only, on_error=skipped)
    with closing(records), suppress(KeyboardInterrupt):  # which is how a watch is meant to end
        _print_records(model, records, options.json, flush=True)
    say(f"stopped watching {options.watch}")


def _predict_named(model: Model, options: argparse.Namespace, skipped: Skipped) -> None:
    from smallsight.data.watching.named import NamedFiles
    from smallsight.workflows.watch import predict_each, warm_up

    if sys.stdin is None:
        raise InputError("standard input is closed; name the images in place of -")
    warm_up(model)
    arrivals = NamedFiles(skipped).from_stream(sys.stdin.fileno())
    _print_records(model, predict_each(model, arrivals, skipped), options.json, flush=True)


def _print_records(
    model: Model, records: Iterable[Prediction], as_json: bool, flush: bool = False
) -> None:
    from smallsight.workflows.predict import columns_of

    if as_json:
        for record in records:
            # One write, so that an interruption leaves no line without its end.
            print(json.dumps(record.as_dict(model.classes_)) + "\n", end="", flush=flush)
    else:
        columns = columns_of(model)
        print_csv(columns, (cells_of(record.as_row(), columns) for record in records), flush)
