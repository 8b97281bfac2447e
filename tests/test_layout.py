"""Imports go one way."""

import re
from pathlib import Path

import smallsight

ORDER = [
    "cli",
    "report",
    "evaluation",
    "explaining",
    "probing",
    "export",
    "models",
    "nets",
    "patches",
    "similarity",
    "fractal",
    "plots",
    "data",
]


def test_no_package_imports_one_above_it():
    root = Path(smallsight.__file__).parent
    for rank, package in enumerate(ORDER):
        for path in (root / package).glob("*.py"):
            code = re.sub(r"if TYPE_CHECKING:\n(    .*\n|\n)*", "", path.read_text())
            imported = set(re.findall(r"from smallsight\.(\w+)", code))
            assert not imported & set(ORDER[:rank]), path
