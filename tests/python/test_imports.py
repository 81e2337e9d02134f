"""The package's modules import each other in one direction, inside functions too."""

import ast
import graphlib
from pathlib import Path

import pytest

SOURCE = Path(__file__).parents[2] / "python"


def import_graph(root):
    files = {
        ".".join(path.relative_to(root).with_suffix("").parts).removesuffix(".__init__"): path
        for path in [*root.rglob("*.pyi"), *root.rglob("*.py")]
    }

    def imported(node):
        if isinstance(node, ast.Import):
            return [alias.name for alias in node.names]
        if not isinstance(node, ast.ImportFrom):
            return []
        assert node.level == 0, "a relative import"
        inner = [f"{node.module}.{alias.name}" for alias in node.names]
        return [name if name in files else node.module for name in inner]

    return {
        name: {other for node in ast.walk(ast.parse(path.read_bytes())) for other in imported(node)}
        - {name}
        for name, path in files.items()
        if path.suffix == ".py"
    }


def test_there_is_no_cycle():
    graph = import_graph(SOURCE)
    assert "jiffy.nn._module" in graph["jiffy.nn._layers"]
    graphlib.TopologicalSorter(graph).prepare()


def test_a_cycle_through_a_function_would_be_found(tmp_path):
    (tmp_path / "first.py").write_text("import second")
    (tmp_path / "second.py").write_text("def late():\n    from first import name")
    with pytest.raises(graphlib.CycleError):
        graphlib.TopologicalSorter(import_graph(tmp_path)).prepare()
