"""Find the smallest patches of each image that a model recognizes."""

import argparse
import json
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from smallsight.cli.arguments import (
    add_cluster_option,
    add_column_options,
    add_criteria_options,
    add_result_options,
    columns_of,
)
from smallsight.cli.outside import add_match_option, add_model_arguments, matches_of, model_of
from smallsight.cli.tables import print_table
from smallsight.cli.terminal import Skipped, say
from smallsight.errors import InputError
from smallsight.outputs import check_outputs, weight_files
from smallsight.text import percent

if TYPE_CHECKING:
    from smallsight.explaining.exhibits import Exhibit
    from smallsight.explaining.explainer import Explainer
    from smallsight.patches.explanation import Explanation
    from smallsight.patches.summary import Summary

MOST_IN_REPORT = 50  # images; each adds about 300 kB
CLUSTER_CHUNK = 64  # images a task, for a model that needs no search
HEADER = ("Image", "Class", "Confidence", "MRP: size at left, top", "Maximal drop", "cMIRCs")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_model_arguments(parser)
    add = parser.add_argument
    add(
        "images",
        metavar="IMAGES",
        nargs="+",
        help="image files, folders or tables; the labels of class folders and tables are used",
    )
    add(
        "--label",
        action="append",
        metavar="CLASS",
        help="the class to explain; repeat it for several that count as one "
        "(default: the image's label, or else the predicted class)",
    )
    add("--predicted", action="store_true", help="explain the predicted class, whatever the label")
    add_match_option(parser)
    add(
        "--budget",
        type=int,
        metavar="CALLS",
        help="the most crops to try, for a model without patches",
    )
    add("--ullman", action="store_true", help="also look for MIRCs, by the five-descendant rule")
    add_criteria_options(parser)
    add("--sub-patches", action="store_true", help="with --json, list each cMIRC's sub-patches")
    add("--summary", action="store_true", help="print and draw the summary, and not each image")
    add_result_options(parser)
    add("--figure", type=Path, metavar="FILE", help="draw the first images, as .svg, .pdf or .png")
    add_cluster_option(parser)
    add_column_options(parser)


def run(options: argparse.Namespace, skipped: Skipped) -> None:
    from smallsight.cluster import run_job
    from smallsight.explaining.exhibits import exhibit
    from smallsight.patches.summary import ImageRecord, Summary

    explainer, paths = _prepare(options)
    wants_summary = options.summary or bool(explainer.labels)
    rows: list[tuple[str, ...]] = []
    records: list[ImageRecord] = []
    exhibits: list[Exhibit] = []
    chunk = CLUSTER_CHUNK if explainer.patches and not options.ullman else 1
    for index, found in run_job(explainer.stream, paths, skipped, options.scheduler, chunk):
        path = paths[index]
        if options.json and not options.summary:
            print(json.dumps({"path": path, **found.as_dict(options.sub_patches)}))
        elif not options.summary:
            rows.append((path, *_cells(found)))
        if wants_summary and (path in explainer.labels or not explainer.labels):
            records.append(ImageRecord.of(found))
        if (options.report or options.figure) and len(exhibits) < MOST_IN_REPORT:
            exhibits.append(exhibit(path, found))

    summary = Summary(records, bool(explainer.labels)) if records else None
    if rows:
        print_table([HEADER + ("MIRC: samples, gap",) * options.ullman, *rows])
    if summary and not options.json:
        print(*[""] * bool(rows), *summary.sentences(), sep="\n")
    elif summary and options.summary:
        print(json.dumps(summary.as_dict()))
    if exhibits:
        _write_files(options, exhibits, summary, len(paths) - skipped.count, explainer.whole.name)


def _prepare(options: argparse.Namespace) -> tuple[Explainer, list[str]]:
    """Check what can be checked before the model is loaded, which may take long."""
    from smallsight.explaining.explainer import Explainer
    from smallsight.explaining.labelled import labelled_images, list_images
    from smallsight.patches.explanation import Criteria

    criteria, matches = Criteria(options.q, options.rule), matches_of(options)
    if sum(map(bool, (options.label, options.predicted, matches))) > 1:
        raise InputError("--label, --predicted and --match each choose the class; give only one")
    if options.figure:
        from smallsight.report.figure import figure_format

        figure_format(options.figure)
    outputs = [options.report, options.figure]
    check_outputs(outputs, [*weight_files(options.model), *options.images])

    model, columns = model_of(options), columns_of(options)
    explainer = Explainer(model, options.label, criteria, options.budget, options.ullman)
    if options.label or options.predicted:
        paths = list_images(options.images, columns)
    else:
        paths, explainer.labels = labelled_images(options.images, explainer, matches, columns)
    check_outputs(outputs, paths)
    return explainer, paths


def _write_files(
    options: argparse.Namespace,
    exhibits: list[Exhibit],
    summary: Summary | None,
    total: int,
    model: str,
) -> None:
    if options.report:
        from smallsight.report.explanation import write_explanations

        write_explanations(options.report, exhibits, total, model, summary)
        say(f"wrote the report to {options.report}")
    if options.figure:
        from smallsight.plots.patch_summary import summary_figure
        from smallsight.report.figure import write_drawn, write_figure

        if options.summary and summary:
            write_drawn(options.figure, summary_figure(summary))
        else:
            write_figure(options.figure, exhibits)
        say(f"wrote the figure to {options.figure}")


def _cells(found: Explanation) -> Iterator[str]:
    mrp, drop = found.mrp, found.maximal_drop
    yield str(found.label)
    yield percent(found.whole_confidence)
    if mrp:
        doubt = "" if found.proven else " (smallest found)"
        yield f"{mrp.width}x{mrp.height} at {mrp.left}, {mrp.top}{doubt}"
    else:
        yield str(found.note)
    yield f"{drop.amount:.2f} below {drop.size} px" if drop else "n/a"
    yield f"{len(found.cmircs)}" + ("" if found.complete else " within the budget")
    if found.mircs:
        yield f"{found.mircs[0].samples:.0f}, {found.mircs[0].gap:.2f}"
    elif found.mircs is not None:
        yield "none" if found.mircs_complete else "none within the budget"
