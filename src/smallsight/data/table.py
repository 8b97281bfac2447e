"""Reading a label table as spreadsheets and people save it."""

import csv
import io
import re
import unicodedata
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from smallsight.errors import InputError

COLUMNS = ("path", "label", "group", "mask")
SEPARATORS = ",;\t|"
LARGEST_TABLE = 256 << 20
HEADER_WITHIN = 50  # rows of titles and notes that may come first


class Row(NamedTuple):
    line: int
    path: str
    label: str
    group: str
    mask: str


def read_table(table: Path) -> list[Row]:
    """The table's rows. Paths are resolved against its folder; absent values are empty."""
    try:
        rows = list(_rows(table, read_text(table)))
    except csv.Error as error:
        raise InputError(f"{table} is not a well-formed CSV table: {error}") from error
    if not rows:
        raise InputError(f"{table} has a header and no rows")
    return rows


def clean_name(text: str) -> str:
    """One spelling for names that look the same, whichever system wrote them."""
    return unicodedata.normalize("NFC", text.replace("\xa0", " ")).strip().strip("\0\u200b\ufeff")


def read_text(table: Path) -> str:
    from bs4.dammit import UnicodeDammit

    if table.suffix.lower() in (".xlsx", ".xlsm", ".xls", ".ods", ".numbers"):
        raise InputError(f"{table} is a workbook; save its sheet as CSV UTF-8")
    if table.stat().st_size > LARGEST_TABLE:
        raise InputError(f"{table} is over {LARGEST_TABLE >> 20} MB, too large for a label table")
    # The order is a byte-order mark, UTF-8, and what Excel calls plain CSV in the West.
    return (
        UnicodeDammit(table.read_bytes(), user_encodings=["utf-8", "cp1252"]).unicode_markup or ""
    )


def _rows(table: Path, text: str) -> Iterator[Row]:
    separator, header_line, header = _find_header(table, text)
    for name in COLUMNS:
        if header.count(name) > 1:
            raise InputError(f"{table} has two '{name}' columns; keep one")
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=separator, skipinitialspace=True)
    for cells in reader:
        line = reader.line_num
        if line <= header_line or not any(map(str.strip, cells)) or _names(cells) == header:
            continue
        if any(map(str.strip, cells[len(header) :])):
            raise InputError(
                f"{table}, line {line}: more values than columns; "
                f"put quotes around a value that holds {separator!r}"
            )
        named = dict(zip(header, cells, strict=False))
        path, label, group, mask = (named.get(name, "").strip() for name in COLUMNS)
        if re.search("[\r\n]", label + group) or (not label and "\n" in path):
            raise InputError(
                f"{table}, line {line}: a value runs over lines; is a quote left open?"
            )
        if not path or not label:
            lacking = f"{path!r} has no label" if path else "there is no path"
            raise InputError(f"{table}, line {line}: {lacking}; fill it in or remove the row")
        mask = mask and _locate(table, mask)
        yield Row(line, _locate(table, path), clean_name(label), clean_name(group), mask)


def _find_header(table: Path, text: str) -> tuple[str, int, list[str]]:
    for number, line in zip(range(1, HEADER_WITHIN), io.StringIO(text, newline=""), strict=False):
        for separator in SEPARATORS:
            names = _names(next(csv.reader([line], delimiter=separator, skipinitialspace=True)))
            if "path" in names and "label" in names:
                return separator, number, names
    raise InputError(f"{table} needs a header row with the columns 'path' and 'label'")


def _names(cells: list[str]) -> list[str]:
    return [clean_name(cell).lower() for cell in cells]


def _locate(table: Path, written: str) -> str:
    """The file meant by a path that may have been written on another system."""
    slashed = written.replace("\\", "/")
    spellings = (written, clean_name(slashed), unicodedata.normalize("NFD", slashed))
    paths = [table.parent / spelling for spelling in dict.fromkeys(spellings)]
    return str(next((path for path in paths if path.exists()), paths[0]))
