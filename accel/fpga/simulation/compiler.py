"""g++, and the simulators that it compiles."""

import ctypes
import shutil
import subprocess
from collections.abc import Sequence
from pathlib import Path

from accel.errors import DeviceError


def find_compiler() -> str:
    compiler = shutil.which("g++")
    if compiler is None:
        raise DeviceError("the simulator is compiled with g++, which is not on PATH; install it")
    return compiler


def run_compiler(arguments: Sequence[str | Path], folder: Path) -> None:
    """Run g++ in a folder, or raise DeviceError with its first complaint."""
    done = subprocess.run(
        [find_compiler(), *arguments], cwd=folder, capture_output=True, text=True, errors="replace"
    )
    if done.returncode:
        lines = done.stderr.splitlines() or [f"exit status {done.returncode}"]
        complaint = next((line for line in lines if "error" in line), lines[0])
        raise DeviceError(f"g++ could not compile the simulator: {complaint}")


def load_library(path: Path) -> ctypes.CDLL:
    try:
        return ctypes.CDLL(str(path))
    except OSError as error:
        raise DeviceError(f"cannot load the simulator ({error}); delete that file") from error
