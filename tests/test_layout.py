"""Imports go one way, form no circle, and keep torch in its place."""

import ast
from graphlib import TopologicalSorter
from pathlib import Path

import pytest

import smallsight
from smallsight.parts import REGISTRY, name_of, part_named

ROOT = Path(smallsight.__file__).parent
ORDER = [
    "cli",
    "estimators",
    "workflows",
    "report",
    "evaluation",
    "explaining",
    "probing",
    "training",
    "adapters",
    "learners",
    "model",
    "networks",
    "heads",
    "backbones",
    "patches",
    "similarity",
    "fractal",
    "plots",
    "data",
    "graph",
]
WITH_TORCH = {"networks", "training", "adapters", "probing"}


def imports_of(node):
    """Every import that runs, also within functions; not those for annotations alone."""
    if isinstance(node, ast.If) and ast.unparse(node.test) == "TYPE_CHECKING":
        return
    if isinstance(node, ast.Import):
        yield from (alias.name for alias in node.names)
    if isinstance(node, ast.ImportFrom):
        yield from [node.module, *(f"{node.module}.{alias.name}" for alias in node.names)]
    for child in ast.iter_child_nodes(node):
        yield from imports_of(child)


def module_name(path):
    return ".".join(["smallsight", *path.relative_to(ROOT).with_suffix("").parts])


IMPORTS = {module_name(p): set(imports_of(ast.parse(p.read_text()))) for p in ROOT.rglob("*.py")}


def package_of(module):
    return [*module.split("."), ""][1]


def test_no_package_imports_one_above_it():
    assert {path.name for path in ROOT.glob("[a-z]*/") if path.is_dir()} <= set(ORDER)
    for module, imported in IMPORTS.items():
        if package_of(module) in ORDER:
            above = ORDER[: ORDER.index(package_of(module))]
            ours = {package_of(each) for each in imported if each.startswith("smallsight.")}
            assert not ours.intersection(above), module


def test_imports_form_no_circle():
    graph = {module: imported & IMPORTS.keys() for module, imported in IMPORTS.items()}
    assert len(list(TopologicalSorter(graph).static_order())) == len(graph)


def test_torch_stays_in_its_packages():
    users = {package_of(m) for m, imported in IMPORTS.items() if imported & {"torch", "timm"}}
    assert users == WITH_TORCH


@pytest.mark.parametrize("name", REGISTRY)
def test_every_registered_part_is_whole(name):
    part = part_named(name)
    assert not part.__abstractmethods__
    assert name_of(object.__new__(part)) == name
