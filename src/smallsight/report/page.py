"""Filling a template to make one self-contained page."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import jinja2

from smallsight.outputs import PathLike, write_bytes
from smallsight.text import decimal, percent, printable


def short_names(paths: Sequence[str]) -> list[str]:
    """A report gets forwarded, so it names files only from their common folder down."""
    absolute = [Path(path).absolute() for path in paths]
    root = os.path.commonpath([path.parent for path in absolute])
    return [path.relative_to(root).as_posix() for path in absolute]


def write_page(path: PathLike, template: str, **values: Any) -> None:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"percent": percent, "decimal": decimal, "printable": printable}
    page = environment.get_template(template).render(values)
    write_bytes(path, page.encode(errors="backslashreplace"))
