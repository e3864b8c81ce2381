"""From a device's name to a loaded core, or to the reason that there is none."""

from __future__ import annotations

import os
import warnings
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING

from accel.errors import DeviceError
from accel.fpga.boards import DEFAULT_CAPACITY, SIMULATED_BOARD, Board
from accel.fpga.design import DESIGN_NAMES, Design, load_design
from accel.fpga.extras import needing_extra

if TYPE_CHECKING:
    from accel.fpga.device import FpgaDevice

FPGA_NAMES = ("fpga", *(f"{name}-sim" for name in DESIGN_NAMES))


def check_fpga(name: str) -> None:
    """Raise DeviceError if `fpga`, `hls-sim` or `rtl-sim` is unusable here. Loads no core."""
    _import_pynq(name)
    if name == "fpga":
        from accel.fpga.attached import find_board

        find_board()
    else:
        load_design(name.removesuffix("-sim")).check_simulator()


def open_fpga(name: str, bitstream: str | os.PathLike[str] | None = None) -> FpgaDevice:
    """Load a bitstream on the board, or start a simulated core."""
    if name != "fpga":
        check_fpga(name)
        return open_simulated(load_design(name.removesuffix("-sim")))
    path = _check_bitstream(bitstream)
    check_fpga(name)
    from accel.fpga.attached import BoardDriver, board_turn
    from accel.fpga.device import FpgaDevice

    return FpgaDevice(name, partial(BoardDriver, path), board_turn)


def open_simulated(
    design: Design, board: Board = SIMULATED_BOARD, *, capacity: int = DEFAULT_CAPACITY
) -> FpgaDevice:
    """A design on a simulated board that has `capacity` bytes of contiguous memory."""
    name = f"{design.name}-sim"
    _import_pynq(name)
    from accel.fpga.device import FpgaDevice
    from accel.fpga.driver import Driver
    from accel.fpga.simulation.board import SLOWDOWN, SimulatedBoard

    simulated = SimulatedBoard(design, board, capacity)
    with simulated.bitstream() as path:
        load = partial(Driver, simulated, path, capacity=capacity, slowdown=SLOWDOWN)
        return FpgaDevice(name, load)


def _import_pynq(name: str) -> None:
    extra = "rtl" if name == "rtl-sim" else "fpga"
    with needing_extra(extra, f"the device {name}"), warnings.catch_warnings():
        warnings.simplefilter("ignore")  # pynq's own use of deprecated packages
        import_module("pynq")
        import_module("pynq.lib")  # else imported by the first Overlay
        if name != "fpga":
            import_module("platformdirs")


def _check_bitstream(bitstream: str | os.PathLike[str] | None) -> Path:
    if bitstream is None:
        raise DeviceError(
            "the device fpga needs --bitstream FILE; `rhosvd export` writes what builds one"
        )
    path = Path(bitstream).absolute()
    if not path.is_file():
        raise DeviceError(f"there is no bitstream {bitstream}")
    if not path.with_suffix(".hwh").is_file():
        raise DeviceError(f"the bitstream {bitstream} needs {path.stem}.hwh beside it")
    return path
