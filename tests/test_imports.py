"""Imports point one way: eval -> apps -> accel."""

import ast
import subprocess
import sys
from importlib.metadata import distribution
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
SCRIPTS = {path.stem for folder in ("eval", "data") for path in (ROOT / folder).glob("*.py")}
OURS = {"accel", "_appkit", "bgsub", "mri", "eval", "data", "tests"} | SCRIPTS
ALLOWED = {
    "accel": {"accel"},
    "apps/_appkit": {"accel", "_appkit"},
    "apps/bgsub": {"accel", "_appkit", "bgsub"},
    "apps/mri": {"accel", "_appkit", "mri"},
}
COMMANDS = distribution("rhosvd").entry_points.select(group="console_scripts")
SOLVERS = {"svd", "svds", "eig", "eigh", "eigsh", "SVDecomp", "PCACompute"}


def nodes(folder):
    paths = sorted((ROOT / folder).rglob("*.py"))
    assert paths
    return [(path, node) for path in paths for node in ast.walk(ast.parse(path.read_bytes()))]


@pytest.mark.parametrize("folder", ALLOWED)
def test_direction(folder):
    for path, node in nodes(folder):
        if isinstance(node, ast.Import | ast.ImportFrom):
            names = (
                [node.module] if isinstance(node, ast.ImportFrom) else [a.name for a in node.names]
            )
            packages = {name.split(".")[0] for name in names if name}
            assert packages & OURS <= ALLOWED[folder], f"{path}:{node.lineno}"


def test_the_apps_hold_no_svd():
    for path, node in nodes("apps"):
        name = getattr(node, "attr", None) or getattr(node, "id", None)
        assert name not in SOLVERS, f"{path}:{node.lineno}"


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
