"""Whole processes, timed from start to exit."""

import compileall
import os
import subprocess
import sys
import time
from collections.abc import Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import NamedTuple


class Cost(NamedTuple):
    wall_s: float
    cpu_s: float
    peak_mb: float


def installed(name: str) -> Path:
    """A command of this environment."""
    return Path(sys.executable).with_name(name)


@cache
def _compile_sources() -> None:
    """As pip does on installing. A checkout may be set to keep no bytecode."""
    for package in ("accel", "apps"):
        compileall.compile_dir(Path(__file__).parents[1] / package, quiet=1)


def run(
    command: Sequence[object], folder: Path | None = None, env: Mapping[str, str] | None = None
) -> Cost:
    """A child's peak counts its parent's memory too, so measure it before any large import."""
    _compile_sources()
    words, began = list(map(str, command)), time.perf_counter()
    with subprocess.Popen(words, cwd=folder, env=env, stdout=subprocess.DEVNULL) as process:
        _, status, usage = os.wait4(process.pid, 0)
    wall = time.perf_counter() - began
    if status:
        raise SystemExit(f"failed: {words}")
    unit = 1 if sys.platform == "darwin" else 1024
    return Cost(wall, usage.ru_utime + usage.ru_stime, usage.ru_maxrss * unit / 1e6)
