"""A core on a pynq device: loading it, checking what it is, and running lists of commands."""

import time
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import pynq
from numpy.typing import NDArray

from accel.errors import DeviceError
from accel.fpga.boards import BOARDS
from accel.fpga.design import DESIGN_NAMES, ip_type, load_design
from accel.fpga.layout import ALIGNMENT, COMMAND, REGISTERS, VERSION, Control, Opcode, Status

# A list may take PATIENCE, and a second for each SLOWEST_RATE of work: far more than it needs.
PATIENCE = 2.0  # seconds
SLOWEST_RATE = 2e7  # multiply-adds a second
BUSY_WAIT = 0.05  # seconds of polling without a pause
PAUSE = 1e-4  # seconds between later polls
_KEPT_SHARE = 1 / 8  # of contiguous memory, which other processes use too

REPLACED = "another bitstream has replaced the core; open the device again"
_FAILURES: dict[int, str] = {
    Status.OK: "it stopped early, and gave no reason",
    Status.BAD_OPCODE: "it has no such command",
    Status.BAD_TYPE: "it does not take these element types",
    Status.BAD_SIZE: "a size is past its limits",
    Status.BAD_ADDRESS: "an address is misaligned or out of its reach",
    Status.READ_ERROR: "memory answered a read with an error",
    Status.WRITE_ERROR: "memory answered a write with an error",
    Status.NOT_CONVERGED: "the eigenvalues or the basis did not converge",
}


class CoreIP(pynq.DefaultIP):
    """The core's registers. pynq binds this class to the IP that the .hwh names."""

    bindto: ClassVar[list[str]] = [ip_type(name) for name in DESIGN_NAMES]

    def get(self, name: str) -> int:
        register = REGISTERS[name]
        words = range(register.bits // 32)
        return sum(self.read(register.offset + 4 * word) << 32 * word for word in words)

    def set(self, name: str, value: int) -> None:
        register = REGISTERS[name]
        for word in range(register.bits // 32):
            self.write(register.offset + 4 * word, int(value) >> 32 * word & 0xFFFF_FFFF)


class Driver:
    """Loads a bitstream, and refuses it unless it holds a core that speaks this layout."""

    def __init__(self, device: Any, bitstream: Path, *, capacity: int, slowdown: float = 1) -> None:
        self.device = device
        self.capacity = capacity  # bytes of contiguous memory
        self.cycles = 0  # of all lists, by the core's counter
        self.starts = 0  # lists that were run
        self.held = 0  # bytes in buffers, in use or spare
        self._spare: dict[int, list[pynq.buffer.PynqBuffer]] = {}  # by size
        self._slowdown = slowdown
        try:
            self._overlay = pynq.Overlay(str(bitstream), device=device, download=False)
            instance, design_name = self._find_core(bitstream)
            self._download()
            self._core: CoreIP = getattr(self._overlay, instance)
        except DeviceError:
            raise
        except Exception as error:  # pynq's parsers raise whatever a damaged file leads them to
            raise DeviceError(f"pynq cannot load {bitstream}: {error}") from error
        self.design = load_design(design_name)
        self._signature = self._identify()
        self._check_signature(bitstream)
        self.board = next(b for b in BOARDS.values() if b.number == self._signature["board"])

    def check_core(self) -> None:
        """Refuse to go on if another process has since loaded a different core."""
        if self._identify() != self._signature:
            raise DeviceError(REPLACED)

    def register(self, name: str) -> int:
        return self._core.get(name)

    def allocate(self, size: int) -> pynq.buffer.PynqBuffer:
        """A buffer of at least `size` bytes and any contents, which the caller must `release`."""
        padded = max(-(-size // ALIGNMENT), 1) * ALIGNMENT
        if spare := self._spare.get(padded):
            return spare.pop()
        if self.held + padded > _KEPT_SHARE * self.capacity:
            self.free_spare()
        try:
            buffer = pynq.allocate((padded,), np.uint8, target=self.device, cacheable=True)
        except RuntimeError as error:
            raise DeviceError(
                f"the FPGA has no {padded / 2**20:.1f} MiB left in one piece, of its "
                f"{self.capacity / 2**20:.0f} MiB of contiguous memory; use lower ranks, "
                "or raise cma= in the board's boot arguments"
            ) from error
        self.held += padded
        buffer.flush()  # else a dirty cache line from its zeroing could land on the core's result
        return buffer

    def release(self, buffer: pynq.buffer.PynqBuffer) -> None:
        """While little memory is held, it is kept for the next call, as allocating takes long."""
        self._spare.setdefault(buffer.nbytes, []).append(buffer)
        if self.held > _KEPT_SHARE * self.capacity:
            self.free_spare()

    def free_spare(self) -> None:
        while self._spare:
            for buffer in self._spare.popitem()[1]:
                self.held -= buffer.nbytes
                buffer.freebuffer()

    def run(self, commands: NDArray[np.void], buffer: pynq.buffer.PynqBuffer) -> None:
        """Pass commands to the core through `buffer`, and wait until all have succeeded."""
        buffer.data[: commands.nbytes] = commands.tobytes()
        buffer.flush()
        self.starts += 1
        self._execute(buffer.device_address, commands)
        if self.design.counts_cycles:
            self.cycles += self._core.get("cycles")
        status, completed = self._core.get("status"), self._core.get("completed")
        if status != Status.OK or completed != len(commands):
            failed = commands[min(completed, len(commands) - 1)]
            sizes = ", ".join(f"{n} {failed[n]}" for n in ("outer", "length", "inner", "width"))
            reason = _FAILURES.get(status, f"status {status}")
            name = Opcode(failed["opcode"]).name.lower()
            raise DeviceError(f"the FPGA core failed at {name} ({sizes}): {reason}")

    def _download(self) -> None:
        self._overlay.download()

    def _find_core(self, bitstream: Path) -> tuple[str, str]:
        for instance, description in self._overlay.ip_dict.items():
            for name in DESIGN_NAMES:
                if description["type"] == ip_type(name):
                    return instance, name
        raise DeviceError(f"{bitstream} holds no rhosvd core; build one with `rhosvd export`")

    def _identify(self) -> dict[str, int]:
        self._execute(0, np.zeros(0, COMMAND))  # an HLS core's outputs are valid only after a run
        return {name: self._core.get(name) for name in ("identity", "version", "board")}

    def _check_signature(self, bitstream: Path) -> None:
        if (version := self._signature["version"]) != VERSION:  # then other registers may differ
            raise DeviceError(
                f"the core in {bitstream} takes commands of version {version}, and this rhosvd "
                f"sends version {VERSION}; export it again with `rhosvd export`, and build that"
            )
        wanted: dict[str, list[int]] = {
            "identity": [self.design.identity],
            "board": [board.number for board in BOARDS.values()],
        }
        for name, values in wanted.items():
            if (found := self._signature[name]) not in values:
                raise DeviceError(
                    f"the core in {bitstream} has {name} {found:#x}, and this driver needs "
                    f"{' or '.join(f'{value:#x}' for value in values)}; "
                    "build it again with `rhosvd export`"
                )

    def _execute(self, address: int, commands: NDArray[np.void]) -> None:
        self._core.set("commands", address)
        self._core.set("count", len(commands))
        try:
            self._core.set("control", Control.START)
            self._wait(commands)
        except BaseException:
            self._reset()  # the core may still be writing to buffers that are about to be freed
            raise

    def _reset(self) -> None:
        self.free_spare()
        try:
            self._download()
        except (OSError, RuntimeError) as error:
            raise DeviceError(
                f"the FPGA core did not finish, and pynq cannot reset it ({error}); "
                "restart the board"
            ) from error

    def _wait(self, commands: NDArray[np.void]) -> None:
        start = time.monotonic()
        while True:
            waited = time.monotonic() - start  # before the poll, in case this process was paused
            if self._core.get("control") & Control.DONE.value:
                return
            if waited <= min(BUSY_WAIT, PATIENCE):
                continue
            if waited > (timeout := self._slowdown * (PATIENCE + _work(commands) / SLOWEST_RATE)):
                raise DeviceError(
                    f"the FPGA core did not finish in {timeout:.1f} s, and has been reset; "
                    "check that the bitstream met timing"
                )
            time.sleep(PAUSE)


def _work(commands: NDArray[np.void]) -> float:
    """Multiply-adds, roughly, counting a thin product as the memory traffic that it is."""
    outer, length, inner, width = (
        np.maximum(commands[name], 1.0, dtype=float)
        for name in ("outer", "length", "inner", "width")
    )
    work = outer * inner * np.maximum(length, 16) * np.maximum(width, 16)
    work = np.where(commands["opcode"] == Opcode.ORTHONORMALISE.value, 4 * length * width**2, work)
    return np.where(commands["opcode"] == Opcode.EIGENVECTORS.value, 20 * length**3, work).sum()
