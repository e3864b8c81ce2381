"""A pynq device whose fabric is a simulator. pynq itself runs unchanged on top of it.

The core's memory is apart from the host's, so a missed flush or invalidation gives a wrong answer.
"""

import math
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import pynq
from numpy.typing import DTypeLike, NDArray
from pynq.buffer import PynqBuffer
from pynq.metadata.runtime_metadata_parser import RuntimeMetadataParser
from pynqmetadata.frontends import Metadata

from accel.fpga.boards import Board
from accel.fpga.design import Design, Simulator
from accel.fpga.layout import ALIGNMENT
from accel.fpga.simulation.hwh import handoff

SLOWDOWN = 10  # how much longer than a board the driver waits for a simulator


class SimulatedMemory:
    """Contiguous memory behind a cache: the host and the core each see their own copy."""

    def __init__(self, capacity: int) -> None:
        self.contents = np.zeros(ALIGNMENT + capacity, np.uint8)  # by address; 0 is never given out
        self.allocated: dict[int, int] = {}  # bytes, by address

    def reserve(self, size: int) -> int:
        """The address of the first gap that is large enough."""
        address = ALIGNMENT
        for start, taken in sorted(self.allocated.items()):
            if start - address >= size:
                break
            address = start + -(-taken // ALIGNMENT) * ALIGNMENT
        if address + size > len(self.contents):
            raise RuntimeError("BO allocation failed")  # as XRT's does
        self.allocated[address] = size
        return address

    def return_pointer(self, address: int) -> None:
        """Called by `PynqBuffer.freebuffer`."""
        del self.allocated[address]


class RegisterWindow:
    """What pynq takes for an array of 32-bit words mapped over the core's registers."""

    def __init__(self, board: "SimulatedBoard", first: int = 0) -> None:
        self._board = board
        self._first = first

    def __getitem__(self, index: int | slice) -> "int | RegisterWindow":
        if isinstance(index, slice):
            return RegisterWindow(self._board, self._first + index.start)
        return self._board.simulator.read(4 * (self._first + index))

    def __setitem__(self, index: int, value: int) -> None:
        self._board.simulator.write(4 * (self._first + index), int(value))

    def view(self, dtype: DTypeLike) -> "RegisterWindow":
        return self


class SimulatedBoard(pynq.Device):
    def __init__(self, design: Design, board: Board, capacity: int) -> None:
        super().__init__(f"{design.name}-sim")
        self.capabilities = {"MEMORY_MAPPED": True}
        self.memory = SimulatedMemory(capacity)
        self.simulator: Simulator  # once a bitstream is downloaded
        self._design = design
        self._board = board

    @contextmanager
    def bitstream(self) -> Iterator[Path]:
        """An empty .bit, with the .hwh that describes the core beside it."""
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, f"{self._design.top}.bit")
            path.touch()
            path.with_suffix(".hwh").write_text(handoff(self._design, self._board))
            yield path

    def get_bitfile_metadata(self, bitfile_name: str) -> RuntimeMetadataParser:
        parser = RuntimeMetadataParser(Metadata(input=Path(bitfile_name).with_suffix(".hwh")))
        # pynq.Clocks stays with the first device that it serves, which must be a real one.
        parser.clock_dict = {}
        return parser

    def download(self, bitstream: pynq.Bitstream, parser: RuntimeMetadataParser) -> None:
        self.simulator = self._design.simulator(self._board, self.memory.contents)
        self.post_download(bitstream, parser, self.tag)

    def mmap(self, address: int, length: int) -> RegisterWindow:
        return RegisterWindow(self)

    def allocate(self, shape: tuple[int, ...], dtype: DTypeLike, **_: Any) -> PynqBuffer:
        size = math.prod(shape) * np.dtype(dtype).itemsize
        address = self.memory.reserve(size)
        cached = np.zeros(size, np.uint8)
        buffer = PynqBuffer(
            shape, dtype, buffer=cached, device=self, device_address=address, bo=(address, cached)
        )
        buffer.memory = buffer.return_to = self.memory
        buffer.pointer = address
        buffer.freed = True  # as far as munmap goes, which pynq would otherwise call
        return buffer

    def flush(self, bo: tuple[int, NDArray[np.uint8]], offset: int, _: int, size: int) -> None:
        address, cached = bo
        self.memory.contents[address + offset :][:size] = cached[offset:][:size]

    def invalidate(self, bo: tuple[int, NDArray[np.uint8]], offset: int, _: int, size: int) -> None:
        address, cached = bo
        cached[offset:][:size] = self.memory.contents[address + offset :][:size]
