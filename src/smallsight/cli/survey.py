"""Ask people, blind, how hard the images are that models get wrong."""

import argparse
import json
from pathlib import Path

from smallsight.cli.arguments import DATA_HELP, add_column_options, columns_of
from smallsight.cli.tables import print_table
from smallsight.cli.terminal import Skipped, say
from smallsight.outputs import check_outputs, write_bytes
from smallsight.text import percent

QUESTIONS = {"pair": "the harder of two", "six": "the hardest three of six"}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    steps = parser.add_subparsers(dest="step", metavar="make|tally", required=True)
    make = steps.add_parser("make", help="write an offline page, and its key")
    add_column_options(make)
    add = make.add_argument
    add("data", metavar="DATA", help=DATA_HELP)
    add("models", metavar="MODEL", nargs="+", help="files written by train")
    add("-o", "--output", type=Path, metavar="PAGE", required=True, help="the HTML file to write")
    add("--questions", type=int, default=12, metavar="N", help="at most (default: 12)")
    add("--seed", type=int, default=0, help="chooses the images (default: 0)")
    add = steps.add_parser("tally", help="sum up the answers").add_argument
    add("files", metavar="FILES", nargs="+", type=Path, help="the key, and the answer files")
    add("--json", action="store_true", help="print JSON")


def run(options: argparse.Namespace, skipped: Skipped) -> None:
    if options.step == "make":
        _make(options, skipped)
    else:
        _tally(options)


def _make(options: argparse.Namespace, skipped: Skipped) -> None:
    from smallsight.data.layouts import read_test_data
    from smallsight.evaluation.survey import make_key
    from smallsight.report.survey import write_survey
    from smallsight.workflows.compare import compare

    data, page = read_test_data(options.data, columns_of(options)), options.output
    check_outputs([page], [*options.models, *data.files])
    key = make_key(compare(options.models, data, skipped), options.questions, options.seed)
    # Named for its survey, so that a second one never replaces a key whose answers are still out.
    key_file = page.with_name(f"{page.stem}-{key['survey']}.key.json")
    write_bytes(key_file, json.dumps(key, indent=1).encode())
    write_survey(page, key)
    say(f"wrote {len(key['questions'])} questions to {page}; send that out, and keep {key_file}")


def _tally(options: argparse.Namespace) -> None:
    from smallsight.evaluation.survey import tally

    respondents, tallies, ratings = tally(options.files)
    if options.json:
        rows = {"results": list(map(vars, tallies)), "ratings": list(map(vars, ratings))}
        print(json.dumps({"respondents": respondents, **rows}))
        return
    print(f"{respondents:,} respondent(s).")
    if tallies:
        print("\nAbove 50%, a model's mistakes are the harder images.\n")
        cells = [
            (x.model, QUESTIONS[x.kind], *_share(x.picks, x.share, x.interval)) for x in tallies
        ]
        print_table([("Model", "Question", "Picks", "Its mistakes", "95% interval"), *cells])
    if ratings:
        print("\nA model fails badly where people find its mistakes easy.\n")
        cells = [
            (x.model, *_share(x.ratings, x.easy, x.interval), percent(x.extremely_easy))
            for x in ratings
        ]
        print_table([("Model", "Ratings", "Easy", "95% interval", "Extremely easy"), *cells])


def _share(count: int, share: float, interval: tuple[float, float]) -> tuple[str, str, str]:
    return f"{count:,}", percent(share), " to ".join(map(percent, interval))
