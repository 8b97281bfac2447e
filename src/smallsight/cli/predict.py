"""Classify images, and print a CSV table."""

import argparse
from collections.abc import Iterator
from functools import partial

from smallsight.cli.results import IMAGES_HELP, add_cluster_option
from smallsight.cli.tables import path_cell, print_csv
from smallsight.cli.terminal import Skipped

BOX = ("left", "top", "width", "height")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", metavar="MODEL", help="a file written by train")
    parser.add_argument("images", metavar="IMAGES", nargs="+", help=IMAGES_HELP)
    add_cluster_option(parser)


def run(options: argparse.Namespace, skipped: Skipped) -> None:
    from smallsight.cluster import run_job
    from smallsight.data.folders import find_images
    from smallsight.models.base import PyramidModel
    from smallsight.models.loading import load

    model, paths = load(options.model), find_images(options.images)
    names = [str(name) for name in model.classes_]
    has_evidence = isinstance(model, PyramidModel)
    verdicts = run_job(partial(model.stream, model.judge), paths, skipped, options.scheduler)

    def rows() -> Iterator[list[str]]:
        for index, (chances, choice, box) in verdicts:
            place = [str(getattr(box, name, "")) for name in BOX] if has_evidence else []
            yield [path_cell(paths[index]), names[choice], f"{chances[choice]:.4f}", *place]

    print_csv(("path", "label", "confidence", *(BOX if has_evidence else ())), rows())
