"""Train on real images of solar cells, and write a model and a report."""

import argparse
from pathlib import Path

from smallsight.cli.results import present
from smallsight.cli.terminal import Skipped, say
from smallsight.outputs import check_outputs, make_folder

EPOCHS = 8  # a fraction of a full training, to keep the wait short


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
    from smallsight.evaluation.training import train
    from smallsight.models.learners import auto_learner

    data, learner = read_elpv(), auto_learner(needs_boxes=True, pretrained=False, epochs=EPOCHS)
    model, report = options.output / "model.safetensors", options.output / "report.html"
    make_folder(options.output)
    check_outputs([model, report])
    say(f"training on {len(data):,} solar cells. {CREDIT}")
    assessment = train(learner, data, on_error=skipped)
    assessment.model.save(model)
    say(f"wrote the model to {model}")
    present(assessment, skipped.count, False, report, CREDIT)
