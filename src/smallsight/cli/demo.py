"""Train on real images of solar cells, and write a model and a report."""

import argparse
from pathlib import Path

from smallsight.cli.results import present
from smallsight.cli.terminal import Skipped, say
from smallsight.outputs import check_outputs, make_folder


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "-o",
        "--output",
        type=Path,
        default=Path("smallsight-demo"),
        metavar="FOLDER",
        help="where to write them (default: %(default)s)",
    )


def run(options: argparse.Namespace, skipped: Skipped) -> None:
    from smallsight.data.elpv import CREDIT, read_elpv
    from smallsight.workflows.train import train

    data = read_elpv()
    model, report = options.output / "model.safetensors", options.output / "report.html"
    make_folder(options.output)
    check_outputs([model, report])
    say(f"training on {len(data):,} solar cells, which takes several minutes. {CREDIT}")
    result = train(data, model, on_error=skipped)
    say(f"wrote the model to {model}")
    result.data_name = "ELPV solar cells"
    present(result, False, report, credit=CREDIT)
