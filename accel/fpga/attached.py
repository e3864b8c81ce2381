"""What a real board needs and a simulated one does not: its clock, its memory, and sharing it."""

import asyncio
import fcntl
import math
import os
import threading
import warnings
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pynq
from pynq.pl_server import global_state

from accel.errors import DeviceError
from accel.fpga.boards import DEFAULT_CAPACITY
from accel.fpga.driver import REPLACED, Driver

# Where the .hwh of each kind of processor has the frequency at which Vivado checked timing.
_TIMED_MHZ = {
    "processing_system7": "PCW_ACT_FPGA0_PERIPHERAL_FREQMHZ",
    "zynq_ultra_ps_e": "PSU__CRL_APB__PL0_REF_CTRL__ACT_FREQMHZ",
}
_CLOCK_TOLERANCE = 1.001  # pynq and Vivado round the crystal's 33.33 MHz differently
_SEARCHING = threading.Lock()


class BoardDriver(Driver):
    def __init__(self, bitstream: Path) -> None:
        super().__init__(find_board(), bitstream, capacity=_contiguous_bytes())
        self._loaded = _loaded_bitstream()

    def check_core(self) -> None:
        """Asks pynq first: a write to registers that another design lacks can hang the board."""
        if _loaded_bitstream() != self._loaded:
            raise DeviceError(REPLACED)
        super().check_core()

    def _download(self) -> None:
        """pynq applies Vivado's divisors to whatever frequency the board's PLL was booted with.

        Where that is higher than Vivado assumed, the core would run too fast, and compute wrongly.
        So the divisors are raised first.
        """
        parser, clock = self._overlay.parser, self._overlay.clock_dict[0]
        timed = float(parser.ip_dict[parser.ps_name]["parameters"][_TIMED_MHZ[parser.family_ps]])
        pynq.Clocks.set_pl_clk(0, clock["divisor0"], clock["divisor1"])
        if (excess := pynq.Clocks.fclk0_mhz / timed / _CLOCK_TOLERANCE) > 1:
            clock["divisor0"] = math.ceil(clock["divisor0"] * excess)
        super()._download()


def find_board() -> Any:
    """pynq's search for devices needs an event loop, which only the main thread has unasked, and
    remembers an unfinished search as an empty one. So it gets a loop, and runs one at a time."""

    async def search() -> Any:
        return pynq.Device.active_device

    try:
        with _SEARCHING, warnings.catch_warnings(), ThreadPoolExecutor(1) as thread:
            warnings.simplefilter("ignore")  # says what the error below says
            return thread.submit(asyncio.run, search()).result()
    except RuntimeError as error:
        raise DeviceError(
            f"pynq finds no FPGA board ({error}); on a board, run as root with XILINX_XRT set, "
            "and elsewhere use hls-sim or rtl-sim"
        ) from error


@contextmanager
def board_turn() -> Iterator[None]:
    """Wait until no other thread or process is using the board, and keep them out.

    The lock is on the folder where pynq keeps the state that all its users share.
    """
    folder = os.open(global_state.STATE_DIR, os.O_RDONLY)
    try:
        fcntl.flock(folder, fcntl.LOCK_EX)
        yield
    finally:
        os.close(folder)


def _loaded_bitstream() -> str | None:
    """The hash of what any process last loaded. `Overlay.is_loaded` knows only of this one."""
    if not global_state.global_state_file_exists():
        return None
    return global_state.load_global_state().bitfile_hash


def _contiguous_bytes() -> int:
    """The size of the kernel's pool of contiguous memory, from which pynq allocates."""
    for line in Path("/proc/meminfo").read_text().splitlines():
        if line.startswith("CmaTotal:") and (kibibytes := int(line.split()[1])):
            return kibibytes << 10
    return DEFAULT_CAPACITY
