"""The package's modules import each other in one direction, inside functions too."""

import ast
import graphlib
from importlib.util import resolve_name
from pathlib import Path

import pytest

SOURCE = Path(__file__).parents[2] / "python"


def import_graph(root):
    files = {
        ".".join(path.relative_to(root).with_suffix("").parts).removesuffix(".__init__"): path
        for path in [*root.rglob("*.pyi"), *root.rglob("*.py")]
    }

    def imported(node, package):
        if isinstance(node, ast.Import):
            return [alias.name for alias in node.names]
        if not isinstance(node, ast.ImportFrom):
            return []
        module = resolve_name("." * node.level + (node.module or ""), package)
        inner = [f"{module}.{alias.name}" for alias in node.names]
        return [name if name in files else module for name in inner]

    def imports_of(path):
        package = ".".join(path.parent.relative_to(root).parts)
        nodes = ast.walk(ast.parse(path.read_bytes()))
        return {name for node in nodes for name in imported(node, package)}

    return {name: imports_of(path) - {name} for name, path in files.items() if path.suffix == ".py"}


def test_there_is_no_cycle():
    graph = import_graph(SOURCE)
    assert "jiffy.nn._module" in graph["jiffy.nn._layers"]
    graphlib.TopologicalSorter(graph).prepare()


def test_a_cycle_through_a_function_would_be_found(tmp_path):
    (tmp_path / "first.py").write_text("import second")
    (tmp_path / "second.py").write_text("def late():\n    from first import name")
    with pytest.raises(graphlib.CycleError):
        graphlib.TopologicalSorter(import_graph(tmp_path)).prepare()
