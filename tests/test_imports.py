"""Imports point one way, counting those inside functions and those for type checkers."""

import ast
import subprocess
import sys
from functools import cache
from graphlib import TopologicalSorter
from importlib.metadata import distribution
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
OURS = {"accel", "_appkit", "bgsub", "mri", "rhosvd", "eval", "data", "tests"}
ALLOWED = {
    "accel": {"accel"},
    "apps/_appkit": {"accel", "_appkit"},
    "apps/bgsub": {"accel", "_appkit", "bgsub"},
    "apps/mri": {"accel", "_appkit", "mri"},
    "apps/rhosvd": {"accel", "_appkit", "rhosvd"},
}
MODULES = {
    ".".join(path.relative_to(top.parent).with_suffix("").parts).removesuffix(".__init__"): path
    for top in (ROOT / folder for folder in ALLOWED)
    for path in top.rglob("*.py")
}
COMMANDS = distribution("rhosvd").entry_points.select(group="console_scripts")
SOLVERS = {"svd", "svds", "eig", "eigh", "eigsh", "SVDecomp", "PCACompute"}


@cache
def nodes(module):
    return list(ast.walk(ast.parse(MODULES[module].read_bytes())))


def imports(module):
    for node in nodes(module):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            names = (f"{node.module}.{alias.name}" for alias in node.names)
            yield from (name if name in MODULES else node.module for name in names)


def modules_in(folder):
    found = [module for module, path in MODULES.items() if path.is_relative_to(ROOT / folder)]
    assert found
    return found


@pytest.mark.parametrize("folder", ALLOWED)
def test_direction(folder):
    for module in modules_in(folder):
        assert {name.split(".")[0] for name in imports(module)} & OURS <= ALLOWED[folder], module


@pytest.mark.parametrize("depth", [2, 3, None], ids=["folders", "subfolders", "modules"])
def test_no_circles(depth):
    def place(module):
        return ".".join(module.split(".")[:depth])

    graph = {place(module): set() for module in MODULES}
    for module in MODULES:
        ours = {place(name) for name in imports(module) if name in MODULES}
        graph[place(module)] |= ours - {place(module)}
    assert "mri.archive" in graph["mri.compression"]
    TopologicalSorter(graph).prepare()  # raises CycleError, which names a circle


def test_one_module_holds_the_private_parts_of_numba():
    users = {module for module in MODULES for name in imports(module) if name.startswith("numba.")}
    assert users == {"_appkit.jit"}


def test_the_apps_hold_no_svd():
    for module in modules_in("apps"):
        for node in nodes(module):
            name = getattr(node, "attr", None) or getattr(node, "id", None)
            assert name not in SOLVERS, f"{module}:{node.lineno}"


@pytest.mark.parametrize("command", COMMANDS, ids=lambda e: e.name)
def test_help_loads_nothing_heavy(command):
    script = f"""
import sys
from {command.module} import {command.attr} as main
main(["--help"], standalone_mode=False)
print(*sys.modules, file=sys.stderr)
"""
    done = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, text=True, check=True
    )
    assert "Usage:" in done.stdout
    assert not {"numpy", "numba", "tensorly", "cv2", "av", "nibabel"} & set(done.stderr.split())
