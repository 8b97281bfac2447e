"""Write a model as one ONNX file, which needs only onnxruntime."""

import argparse
from pathlib import Path

from smallsight.cli.arguments import add_white_option
from smallsight.cli.terminal import Skipped, say
from smallsight.outputs import check_outputs


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("model", metavar="MODEL", help="a file written by train")
    add("-o", "--output", type=Path, metavar="FILE", required=True, help="the .onnx file to write")
    add("--check", nargs="+", default=[], metavar="IMAGES", help="compare verdicts on these too")
    add_white_option(parser)


def run(options: argparse.Namespace, skipped: Skipped) -> None:
    from smallsight.data.folders import find_images
    from smallsight.model.export_check import export_onnx
    from smallsight.model.loading import load

    paths = find_images(options.check)
    check_outputs([options.output], [options.model, *paths])
    count, gap = export_onnx(load(options.model, white=options.white), options.output, paths)
    say(
        f"wrote {options.output}: it matches on {count} images, in label and box, "
        f"and to {gap:.1g} in probability"
    )
