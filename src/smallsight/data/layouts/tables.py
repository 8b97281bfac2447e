"""A label table as a data set: finding the images that its rows name."""

import logging
import os
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from smallsight.data.dataset import Dataset
from smallsight.data.labels import UNKNOWN, clean_name, find_slip
from smallsight.data.layouts.parts import Part
from smallsight.data.table import Columns, Row, read_table
from smallsight.errors import InputError
from smallsight.outputs import file_identity

log = logging.getLogger(__name__)

SAMPLES = 200  # paths tried in each folder that they may start from: more are surer, and slower


def read_label_table(table: Path, columns: Columns | None, known: Sequence[str]) -> Part:
    """Read a table of paths and labels, wherever it was saved.

    Parameters
    ----------
    table : Path
        A CSV file or a workbook.
    columns : mapping or None
        The headers of those columns that do not have a usual one.
    known : sequence of str
        The images of the other sources, which the table may be correcting.
    """
    rows, predicted = read_table(table, columns)
    base = _find_base(table, [row.path for row in rows], predicted, known)
    if predicted:
        rows = _without_unknown(table, rows)
    rows = [
        row._replace(path=locate(base, row.path), mask=row.mask and locate(base, row.mask))
        for row in rows
    ]
    rows = _without_repeats(table, rows)
    data = Dataset(
        [row.path for row in rows],
        [row.label for row in rows],
        [row.group for row in rows],
        [row.mask for row in rows],
        other_files=(str(table),),
    )
    return Part(str(table), None, data)


def locate(base: Path, written: str) -> str:
    """The file meant by a path that starts from ``base``, and may be from another system."""
    slashed = written.replace("\\", "/")
    spellings = dict.fromkeys([written, clean_name(slashed), unicodedata.normalize("NFD", slashed)])
    paths = (str(base / spelling) for spelling in spellings)
    return next(filter(os.path.exists, paths), str(base / written))


def count_found(base: Path, paths: Iterable[str]) -> int:
    """How many of the written ``paths`` lead to a file if they start from ``base``."""
    return sum(os.path.isfile(locate(base, path)) for path in paths)  # noqa: PTH113 (never raises)


def _find_base(table: Path, paths: list[str], predicted: bool, known: Sequence[str]) -> Path:
    """The one folder from which the table's relative paths start."""
    relative = [path for path in paths if not Path(path).is_absolute()] or paths
    sample = relative[:: max(len(relative) // SAMPLES, 1)]
    counts: dict[Path, int] = {}
    for candidates in _possible_bases(table, sample, predicted, known):
        counts |= {base: count_found(base, sample) for base in candidates}
        if max(counts.values()) > len(sample) / 2:
            break

    most = max(counts.values())
    if most == 0:
        if count_found(table.parent, paths):
            return table.parent
        raise InputError(
            f"{table}: none of its images exists, such as {locate(table.parent, paths[0])}; "
            "save the table in the folder from which its paths start, or run the command there"
        )
    best, *rivals = (base for base, count in counts.items() if count == most)
    for rival in rivals:
        if _identities(rival, sample) != _identities(best, sample):
            raise InputError(
                f"{table}: its paths fit both {best.resolve()} and {rival.resolve()}; save the "
                "table in the folder from which they start, and run the command there"
            )
    return best


def _possible_bases(
    table: Path, paths: list[str], predicted: bool, known: Sequence[str]
) -> Iterator[list[Path]]:
    """Lists of equally likely folders, the likeliest first."""
    # People write paths from the table's folder; predict writes them from where it ran.
    if not predicted:
        yield [table.parent]
    yield [table.parent, Path()]
    yield [*table.resolve().parent.parents, *_bases_among(known, paths)]


def _identities(base: Path, paths: list[str]) -> set[object]:
    located = (locate(base, path) for path in paths)
    return set(map(file_identity, filter(os.path.exists, located)))


def _bases_among(known: Sequence[str], paths: list[str]) -> list[Path]:
    """The folders from which the most of ``paths`` lead to ``known`` images."""
    tails = {Path(clean_name(path.replace("\\", "/"))).parts for path in paths}
    lengths = {len(tail) for tail in tails}
    counts = defaultdict[tuple[str, ...], int](int)
    for image in known:
        parts = Path(image).absolute().parts
        for length in lengths:
            if tuple(map(clean_name, parts[-length:])) in tails:
                counts[parts[:-length]] += 1
    most = max(counts.values(), default=0)
    return [Path(*base) for base, count in counts.items() if count == most]


def _without_unknown(table: Path, rows: list[Row]) -> list[Row]:
    kept = [row for row in rows if row.label != UNKNOWN]
    if len(kept) < len(rows):
        message = "%s: left out %d row(s) labelled %r; give them a class to use them"
        log.warning(message, table, len(rows) - len(kept), UNKNOWN)
    return kept


def _without_repeats(table: Path, rows: list[Row]) -> list[Row]:
    """Each image once. Labels that contradict each other, or differ by a slip, are refused."""
    by_path: dict[str, Row] = {}
    for row in rows:
        first = by_path.setdefault(os.path.normpath(row.path), row)
        if first.label != row.label:
            raise InputError(
                f"{table}, lines {first.line} and {row.line}: one image is labelled both "
                f"{first.label!r} and {row.label!r}; keep one of the rows"
            )
    if slip := find_slip(row.label for row in rows):
        first, second = (next(row for row in rows if row.label == label) for label in slip)
        raise InputError(
            f"{table}, lines {first.line} and {second.line}: are {first.label!r} and "
            f"{second.label!r} one class? Spell them alike, or clearly apart"
        )
    return list(by_path.values())
