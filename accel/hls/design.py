"""The HLS core, as the driver and the export see it."""

from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from accel.fpga.boards import Board
from accel.fpga.design import Design, ip_type
from accel.fpga.layout import Identity
from accel.fpga.session import Session
from accel.fpga.simulation.compiler import find_compiler
from accel.fpga.tcl import configured
from accel.hls.engine import HlsEngine
from accel.hls.simulator import HlsSimulator
from accel.hls.sources import cpp_sources


class HlsDesign(Design):
    name = "hls"
    identity = Identity.HLS
    counts_cycles = False
    packager = "vitis-run --mode hls --tcl package.tcl"

    def check_simulator(self) -> None:
        find_compiler()

    def simulator(self, board: Board, memory: NDArray[np.uint8]) -> HlsSimulator:
        return HlsSimulator(board, memory)

    def engine(self, session: Session) -> HlsEngine:
        return HlsEngine(session)

    def masters(self, board: Board) -> tuple[str, ...]:
        return ("m_axi_first", "m_axi_second", "m_axi_result", "m_axi_list")

    def sources(self, board: Board) -> dict[str, str]:
        files = cpp_sources(board)
        del files["simulation.cpp"]
        script = configured(
            Path(__file__).with_name("package.tcl"),
            clock_mhz=board.clock_mhz,
            top=self.top,
            core_type=ip_type(self.name),
            part=board.part,
            wide_addresses="false" if board.family == "zynq" else "true",
        )
        return {f"src/{name}": text for name, text in files.items()} | {"package.tcl": script}


DESIGN = HlsDesign()
