"""The device memory and the queued commands of one decomposition."""

from __future__ import annotations

import math
import weakref
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, Protocol

import numpy as np
from numpy.typing import DTypeLike, NDArray

from accel.errors import DeviceError
from accel.fpga.boards import Board
from accel.fpga.layout import COMMAND, FIELDS, LONGEST_LIST, ElementType, Opcode

_BLANK = dict.fromkeys((field.name for field in FIELDS), 0)
_ELEMENT_TYPES = {np.dtype(kind.name.lower()): kind for kind in ElementType}


@dataclass(frozen=True, eq=False)
class DeviceArray:
    """A C-ordered array in device memory. It is freed once nothing, nor any command, needs it."""

    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    address: int = field(repr=False)


class LoadedCore(Protocol):
    """What a session needs of `accel.fpga.driver.Driver`."""

    board: Board
    capacity: int

    def register(self, name: str) -> int: ...

    def allocate(self, size: int) -> Any: ...

    def release(self, buffer: Any) -> None: ...

    def run(self, commands: NDArray[np.void], buffer: Any) -> None: ...


class Session:
    """Queues commands until a result is read, the list is full, or memory runs short."""

    def __init__(self, driver: LoadedCore) -> None:
        self.board = driver.board
        self.capacity = driver.capacity
        self.register = driver.register  # as the last list left it
        self.lists: list[NDArray[np.void]] = []  # all that have run
        self.bytes_written = 0
        self.bytes_read = 0
        self._driver = driver
        self._buffers: dict[int, Any] = {}  # by address
        self._queue: list[tuple[int, ...]] = []
        self._operands: list[DeviceArray] = []  # of the queue, kept alive until it has run
        self._list = self.empty((LONGEST_LIST,), COMMAND)

    def write(self, values: Any, dtype: DTypeLike | None = None) -> DeviceArray:
        """A copy of a host array on the device, cast as `astype` would."""
        values = np.asarray(values)
        array = self.empty(values.shape, values.dtype if dtype is None else dtype)
        with self.editing(array) as view:
            np.copyto(view, values, casting="unsafe")
        return array

    @contextmanager
    def editing(self, array: DeviceArray) -> Iterator[NDArray[Any]]:
        """The array itself, for the host to write in. The core sees it afterwards."""
        view = self._view(array)
        try:
            yield view
        finally:  # the buffer may hold a result next, on which no dirty cache line may land
            self._buffers[array.address].flush()
        self.bytes_written += view.nbytes

    def read(self, array: DeviceArray, dtype: DTypeLike | None = None) -> NDArray[Any]:
        """A copy on the host, once the queue has run, cast as `astype` would."""
        return np.array(self.fetch(array), dtype)

    def fetch(self, array: DeviceArray) -> NDArray[Any]:
        """The array itself once the queue has run, valid for as long as it is held."""
        self.run()
        self._buffers[array.address].invalidate()
        view = self._view(array)
        self.bytes_read += view.nbytes
        return view

    def submit(self, opcode: Opcode, **fields: DeviceArray | int) -> None:
        """Queue a command. An array fills in its address and, where there is one, its type."""
        command = _BLANK | {"opcode": opcode}
        for name, value in fields.items():
            if isinstance(value, DeviceArray):
                command[name] = value.address
                if f"{name}_type" in command:
                    command[f"{name}_type"] = _ELEMENT_TYPES[value.dtype]
                self._operands.append(value)
            else:
                command[name] = value
        self._queue.append(tuple(command.values()))
        if len(self._queue) == LONGEST_LIST:
            self.run()

    def run(self) -> None:
        """Run what is queued, and wait for it."""
        if not self._queue:
            return
        commands = np.zeros(len(self._queue), COMMAND)
        commands[:] = self._queue
        try:
            self._queue.clear()
            self.execute(commands)
        finally:
            self._operands.clear()

    def execute(self, commands: NDArray[np.void]) -> None:
        """Run a list of any length in one start. Nothing may be queued."""
        if len(commands) > self._list.shape[0]:
            self._list = self.empty((2 * len(commands),), COMMAND)
        self._driver.run(commands, self._buffers[self._list.address])
        self.lists.append(commands)

    def close(self) -> None:
        """Drop what is queued, and give up every buffer."""
        self._queue.clear()
        self._operands.clear()
        for address in list(self._buffers):
            _free(self._driver, self._buffers, address)

    def empty(self, shape: Sequence[int], dtype: DTypeLike) -> DeviceArray:
        size = math.prod(shape) * np.dtype(dtype).itemsize
        # Dead operands pile up behind a queue, and would split free memory into small pieces.
        if size + sum(buffer.nbytes for buffer in self._buffers.values()) > self.capacity // 2:
            self.run()
        try:
            buffer = self._driver.allocate(size)
        except DeviceError:
            self.run()
            buffer = self._driver.allocate(size)
        array = DeviceArray(tuple(map(int, shape)), np.dtype(dtype), buffer.device_address)
        self._buffers[array.address] = buffer
        weakref.finalize(array, _free, self._driver, self._buffers, array.address)
        return array

    def _view(self, array: DeviceArray) -> NDArray[Any]:
        return np.ndarray(array.shape, array.dtype, self._buffers[array.address].data)


def _free(driver: LoadedCore, buffers: dict[int, Any], address: int) -> None:
    if (buffer := buffers.pop(address, None)) is not None:  # else the session has closed
        driver.release(buffer)
