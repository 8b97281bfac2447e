"""Reading a label table as spreadsheets, programs and people save it."""

import csv
import io
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from smallsight.data.folders import is_image_name
from smallsight.data.labels import clean_name, is_missing
from smallsight.data.text_files import read_text
from smallsight.errors import InputError, require_choice

# The usual headers of each column, without case, spaces or punctuation. The first set that has a
# match in the table decides, so that "label" wins over "type" where a table has both.
USUAL_HEADERS = {
    "path": (
        "path",
        "filepath imagepath imgpath relativepath fullpath",
        "filename file fname imagefile imagefilename imagename imgname",
        "image images img photo picture",
        "imageid name id",
    ),
    "label": (
        "label",
        "labels labelname classname classlabel categoryname",
        "class classes category",
        "defect defecttype defectclass target truth groundtruth",
        "classid labelid categoryid type",
    ),
    "group": ("group", "groupid groupname groups"),
    "mask": ("mask", "maskpath maskfile maskfilename maskname masks"),
}
SEPARATORS = ",;\t|"
WORKBOOK_SUFFIXES = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
TABLE_SUFFIXES = (".csv", ".tsv", *WORKBOOK_SUFFIXES)
HEADER_WITHIN = 50  # rows of titles and notes that may come first
FORMULA_GUARD = re.compile(r"^'(?=\s*[=+\-@])")  # which keeps a spreadsheet from running a cell
PLACEHOLDERS = {"-", "--", "?", "??", "???", "\u2013", "\u2014"}

Columns = Mapping[str, str]
"""For any of "path", "label", "group" and "mask", the header that it has in the user's table."""

type Record = tuple[int, list[str]]
"""A row's line number, and its cells."""


class Row(NamedTuple):
    """One image's cells. Paths are as they were written, and absent values are ""."""

    line: int
    path: str
    label: str
    group: str
    mask: str


class Table(NamedTuple):
    """A label table's rows, and whether it has the ``confidence`` column of ``predict``."""

    rows: list[Row]
    predicted: bool


def read_table(table: Path, columns: Columns | None = None) -> Table:
    """Read a CSV file or a workbook.

    Parameters
    ----------
    table : Path
        The file.
    columns : mapping, optional
        The headers of those columns that do not have a usual one.

    Raises
    ------
    InputError
        If a row cannot be read with certainty. The message gives its line.
    """
    columns = {column: header for column, header in (columns or {}).items() if header}
    for column in columns:
        require_choice("a column", column, USUAL_HEADERS)
    if table.suffix.lower() == ".numbers":
        raise InputError(f"{table} is a Numbers file; export it as CSV or for Excel")
    is_workbook = table.suffix.lower() in WORKBOOK_SUFFIXES
    records = _sheet_records(table, columns) if is_workbook else _csv_records(table, columns)
    _, header = next(records)
    places = _find_columns(table, header, columns)
    rows = []
    for line, cells in records:
        cells = [cell.strip() for cell in cells]
        is_header_again = list(map(_plain, cells[: len(header)])) == list(map(_plain, header))
        if any(cells) and not is_header_again:
            rows.append(_read_row(table, line, cells, len(header), places))
    if not rows:
        raise InputError(f"{table} has a header and no rows")
    _refuse_placeholders(table, rows)
    return Table(rows, predicted="confidence" in map(_plain, header))


def _read_row(table: Path, line: int, cells: list[str], width: int, places: dict[str, int]) -> Row:
    where = f"{table}, line {line}"
    if any(cells[width:]):
        raise InputError(
            f"{where}: more values than columns; put quotes around a value that holds the separator"
        )
    cells = cells + [""] * (width - len(cells))
    values = {column: FORMULA_GUARD.sub("", cells[place]) for column, place in places.items()}
    path, mask = values["path"], values.get("mask", "")
    label, group = clean_name(values["label"]), clean_name(values.get("group", ""))
    if re.search("[\r\n]", label + group):
        raise InputError(f"{where}: a value runs over lines; is a quote left open?")
    if "\0" in path + mask + label:
        raise InputError(f"{where}: a value holds a NUL character; save the table again")
    if is_missing(path):
        raise InputError(f"{where}: there is no path; fill it in or remove the row")
    if is_missing(label):
        raise _missing_label(where, path, label)
    return Row(line, path, label, *("" if is_missing(text) else text for text in (group, mask)))


def _missing_label(where: str, path: str, label: str) -> InputError:
    reason = f" ({label!r} stands for a missing value)" if label else ""
    return InputError(f"{where}: {path!r} has no label{reason}; fill it in or remove the row")


def _refuse_placeholders(table: Path, rows: list[Row]) -> None:
    """Among words, "?" and "-" stand for a missing label. Among characters, they are classes."""
    if all(len(row.label) == 1 for row in rows):
        return
    for row in rows:
        if row.label in PLACEHOLDERS:
            raise _missing_label(f"{table}, line {row.line}", row.path, row.label)


def _plain(header: str) -> str:
    return re.sub(r"[\W_]", "", clean_name(header).casefold()) or header.strip()


def _matches(header: Sequence[str], column: str, columns: Columns) -> list[int]:
    """The places in the header that may be ``column``."""
    names = [_plain(cell) for cell in header]
    if column in columns:
        if columns[column] in header:
            return [place for place, cell in enumerate(header) if cell == columns[column]]
        if _plain(columns[column]) in names:
            return [place for place, name in enumerate(names) if name == _plain(columns[column])]
    taken = {_plain(name) for name in columns.values()}
    # A table that predict wrote keeps its own headers, whatever the options say of other tables.
    if column not in columns or "confidence" in names:
        for usual in USUAL_HEADERS[column]:
            free = set(usual.split()) - taken
            if places := [place for place, name in enumerate(names) if name in free]:
                return places
    return []


def _is_header(cells: Sequence[str], columns: Columns) -> bool:
    return bool(_matches(cells, "path", columns) and _matches(cells, "label", columns))


def _find_columns(table: Path, header: list[str], columns: Columns) -> dict[str, int]:
    places = {}
    for column in USUAL_HEADERS:
        found = _matches(header, column, columns)
        if len(found) > 1:
            first, second = (header[place].strip() for place in found[:2])
            raise InputError(
                f"{table} has two '{column}' columns, {first!r} and {second!r}; "
                f"keep one, or choose with --{column}-column"
            )
        if found:
            places[column] = found[0]
        elif column in columns and "confidence" not in map(_plain, header):
            raise InputError(f"{table} has no column {columns[column]!r}; check --{column}-column")
    return places


def _no_header(table: Path, rows: Iterable[list[str]], columns: Columns) -> InputError:
    path, label = columns.get("path", "path"), columns.get("label", "label")
    widest = max(rows, key=lambda cells: sum(map(bool, cells)), default=[])
    shown = ", ".join(repr(cell.strip()[:30]) for cell in widest[:8])
    return InputError(
        f"{table} needs a header row with the columns {path!r} and {label!r}"
        f"{shown and ', and has '}{shown}; name yours with --path-column and --label-column"
    )


def _csv_records(table: Path, columns: Columns) -> Iterator[Record]:
    """The header, and then the rows."""
    lines = io.StringIO(read_text(table), newline="").readlines()
    tried = []
    try:
        for start, line in enumerate(lines[:HEADER_WITHIN]):
            for separator in SEPARATORS:
                cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True))
                if _is_header(cells, columns):
                    return _split_lines(table, lines, start, separator)
                tried.append(cells)
    except csv.Error as error:
        raise InputError(f"{table} is not a well-formed CSV table: {error}") from error
    raise _no_header(table, tried, columns)


def _split_lines(table: Path, lines: list[str], start: int, separator: str) -> Iterator[Record]:
    reader = csv.reader(islice(lines, start, None), delimiter=separator, skipinitialspace=True)
    first = start
    try:
        for cells in reader:
            end = start + reader.line_num
            if end - first > 1:
                _check_quotes(lines[first:end], separator)
            yield first + 1, cells
            first = end
    except csv.Error as error:
        raise InputError(
            f"{table}, line {first + 1}: a quote is left open, and takes in the rows below it; "
            "close it or remove it"
        ) from error


def _check_quotes(lines: list[str], separator: str) -> None:
    """Raise ``csv.Error`` unless a row that spans these lines holds a real note of many lines."""
    next(csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True))
    # A later quote, such as the inch sign of 5", can close an open one by chance.
    for line in lines[1:]:
        cells = [cell.strip() for cell in line.split(separator)]
        if len(cells) > lines[0].count(separator) and any(map(is_image_name, cells)):
            raise csv.Error


def _sheet_records(table: Path, columns: Columns) -> Iterator[Record]:
    """The header, and then the rows, of the one sheet that is a label table."""
    from python_calamine import CalamineError, CalamineWorkbook

    tells_merges = table.suffix.lower() != ".ods"
    found: dict[str, list[Record]] = {}
    tried = []
    try:
        with CalamineWorkbook.from_path(table) as workbook:
            for name in workbook.sheet_names:
                sheet = workbook.get_sheet_by_name(name, load_merged_cells=tells_merges)
                values = sheet.to_python(skip_empty_area=False)
                rows = [[_cell_text(value) for value in row] for row in values]
                _fill_merged_cells(rows, sheet.merged_cell_ranges if tells_merges else [])
                for start, cells in enumerate(rows[:HEADER_WITHIN]):
                    if _is_header(cells, columns):
                        found[name] = list(enumerate(rows, 1))[start:]
                        break
                    tried.append(cells)
    except CalamineError as error:
        raise InputError(f"{table} is not a readable workbook ({error}); save it again") from error
    if len(found) > 1:
        names = " and ".join(map(repr, found))
        raise InputError(f"{table} has labels on the sheets {names}; save the one to use as CSV")
    if not found:
        raise _no_header(table, tried, columns)
    return iter(found.popitem()[1])


def _fill_merged_cells(
    rows: list[list[str]], ranges: Iterable[tuple[tuple[int, int], tuple[int, int]]]
) -> None:
    """A cell that is merged over several rows, as a part's number may be, belongs to each."""
    for (top, column), (bottom, _) in ranges:
        for row in rows[top + 1 : bottom + 1]:
            if column < len(row):
                row[column] = rows[top][column]


def _cell_text(value: object) -> str:
    """A workbook stores the label 1 as the number 1.0."""
    return str(int(value) if isinstance(value, float) and value.is_integer() else value)
