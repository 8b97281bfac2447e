"""Tables for terminals and spreadsheets, in which users' text stays text."""

import re
import sys
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from smallsight.outputs import write_bytes
from smallsight.text import printable

FORMULA = re.compile(r"\s*[=+\-@]|[\t\r]")
NUMBER = re.compile(r"[+-]?\d+(\.\d+)?")
NEEDS_QUOTES = re.compile(r'[,;"\t\r\n]')


def csv_line(cells: Iterable[str]) -> str:
    """One row. Text that a spreadsheet would run gets a leading apostrophe.

    Semicolons and tabs are quoted too, since some spreadsheets split on them.
    """
    return ",".join(map(_csv_cell, cells)) + "\n"


def _csv_cell(text: str) -> str:
    if FORMULA.match(text) and not NUMBER.fullmatch(text):
        text = "'" + text
    return '"' + text.replace('"', '""') + '"' if NEEDS_QUOTES.search(text) else text


def path_cell(path: str) -> str:
    """A path that no spreadsheet takes for a formula, and that still opens the file."""
    return "./" + path if FORMULA.match(path) else path


def cells_of(row: Mapping[str, Any], columns: Iterable[str]) -> list[str]:
    """A record's values as text. None is an empty cell."""

    def cell(name: str, value: Any) -> str:
        if name == "path":
            return path_cell(value)
        if isinstance(value, float) and name != "label":
            return f"{value:.4f}"
        return "" if value is None else str(value)

    return [cell(name, row[name]) for name in columns]


def write_csv(path: Path, rows: Sequence[Mapping[str, Any]]) -> None:
    """Write records that all have the same keys."""
    lines = [csv_line(rows[0]), *(csv_line(cells_of(row, row)) for row in rows)]
    write_bytes(path, "".join(lines).encode(errors="surrogateescape"))


def print_csv(header: Sequence[str], rows: Iterable[Sequence[str]], flush: bool = False) -> None:
    """Print rows as they come. Where none comes, nothing is printed.

    With ``flush``, each row reaches a pipe or a file before the next one is asked for.
    """
    on_terminal = sys.stdout.isatty()
    for index, row in enumerate(rows):
        if index == 0:
            sys.stdout.write(csv_line(header))
        sys.stdout.write(csv_line(map(printable, row) if on_terminal else row))
        if flush:
            sys.stdout.flush()


def print_table(rows: Iterable[Sequence[str]]) -> None:
    """Aligned columns: the first to the left, and the rest to the right."""
    cells = [[printable(cell) for cell in row] for row in rows]
    widths = [max(map(_width, column)) for column in zip(*cells, strict=True)]
    for row in cells:
        gaps = [" " * (width - _width(cell)) for cell, width in zip(row, widths, strict=True)]
        print(row[0] + gaps[0], *map(str.__add__, gaps[1:], row[1:], strict=True), sep="  ")


def _width(text: str) -> int:
    return len(text) + sum(unicodedata.east_asian_width(letter) in "WF" for letter in text)
