"""The arguments that name any model, ours or not."""

import argparse
import json
from pathlib import Path
from typing import TYPE_CHECKING, Any

from smallsight.cli.arguments import add_white_option, numbers
from smallsight.errors import InputError

if TYPE_CHECKING:
    from smallsight.adapters.whole_image import WholeImageModel
    from smallsight.model.model import Model

MODEL_HELP = "a file from train, FILE.onnx, timm:NAME, torchvision:NAME or hf-hub:OWNER/NAME"


def add_model_arguments(parser: argparse.ArgumentParser) -> None:
    """The model, and the options that say how to feed it and read it."""
    parser.add_argument("model", metavar="MODEL", help=MODEL_HELP)
    add_white_option(parser)
    add = parser.add_argument_group("for a model that does not carry them").add_argument
    add(
        "--classes",
        metavar="NAMES",
        help="names with commas between, a file with one a line, or a JSON file",
    )
    add("--size", type=numbers, metavar="PIXELS", help="the input's side, or HEIGHT,WIDTH")
    add("--mean", type=fractions, metavar="R,G,B", help="taken from pixels that run from 0 to 1")
    add("--std", type=fractions, metavar="R,G,B", help="by which they are then divided")
    add("--output", metavar="NAME", help="which of the model's outputs holds the class scores")
    add(
        "--scores",
        choices=("logits", "probabilities", "sigmoids", "multilabel-logits"),
        help="what the class scores are",
    )


def add_match_option(parser: argparse.ArgumentParser) -> None:
    """The option that ``matches_of`` reads."""
    parser.add_argument(
        "--match",
        action="append",
        default=[],
        metavar="FOLDER=CLASS",
        help="a class of the model that a folder or label shows; repeat it for more "
        "(default: by name)",
    )


def fractions(text: str) -> list[float]:
    """Numbers with commas or spaces between."""
    return [float(number) for number in text.replace(",", " ").split()]


def model_of(options: argparse.Namespace) -> Model | WholeImageModel:
    """Open the model that the arguments name."""
    from smallsight.adapters.opening import open_model

    classes = None if options.classes is None else _class_names(options.classes)
    told = {key: getattr(options, key) for key in ("size", "mean", "std", "output", "scores")}
    model = open_model(options.model, classes, **told)
    if options.white is None:
        return model
    if not hasattr(model, "with_white"):
        raise InputError("--white is for a model that train wrote")
    return model.with_white(options.white)


def matches_of(options: argparse.Namespace) -> dict[str, list[str]]:
    """For each folder or label that ``--match`` names, its classes."""
    matches: dict[str, list[str]] = {}
    for each in options.match:
        folder, _, name = each.partition("=")
        if not name:
            raise InputError(f"--match takes FOLDER=CLASS; got {folder!r}")
        matches.setdefault(folder, []).append(name)
    return matches


def _class_names(text: str) -> Any:
    from smallsight.data.labels import clean_name
    from smallsight.data.text_files import read_text

    if "," not in text and text.lower().endswith(".json"):
        try:
            content = json.loads(Path(text).read_bytes())
        except ValueError as error:
            raise InputError(f"{text} is not valid JSON: {error}") from error
        return content.get("id2label", content) if isinstance(content, dict) else content
    parts = text.split(",") if "," in text else read_text(Path(text)).splitlines()
    return [name for name in map(clean_name, parts) if name]
