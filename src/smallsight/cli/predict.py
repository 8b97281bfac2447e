"""Classify images, and print a CSV table."""

import argparse
from collections.abc import Iterator

from smallsight.cli.results import IMAGES_HELP
from smallsight.cli.tables import path_cell, print_csv
from smallsight.cli.terminal import Skipped

BOX = ("left", "top", "width", "height")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", metavar="MODEL", help="a file written by train")
    parser.add_argument("images", metavar="IMAGES", nargs="+", help=IMAGES_HELP)


def run(options: argparse.Namespace, skipped: Skipped) -> None:
    from smallsight.data.folders import find_images
    from smallsight.models.base import PyramidModel
    from smallsight.models.loading import load

    model, paths = load(options.model), find_images(options.images)
    names = [str(name) for name in model.classes_]
    has_evidence = isinstance(model, PyramidModel)

    def rows() -> Iterator[list[str]]:
        for index, (chances, choice, box) in model.stream(model.judge, paths, skipped):
            place = [str(getattr(box, name, "")) for name in BOX] if has_evidence else []
            yield [path_cell(paths[index]), names[choice], f"{chances[choice]:.4f}", *place]

    print_csv(("path", "label", "confidence", *(BOX if has_evidence else ())), rows())
