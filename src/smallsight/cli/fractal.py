"""Measure fractal dimension and lacunarity, and print a CSV table."""

import argparse
from pathlib import Path

from smallsight.cli.arguments import IMAGES_HELP, add_cluster_option
from smallsight.cli.terminal import Skipped


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "images", metavar="IMAGES", nargs="+", help=f"{IMAGES_HELP}; a TIFF stack is a volume"
    )

    add = parser.add_argument_group("what is measured").add_argument
    add(
        "--foreground",
        choices=("auto", "light", "dark"),
        default="auto",
        help="which pixels are the set; auto takes the light ones, unless the images are dark ink "
        "on a light page",
    )
    add(
        "--threshold",
        type=_threshold,
        default="auto",
        metavar="VALUE",
        help="make a set of every image: pixels above VALUE are light; otsu finds VALUE, and none "
        "keeps the grey levels (default: auto, which makes sets of drawings and two-valued images)",
    )
    add("--region", type=Path, metavar="MASK", help="measure only where this mask is white")

    add = parser.add_argument_group("how").add_argument
    add(
        "--method",
        choices=("auto", "variogram", "dbc", "boxes", "grid"),
        default="auto",
        help="auto counts boxes on a set and fits a variogram to grey levels; grid and dbc are "
        "the textbook's box counting and differential box counting, which are less accurate",
    )
    add(
        "--scales",
        type=_sizes,
        metavar="MIN,MAX",
        help="the smallest and largest size to fit, in pixels; or a list of three or more sizes",
    )
    add("--box", type=int, default=8, metavar="PIXELS", help="lacunarity's box (default: 8)")
    add(
        "--multifractal",
        action="store_true",
        help="also find the generalized dimensions and the multifractal spectrum",
    )

    add = parser.add_argument_group("output").add_argument
    add("--json", action="store_true", help="print a line of JSON for each, with every scale")
    add("--report", type=Path, metavar="FILE", help="write an offline HTML report with the plots")
    add("--features", type=Path, metavar="FILE", help="write features to a .npz or .csv file")
    add("--pooled", action="store_true", help="write pooled features, for any size, not ZFrac")
    add("--map", type=Path, metavar="FOLDER", help="write a picture of local dimension for each")
    add("--window", type=int, default=8, metavar="PIXELS", help="the maps' window (default: 8)")
    add_cluster_option(parser)


def run(options: argparse.Namespace, skipped: Skipped) -> None:
    from smallsight.cli.fractal_files import measure_all

    measure_all(options, skipped)


def _threshold(text: str) -> float | str:
    try:
        return float(text)
    except ValueError:
        return text  # the name of a rule, which is checked with the other options


def _sizes(text: str) -> list[int]:
    try:
        return [int(size) for size in text.split(",")]
    except ValueError:
        raise argparse.ArgumentTypeError(
            f"expected whole numbers with commas between them, such as 4,64; got {text!r}"
        ) from None
