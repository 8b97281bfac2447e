"""The arguments that name any model, ours or not."""

import argparse
from pathlib import Path
from typing import TYPE_CHECKING

from smallsight.cli.methods import numbers

if TYPE_CHECKING:
    from smallsight.adapters.ours import OurModel
    from smallsight.adapters.whole_image import WholeImageModel


def add_model_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", metavar="MODEL", help="a file from train, timm:NAME, or FILE.onnx")
    add = parser.add_argument_group("for a model that does not carry them").add_argument
    add("--classes", metavar="NAMES", help="names with commas between, or a file with one a line")
    add("--size", type=numbers, metavar="PIXELS", help="the input's side, or HEIGHT,WIDTH")
    add("--mean", type=fractions, metavar="R,G,B", help="taken from pixels that run from 0 to 1")
    add("--std", type=fractions, metavar="R,G,B", help="by which they are then divided")


def fractions(text: str) -> list[float]:
    return [float(number) for number in text.replace(",", " ").split()]


def model_of(options: argparse.Namespace) -> "OurModel | WholeImageModel":
    from smallsight.adapters.opening import open_model
    from smallsight.data.table import clean_name, read_text

    names = options.classes
    if names is not None:
        parts = names.split(",") if "," in names else read_text(Path(names)).splitlines()
        names = [name for name in map(clean_name, parts) if name]
    return open_model(options.model, names, size=options.size, mean=options.mean, std=options.std)
