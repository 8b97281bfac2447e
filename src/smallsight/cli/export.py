"""Write a model as one ONNX file, which needs only onnxruntime."""

import argparse
from pathlib import Path

from smallsight.cli.terminal import Skipped, say
from smallsight.outputs import check_outputs


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("model", metavar="MODEL", help="a file written by train")
    add("-o", "--output", type=Path, metavar="FILE", required=True, help="the .onnx file to write")
    add("--check", nargs="+", default=[], metavar="IMAGES", help="compare verdicts on these too")


def run(options: argparse.Namespace, skipped: Skipped) -> None:
    from smallsight.data.folders import find_images
    from smallsight.export.verified import export_onnx

    paths = find_images(options.check)
    check_outputs([options.output], [options.model, *paths])
    count, gap = export_onnx(options.model, options.output, paths)
    say(f"wrote {options.output}: it matches on {count} images, to {gap:.1g} in probability")
