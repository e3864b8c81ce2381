"""Modules and folders import one way, counting imports inside functions and for type checkers."""

import ast
from graphlib import TopologicalSorter
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
MODULES = {
    ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__"): path
    for path in (ROOT / "accel").rglob("*.py")
}


def imports(path):
    for node in ast.walk(ast.parse(path.read_bytes())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            names = (f"{node.module}.{alias.name}" for alias in node.names)
            yield from (name if name in MODULES else node.module for name in names)


@pytest.mark.parametrize("depth", [None, 2], ids=["modules", "folders"])
def test_no_circles(depth):
    def node(module):
        return tuple(module.split(".")[:depth])

    graph = {node(module): set() for module in MODULES}
    for module, path in MODULES.items():
        graph[node(module)] |= {node(name) for name in imports(path) if name in MODULES} - {
            node(module)
        }
    order = list(TopologicalSorter(graph).static_order())  # raises CycleError, naming a circle
    assert order.index(("accel", "errors")) < order.index(("accel",))
