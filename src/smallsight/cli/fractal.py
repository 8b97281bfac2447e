"""Measure fractal dimension and lacunarity, and print a CSV table."""

import argparse
from pathlib import Path

from smallsight.cli.results import IMAGES_HELP, add_cluster_option
from smallsight.cli.terminal import Skipped


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("images", metavar="IMAGES", nargs="+", help=IMAGES_HELP)
    add(
        "--method",
        choices=("auto", "variogram", "dbc", "boxes"),
        default="auto",
        help="auto counts boxes on a two-valued image and fits a variogram to any other; "
        "dbc is textbook differential box counting, which reads low",
    )
    add(
        "--foreground",
        choices=("auto", "light", "dark"),
        default="auto",
        help="which pixels of a two-valued image are the set; auto takes the light ones, "
        "unless the image is dark ink on a light page",
    )
    add("--box", type=int, default=8, metavar="PIXELS", help="lacunarity's box (default: 8)")
    add("--features", type=Path, metavar="FILE", help="write features to a .npz or .csv file")
    add("--pooled", action="store_true", help="write pooled features, for any size, not ZFrac")
    add("--map", type=Path, metavar="FOLDER", help="write a picture of local dimension for each")
    add("--window", type=int, default=8, metavar="PIXELS", help="the maps' window (default: 8)")
    add_cluster_option(parser)


def run(options: argparse.Namespace, skipped: Skipped) -> None:
    from smallsight.cli.fractal_files import measure_all

    measure_all(options, skipped)
