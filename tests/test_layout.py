"""The shape of the package: what is public, and that no imports form a circle."""

import ast
import tomllib
from graphlib import CycleError, TopologicalSorter
from importlib import import_module
from importlib.util import resolve_name
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
FOLDERS = {"asynctree": "asynctree", "providers": "asynctree.providers"}
PUBLIC_NAMES = {
    "images": "ImageSource Picture fetch_image load_picture load_pictures",
    "report": "page",
    "search": "Ask Branch Call Drawn ModelClient Reward Run Sample Sampling Tally Task Team "
    "Verdict by_count finish propose read_answers score tally",
    "strategies": "Auto BestOfN Cantor CoT Direct Pheromone Stage Strategy ToT VReST VisuoThink "
    "Vote Zoom",
    "testing": "FakeProvider",
    "tools": "Calculate Context Crop Draw Environment Navigation Observation Python Solve Tiling "
    "Tool",
}
PUBLIC_ENTRIES = "errors.py images prompts.py py.typed report search strategies testing tools"


def modules():
    """Each module's file, by its dotted name."""
    found = {}
    for folder, package in FOLDERS.items():
        for file in (ROOT / folder).rglob("*.py"):
            parts = file.relative_to(ROOT / folder).with_suffix("").parts
            found[".".join([package, *parts]).removesuffix(".__init__")] = file
    return found


def imported(source, package, known):
    """The known modules that some code imports, in functions and for type checking too."""
    found = set()
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import):
            found.update(alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            origin = resolve_name("." * node.level + (node.module or ""), package)
            for alias in node.names:
                submodule = f"{origin}.{alias.name}"
                found.add(submodule if submodule in known else origin)
    return found & set(known)


def test_imports_are_found_wherever_they_stand():
    source = "import os, p.a\nif TYPE_CHECKING:\n from .b import B\ndef f():\n from .. import c, D"
    known = {"p", "p.a", "p.q.b", "p.c", "p.unused"}
    assert imported(source, "p.q", known) == known - {"p.unused"}


def test_no_imports_form_a_circle():
    files = modules()
    graph = {}
    for name, file in files.items():
        package = name if file.name == "__init__.py" else name.rpartition(".")[0]
        graph[name] = imported(file.read_bytes(), package, files)
    assert "asynctree.providers.local.engine" in graph["asynctree.providers.local.adapter"]
    try:
        TopologicalSorter(graph).prepare()
    except CycleError as error:
        pytest.fail(" imports ".join(reversed(error.args[1])))


@pytest.mark.parametrize("package", PUBLIC_NAMES)
def test_the_public_names_are_pinned(package):
    module = import_module(f"asynctree.{package}")
    assert sorted(module.__all__) == PUBLIC_NAMES[package].split()
    assert all(hasattr(module, name) for name in module.__all__)


def test_the_package_root_shows_only_what_is_public():
    names = sorted(path.name for path in (ROOT / "asynctree").iterdir())
    assert [name for name in names if name[0] not in "_."] == PUBLIC_ENTRIES.split()


def test_the_wheel_has_every_package():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())
    packages = [name for name, file in modules().items() if file.name == "__init__.py"]
    assert sorted(project["tool"]["setuptools"]["packages"]) == sorted(packages)
