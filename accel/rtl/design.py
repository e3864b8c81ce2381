"""The integer core, as the driver, the simulated board and the export see it."""

from __future__ import annotations

import tempfile
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from accel.fpga.boards import Board
from accel.fpga.design import Design, ip_type
from accel.fpga.extras import needing_extra
from accel.fpga.layout import Identity
from accel.fpga.session import Session
from accel.fpga.simulation.compiler import find_compiler
from accel.fpga.tcl import configured
from accel.rtl.engine import IntegerEngine
from accel.rtl.geometry import BURST_BEATS, GEOMETRIES, Geometry
from accel.rtl.simulation.build import simulator_library, tool_versions
from accel.rtl.simulation.memory import Conditions
from accel.rtl.simulation.simulator import RtlSimulator

if TYPE_CHECKING:
    from accel.engines.device import Network


@dataclass(frozen=True)
class RtlDesign(Design):
    conditions: Conditions = field(default_factory=Conditions)  # of the simulated memory
    geometries: Mapping[str, Geometry] = field(default_factory=GEOMETRIES.copy)  # by board

    name = "rtl"
    identity = Identity.RTL
    counts_cycles = True
    packager = "vivado -mode batch -source package.tcl"

    def check_simulator(self) -> None:
        with needing_extra("rtl", "the device rtl-sim"):
            tool_versions()
        find_compiler()

    def simulator(self, board: Board, memory: NDArray[np.uint8]) -> RtlSimulator:
        library = simulator_library(self.geometries[board.name], board.number)
        return RtlSimulator(library, memory, self.conditions)

    def engine(self, session: Session) -> IntegerEngine:
        return IntegerEngine(session, self.geometries[session.board.name])

    def network(self, session: Session, model: bytes) -> Network:
        with needing_extra("fpga", "running a network on the rtl core"):
            from accel.rtl.network.graph import read_graph
        from accel.rtl.network.quantising import quantised
        from accel.rtl.network.running import Runner

        geometry = self.geometries[session.board.name]
        return Runner(session, geometry, quantised(read_graph(model)))

    def masters(self, board: Board) -> tuple[str, ...]:
        return self.geometries[board.name].masters

    def sources(self, board: Board) -> dict[str, str]:
        with needing_extra("rtl", "exporting the rtl core"):
            tool_versions()
        from accel.rtl.yosys import write_verilog

        with tempfile.TemporaryDirectory() as folder:
            path = write_verilog(self.geometries[board.name], board.number, Path(folder))
            verilog = path.read_text()
        script = configured(
            Path(__file__).with_name("package.tcl"),
            top=self.top,
            core_type=ip_type(self.name),
            part=board.part,
            masters=self.masters(board),
            master_settings=[
                *("NUM_READ_OUTSTANDING", self.conditions.open_bursts),
                *("NUM_WRITE_OUTSTANDING", self.conditions.open_bursts),
                *("MAX_BURST_LENGTH", BURST_BEATS),
                *("SUPPORTS_NARROW_BURST", 0),
            ],
        )
        return {path.name: verilog, "package.tcl": script}


DESIGN = RtlDesign()
