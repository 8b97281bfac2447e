"""Find the smallest patches of each image that a model recognizes."""

import argparse
import json
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from smallsight.cli.outside import add_model_arguments, model_of
from smallsight.cli.results import (
    IMAGES_HELP,
    add_cluster_option,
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
    add_model_arguments(parser)
    add = parser.add_argument
    add("images", metavar="IMAGES", nargs="+", help=IMAGES_HELP)
    add("--label", metavar="CLASS", help="the class to explain (default: the predicted one)")
    add(
        "--budget",
        type=int,
        metavar="CALLS",
        help="the most crops to try, for a model without patches",
    )
    add("--ullman", action="store_true", help="also look for MIRCs, by the five-descendant rule")
    add_criteria_options(parser)
    add("--sub-patches", action="store_true", help="with --json, list each cMIRC's sub-patches")
    add_result_options(parser)
    add("--figure", type=Path, metavar="FILE", help="draw the first images, as .svg, .pdf or .png")
    add_cluster_option(parser)


def run(options: argparse.Namespace, skipped: Skipped) -> None:
    from smallsight.cluster import run_job
    from smallsight.data.folders import find_images
    from smallsight.explaining.exhibits import Exhibit, exhibit
    from smallsight.explaining.explain import Explainer

    criteria, paths = criteria_of(options), find_images(options.images)
    check_outputs([options.report, options.figure], [options.model, *paths])
    if options.figure:
        from smallsight.report.figure import figure_format, write_figure

        figure_format(options.figure)
    explainer = Explainer(
        model_of(options), options.label, criteria, options.budget, options.ullman
    )
    rows: list[tuple[str, ...]] = []
    exhibits: list[Exhibit] = []
    chunk = 64 if explainer.patches and not options.ullman else 1
    for index, found in run_job(explainer.stream, paths, skipped, options.scheduler, chunk):
        if options.json:
            print(json.dumps({"path": paths[index], **found.as_dict(options.sub_patches)}))
        else:
            rows.append((paths[index], *_cells(found)))
        if (options.report or options.figure) and len(exhibits) < MOST_IN_REPORT:
            exhibits.append(exhibit(paths[index], found))
    if rows:
        print_table([HEADER + ("MIRC: samples, gap",) * options.ullman, *rows])
    if exhibits and options.report:
        from smallsight.report.explanation import write_explanations

        write_explanations(
            options.report, exhibits, len(paths) - skipped.count, explainer.whole.name
        )
        say(f"wrote the report to {options.report}")
    if exhibits and options.figure:
        write_figure(options.figure, exhibits)
        say(f"wrote the figure to {options.figure}")


def _cells(found: "Explanation") -> Iterator[str]:
    mrp, drop = found.mrp, found.maximal_drop
    yield str(found.label)
    yield percent(found.verdict.probabilities[found.index])
    if mrp:
        doubt = "" if found.proven else " (smallest found)"
        yield f"{mrp.width}x{mrp.height} at {mrp.left}, {mrp.top}{doubt}"
    else:
        yield str(found.note)
    yield f"{drop.amount:.2f} below {drop.size} px" if drop else "n/a"
    yield str(len(found.cmircs))
    if found.mircs is not None:
        yield (
            f"{found.mircs[0].samples:.0f}, {found.mircs[0].gap:.2f}"
            if found.mircs
            else "none found"
        )
