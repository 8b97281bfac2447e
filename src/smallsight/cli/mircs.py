"""Test a model on the minimal images of people: how far its confidence falls on their parts."""

import argparse
import json

from smallsight.cli.arguments import add_column_options, columns_of
from smallsight.cli.outside import add_match_option, add_model_arguments, matches_of, model_of
from smallsight.cli.tables import print_table
from smallsight.cli.terminal import Skipped
from smallsight.text import decimal


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_model_arguments(parser)
    add = parser.add_argument
    add("data", metavar="DATA", help="a folder with a folder of minimal images for each class")
    add_match_option(parser)
    add("--json", action="store_true", help="print JSON")
    add_column_options(parser)


def run(options: argparse.Namespace, skipped: Skipped) -> None:
    from smallsight.data.layouts import read_test_data
    from smallsight.explaining.minimal_images import minimal_image_drops

    meanings, data = matches_of(options), read_test_data(options.data, columns_of(options))
    drops = minimal_image_drops(model_of(options), data, meanings, skipped)
    results = {folder: each.as_dict() for folder, each in drops.items()}
    if options.json:
        print(json.dumps(results))
        return
    rows = [("Folder", "Images", "Mean drop", "Largest", "Recognized", "Their mean drop")]
    for folder, each in results.items():
        mean, most, own = (
            decimal(each[key])
            for key in ("mean_drop", "largest_drop", "mean_drop_where_recognized")
        )
        rows.append((folder, f"{each['images']:,}", mean, most, f"{each['recognized']:,}", own))
    print_table(rows)
