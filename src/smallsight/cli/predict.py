"""Classify images, and print a CSV table."""

import argparse
import json

from smallsight.cli import arguments
from smallsight.cli.tables import cells_of, print_csv
from smallsight.cli.terminal import Skipped


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", metavar="MODEL", help="a file written by train")
    parser.add_argument("images", metavar="IMAGES", nargs="+", help=arguments.IMAGES_HELP)
    parser.add_argument("--json", action="store_true", help="print a line of JSON for each image")
    arguments.add_white_option(parser)
    arguments.add_cluster_option(parser)


def run(options: argparse.Namespace, skipped: Skipped) -> None:
    from smallsight.cluster import run_job
    from smallsight.data.folders import find_images
    from smallsight.model.loading import load
    from smallsight.workflows.predict import columns_of

    model, paths = load(options.model, white=options.white), find_images(options.images)
    records = (each for _, each in run_job(model.predictions, paths, skipped, options.scheduler))
    if options.json:
        for record in records:
            print(json.dumps(record.as_dict(model.classes_)))
    else:
        columns = columns_of(model)
        print_csv(columns, (cells_of(record.as_row(), columns) for record in records))
