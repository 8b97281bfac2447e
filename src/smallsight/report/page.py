"""Filling a template to make one self-contained page."""

import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import jinja2

from smallsight.outputs import PathLike, write_bytes
from smallsight.text import decimal, percent, printable


def common_folder(paths: Sequence[str]) -> Path:
    """The deepest folder that holds all these files."""
    return Path(os.path.commonpath([_absolute(path).parent for path in paths]))


def short_names(paths: Sequence[str]) -> list[str]:
    """A report gets forwarded, so it names files only from their common folder down."""
    return _starting_from(common_folder(paths), paths)


def table_paths(paths: Sequence[str]) -> list[str]:
    """Relative paths by which ``train`` finds the files again, wherever their table is saved.

    They start from the working folder if the files lie below it, and otherwise with the name of
    the files' common folder.
    """
    common, here = common_folder(paths), Path.cwd()
    is_below = common.is_relative_to(here) and here != here.parent
    return _starting_from(here if is_below else common.parent, paths)


def _starting_from(folder: Path, paths: Sequence[str]) -> list[str]:
    return [_absolute(path).relative_to(folder).as_posix() for path in paths]


def _absolute(path: str) -> Path:
    return Path(os.path.abspath(path))  # noqa: PTH100 (it resolves "..", and keeps links' names)


def without_folders(message: str) -> str:
    """A message about a file, with the file's name in place of its path.

    Examples
    --------
    >>> without_folders("/home/ann/photos/7.png: the image is cut off")
    '7.png: the image is cut off'
    """
    return re.sub(r"^.*[/\\](?=[^/\\]*: )", "", message)


def write_page(path: PathLike, template: str, **values: Any) -> None:
    """Fill a template with ``values``, which are escaped, and write the page whole."""
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"percent": percent, "decimal": decimal, "printable": printable}
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "allow_nan": False}
    page = environment.get_template(template).render(values)
    write_bytes(path, page.encode(errors="backslashreplace"))
