"""The core's C++, compiled with g++, behind the control register that Vitis would give it."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from accel.fpga.boards import Board
from accel.fpga.layout import REGISTER_SPACE, REGISTERS, Control
from accel.fpga.simulation.cache import cached_file
from accel.fpga.simulation.compiler import load_library, run_compiler
from accel.hls.sources import cpp_sources

# The fabric has no fused multiply-add, so neither has its simulation.
_OPTIONS = ("-std=c++14", "-ffp-contract=off")


def compile_core(board: Board, name: str, arguments: Sequence[str]) -> Path:
    """The cached result of g++ on the top function and `arguments`."""
    sources = cpp_sources(board)
    command = [*_OPTIONS, *arguments, "top.cpp", "-o", name]

    def build(path: Path) -> None:
        for file_name, text in sources.items():
            path.with_name(file_name).write_text(text, encoding="utf-8")
        run_compiler(command, path.parent)

    return cached_file(name, [*command, *sources.values()], build, "compiling the simulator")


class HlsSimulator:
    """Has no clock: a started list runs to its end when `control` is next read."""

    def __init__(self, board: Board, memory: NDArray[np.uint8]) -> None:
        path = compile_core(board, "rhosvd_hls.so", ["-O3", "-shared", "-fPIC", "simulation.cpp"])
        self._run = load_library(path).run_core
        self._memory = memory
        self._registers = np.zeros(REGISTER_SPACE // 4, np.uint32)
        self._started = False

    def read(self, offset: int) -> int:
        if offset != REGISTERS["control"].offset:
            return int(self._registers[offset // 4])
        if not self._started:
            return Control.IDLE
        self._started = False
        self._run(self._memory.ctypes, self._registers.ctypes)
        return Control.DONE | Control.IDLE | Control.READY

    def write(self, offset: int, value: int) -> None:
        if offset == REGISTERS["control"].offset:
            self._started |= bool(value & Control.START)
        else:
            self._registers[offset // 4] = value
