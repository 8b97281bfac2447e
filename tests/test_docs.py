"""The examples in docstrings and in the manual run."""

import doctest
import re
import shlex
from importlib import import_module
from pathlib import Path

import pytest
from conftest import write_classes
from shapes import marked

from smallsight.cli.main import build_parser

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


@pytest.mark.parametrize(
    "name",
    [
        "fractal.dimension",
        "fractal.lacunarity",
        "fractal.zfrac",
        "similarity.cka",
        "similarity.cca",
    ],
)
def test_docstrings(name):
    failed, attempted = doctest.testmod(import_module(f"smallsight.{name}"))
    assert attempted > 0
    assert failed == 0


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
