"""The boards that a core can be sized for. Importing this module loads nothing heavy."""

from dataclasses import dataclass
from typing import Literal

DEFAULT_CAPACITY = 128 << 20  # bytes of contiguous memory, as PYNQ's images boot


@dataclass(frozen=True)
class Board:
    name: str
    number: int  # in the core's `board` register
    title: str
    part: str
    family: Literal["zynq", "zynqmp", "virtex"]  # the last has no processor, so no PYNQ
    board_part: str | None  # Vivado's board files, less their version
    dsp: int
    bram18: int
    uram: int
    lut: int
    clock_mhz: int  # what the Tcl asks for; no timing has been closed

    @property
    def runs_pynq(self) -> bool:
        return self.family != "virtex"


BOARDS = {
    board.name: board
    for board in (
        Board(
            name="pynq-z2",
            number=1,
            title="PYNQ-Z2",
            part="xc7z020clg400-1",
            family="zynq",
            board_part="tul.com.tw:pynq-z2:part0",
            dsp=220,
            bram18=280,
            uram=0,
            lut=53_200,
            clock_mhz=100,
        ),
        Board(
            name="kv260",
            number=2,
            title="Kria KV260",
            part="xck26-sfvc784-2LV-c",
            family="zynqmp",
            board_part="xilinx.com:kv260_som:part0",
            dsp=1_248,
            bram18=288,
            uram=64,
            lut=117_120,
            clock_mhz=200,
        ),
        Board(
            name="zcu104",
            number=3,
            title="ZCU104",
            part="xczu7ev-ffvc1156-2-e",
            family="zynqmp",
            board_part="xilinx.com:zcu104:part0",
            dsp=1_728,
            bram18=624,
            uram=96,
            lut=230_400,
            clock_mhz=200,
        ),
        Board(
            name="xcvu9p",
            number=4,
            title="XCVU9P",
            part="xcvu9p-flga2577-3-e",
            family="virtex",
            board_part=None,
            dsp=6_840,
            bram18=4_320,
            uram=960,
            lut=1_182_240,
            clock_mhz=200,
        ),
    )
}
SIMULATED_BOARD = BOARDS["kv260"]
