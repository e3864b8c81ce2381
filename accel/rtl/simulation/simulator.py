"""The cycle-accurate simulation, seen from the core's control port."""

import weakref
from ctypes import POINTER, c_char_p, c_uint32, c_uint64, c_void_p
from dataclasses import astuple
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from accel.errors import DeviceError
from accel.fpga.layout import REGISTERS, Control
from accel.fpga.simulation.compiler import load_library
from accel.rtl.simulation.memory import Conditions

_SLICE = 8192  # cycles that a poll of `control` may run, between looks at the clock and Ctrl-C
_AT_REST = int(Control.DONE | Control.IDLE)
_FUNCTIONS = {
    "create": (c_void_p, [c_void_p, c_uint64, POINTER(c_uint64)]),
    "destroy": (None, [c_void_p]),
    "watch": (c_uint32, [c_void_p, c_uint32, c_uint32, c_uint64]),
    "store": (None, [c_void_p, c_uint32, c_uint32]),
    "violation": (c_char_p, [c_void_p]),
    "traffic": (POINTER(c_uint64), [c_void_p]),
}


class Traffic(NamedTuple):
    """Since reset, over all ports."""

    cycles: int
    bytes_read: int
    bytes_written: int


class RtlSimulator:
    def __init__(self, library: Path, memory: NDArray[np.uint8], conditions: Conditions) -> None:
        self._library = load_library(library)
        for name, (result, arguments) in _FUNCTIONS.items():
            function = getattr(self._library, name)
            function.restype, function.argtypes = result, arguments
        self._memory = memory  # the harness points into it
        fields = astuple(conditions)
        self._handle = self._library.create(
            memory.ctypes.data, memory.size, (c_uint64 * len(fields))(*fields)
        )
        weakref.finalize(self, self._library.destroy, self._handle)

    @property
    def traffic(self) -> Traffic:
        return Traffic(*self._library.traffic(self._handle)[: len(Traffic._fields)])

    def read(self, offset: int) -> int:
        cycles = _SLICE if offset == REGISTERS["control"].offset else 0
        value = self._library.watch(self._handle, offset, _AT_REST, cycles)
        self._check()
        return value

    def write(self, offset: int, value: int) -> None:
        self._library.store(self._handle, offset, value)
        self._check()

    def _check(self) -> None:
        if violation := self._library.violation(self._handle):
            raise DeviceError(f"the simulated core broke a rule of AXI: {violation.decode()}")
