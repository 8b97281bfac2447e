"""The examples in docstrings and in the manual run."""

import doctest
import re
import shlex
from importlib import import_module
from pathlib import Path

import pytest
from conftest import write_classes
from shapes import marked

import smallsight
from smallsight.cli.main import build_parser

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
SOURCE = Path(smallsight.__file__).parent
WITH_EXAMPLES = [
    ".".join(path.relative_to(SOURCE).with_suffix("").parts)
    for path in sorted(SOURCE.rglob("*.py"))
    if ">>>" in path.read_text()
]


@pytest.mark.parametrize("name", WITH_EXAMPLES)
def test_docstrings(name):
    assert doctest.testmod(import_module(f"smallsight.{name}")).failed == 0


def test_commands_and_links_in_the_manual():
    commands = [
        c for page in PAGES for c in re.findall(r"(?m)^smallsight ([^#>\n]*)", page.read_text())
    ]
    assert len(commands) > 8
    for command in commands:
        build_parser().parse_args(shlex.split(command))
    for page in PAGES:
        for target in re.findall(r"\]\((?!http)([^)#]+)", page.read_text()):
            assert (page.parent / target).exists(), (page, target)


@pytest.mark.parametrize(
    ("page", "outcome"),
    [
        ("python", "label == model.predict([image])[0] and found.label in ('ring', 'blot')"),
        ("probing", "layer in found.layers and score.interval[0] < score.value"),
    ],
)
def test_the_pages_with_python(page, outcome, tmp_path, monkeypatch):
    write_classes(tmp_path / "photos", *marked(24)[:2])
    monkeypatch.chdir(tmp_path)
    names = {}
    for block in re.findall(r"(?s)```python\n(.*?)```", (ROOT / f"docs/{page}.md").read_text()):
        exec(block, names)
    assert eval(outcome, names)
