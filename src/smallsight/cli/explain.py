"""Find the smallest patches of each image that a patch model recognizes."""

import argparse
import json
from collections.abc import Iterator
from typing import TYPE_CHECKING

from smallsight.cli.results import (
    IMAGES_HELP,
    add_criteria_options,
    add_result_options,
    criteria_of,
)
from smallsight.cli.tables import print_table
from smallsight.cli.terminal import Skipped, say
from smallsight.outputs import check_outputs
from smallsight.text import percent

if TYPE_CHECKING:
    from smallsight.patches.explanation import Explanation

MOST_IN_REPORT = 50
HEADER = ("Image", "Class", "Confidence", "MRP: size at left, top", "Maximal drop", "cMIRCs")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("model", metavar="MODEL", help="a file written by train --method patch")
    add("images", metavar="IMAGES", nargs="+", help=IMAGES_HELP)
    add("--label", metavar="CLASS", help="the class to explain (default: the predicted one)")
    add_criteria_options(parser)
    add("--sub-patches", action="store_true", help="with --json, list each cMIRC's sub-patches")
    add_result_options(parser)


def run(options: argparse.Namespace, skipped: Skipped) -> None:
    from smallsight.data.folders import find_images
    from smallsight.evaluation.exhibits import Exhibit, exhibit
    from smallsight.evaluation.explaining import class_index, explain_all
    from smallsight.models.loading import as_patch_model

    criteria, model = criteria_of(options), as_patch_model(options.model)
    paths, label = find_images(options.images), class_index(model, options.label)
    check_outputs([options.report], [options.model, *paths])
    rows: list[tuple[str, ...]] = []
    exhibits: list[Exhibit] = []
    for index, found in explain_all(model, paths, [label] * len(paths), criteria, skipped):
        if options.json:
            print(json.dumps({"path": paths[index], **found.as_dict(options.sub_patches)}))
        else:
            rows.append((paths[index], *_cells(found)))
        if options.report and len(exhibits) < MOST_IN_REPORT:
            exhibits.append(exhibit(paths[index], found))
    if rows:
        print_table([HEADER, *rows])
    if exhibits:
        from smallsight.report.explanation import write_explanations

        write_explanations(options.report, exhibits, len(paths) - skipped.count, model.describe())
        say(f"wrote the report to {options.report}")


def _cells(found: "Explanation") -> Iterator[str]:
    mrp, drop = found.mrp, found.maximal_drop
    yield str(found.label)
    yield percent(found.confidence[-1])
    yield f"{mrp.width}x{mrp.height} at {mrp.left}, {mrp.top}" if mrp else str(found.note)
    yield f"{drop.amount:.2f} below {drop.size} px" if drop else "n/a"
    yield str(len(found.cmircs))
