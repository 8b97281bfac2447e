"""The arguments that several commands share."""

import argparse
from pathlib import Path
from typing import Any

DATA_HELP = "class folders, a folder of good parts, a table, or an MVTec, YOLO or COCO set"
IMAGES_HELP = "image files, or folders to search"
COLUMNS = ("path", "label", "group", "mask")


def numbers(text: str) -> list[int]:
    """Whole numbers with commas or spaces between."""
    return [int(number) for number in text.replace(",", " ").split()]


def rate(text: str) -> float:
    """A share, as ``0.05`` or as ``5%``."""
    return float(text.removesuffix("%")) / (100 if text.endswith("%") else 1)


def add_result_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print JSON")
    parser.add_argument("--report", type=Path, metavar="FILE", help="write an offline HTML report")


def add_predictions_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--predictions",
        type=Path,
        metavar="FILE",
        help="write each image's truth, answer and score as CSV",
    )


def add_cluster_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--scheduler", metavar="ADDRESS", help="run on this Dask cluster's workers")


def add_white_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--white",
        type=float,
        metavar="VALUE",
        help="a white pixel's value, such as 4095 for 12 bits (default: by the training images)",
    )


def add_column_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("for a table with headers of its own").add_argument
    for name in COLUMNS:
        add(f"--{name}-column", metavar="HEADER", help=f"the column that holds each {name}")


def columns_of(options: argparse.Namespace) -> dict[str, str]:
    headers = {name: getattr(options, f"{name}_column") for name in COLUMNS}
    return {name: header for name, header in headers.items() if header is not None}


def add_criteria_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("for minimal patches").add_argument
    add("--q", type=float, default=0.5, help="the confidence that is recognition (default: 0.5)")
    add(
        "--rule",
        choices=("stable", "literal"),
        default="stable",
        help="the MRP's size is the smallest from which all larger ones are right too (stable, "
        "the default), or the smallest that is right (literal, the paper's)",
    )


def add_method_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--grey", action="store_true", help="ignore colour")
    add("--seed", type=int, default=0, help="the same seed repeats a run (default: 0)")
    add("--weights", metavar="FOLDER", help="DINOv2's weights, in place of downloading them")
    add = parser.add_argument_group("for torch networks").add_argument
    add("--network", metavar="NAME", help="a timm name or folder (for cnn, resnet18 by default)")
    add(
        "--no-pretrained",
        dest="pretrained",
        action="store_false",
        default=None,
        help="start from random weights, and download nothing",
    )
    add("--epochs", type=int, help="(default: by the number of images)")
    add("--size", type=int, metavar="PIXELS", help="a cnn's input side (default: the network's)")


def given(options: argparse.Namespace, names: Any) -> dict[str, Any]:
    """Those of these options that the command has, and that the user has not left out."""
    values = {name: getattr(options, name, None) for name in names}
    return {name: value for name, value in values.items() if value is not None}
