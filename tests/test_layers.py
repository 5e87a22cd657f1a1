"""Imports run one way, down the layers of docs/architecture.md, and objects keep their privacy."""

import ast
import subprocess
import sys
from graphlib import TopologicalSorter
from pathlib import Path

import pytest

import nearvote

PACKAGE = Path(nearvote.__file__).parent
CORE = Path(__file__).parents[1] / "cpp" / "src"
#: From the bottom up. All other modules are the public faces, which lie above these.
LAYERS = [
    "_core",
    "_base",
    "weights",
    "_learning",
    "_space",
    "_vote",
    "_search",
    "_tuning",
    "_model",
    "_storage",
]
EXTRAS = ["cli", "dask", "theory", "plot", "neighbors", "__main__"]
TREES = {
    ".".join(path.relative_to(PACKAGE.parent).with_suffix("").parts).removesuffix(".__init__"): tree
    for path in PACKAGE.rglob("*.py")
    if (tree := ast.parse(path.read_text("utf-8")))
}


def imports_of(module):
    """Wherever they stand: one inside a function counts like any other."""
    for node in ast.walk(TREES[module]):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            for name in (f"{node.module}.{alias.name}" for alias in node.names):
                yield name if name in TREES or name == "nearvote._core" else node.module


def height(module):
    part = [*module.split("."), ""][1]
    return LAYERS.index(part) if part in LAYERS else len(LAYERS) + (part in EXTRAS)


def own_imports(module):
    return {name for name in imports_of(module) if name.partition(".")[0] == "nearvote"}


def test_imports_run_down_the_layers():
    upward = [(a, b) for a in TREES for b in own_imports(a) if height(b) > height(a)]
    assert upward == []


def test_imports_make_no_circle():
    assert (
        len([*TopologicalSorter({name: own_imports(name) for name in TREES}).static_order()]) > 50
    )


def test_the_model_and_the_command_need_no_scikit_learn():
    plain = [name for name in TREES if height(name) < len(LAYERS) or ".cli" in name]
    if sys.version_info < (3, 11):
        plain.remove("nearvote.cli.tables.workbook")
    script = f"import sys; [*map(__import__, {plain})]; print('sklearn' in sys.modules)"
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.stdout.strip() == "False", done.stderr


@pytest.mark.parametrize("module", sorted(TREES))
def test_private_attributes_stay_in_their_module(module):
    nodes = [*ast.walk(TREES[module])]
    uses = [node for node in nodes if isinstance(node, ast.Attribute)]
    own = {node.name for node in nodes if isinstance(node, ast.FunctionDef)}
    own |= {node.attr for node in uses if isinstance(node.ctx, ast.Store)}
    foreign = [
        ast.unparse(node)
        for node in uses
        if node.attr.startswith("_")
        and not node.attr.endswith("__")
        and node.attr not in {*own, "_meta", "_exit", "_replace"}  # documented by their owners
        and ast.unparse(node) != "frame._mgr"  # a short cut, with a public way to fall back on
        and ast.unparse(node.value) not in ("self", "cls", "super()")
    ]
    assert foreign == []


def test_the_cores_includes_run_down_its_layers():
    heights = {"support": 0, "search": 1, "voters": 3, "consumers": 4, "shards": 5}
    upward = [
        (path.name, line)
        for path in CORE.rglob("*pp")
        for line in path.read_text("utf-8").splitlines()
        if line.startswith('#include "') and (CORE / (folder := line[10:].split("/")[0])).is_dir()
        if heights.get(folder, 2) > heights.get(path.relative_to(CORE).parts[0], 2)
    ]
    assert upward == []
