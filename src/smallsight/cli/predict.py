"""Classify images, and print a CSV table."""

import argparse

from smallsight.cli.results import IMAGES_HELP
from smallsight.cli.tables import path_cell, print_csv
from smallsight.cli.terminal import Skipped


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", metavar="MODEL", help="a file written by train")
    parser.add_argument("images", metavar="IMAGES", nargs="+", help=IMAGES_HELP)


def run(options: argparse.Namespace, skipped: Skipped) -> None:
    from smallsight.data.folders import find_images
    from smallsight.models.loading import load

    model, paths = load(options.model), find_images(options.images)
    names = [str(name) for name in model.classes_]
    rows = (
        (path_cell(paths[index]), names[chances.argmax()], f"{chances.max():.4f}")
        for index, chances in model.stream(paths, skipped)
    )
    print_csv(("path", "label", "confidence"), rows)
