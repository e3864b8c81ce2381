"""A stand-in for the integer core, for tensors that are too large to simulate.

It computes each command with BLAS, and counts the cycles that the cycle model gives. Its products
are the core's for as long as sums stay below 2^53. Its bases are LAPACK's, which differ from the
core's by rounding. It has no convolution.
"""

from collections import defaultdict
from typing import Any

import numpy as np
from numpy.typing import NDArray

from accel.fpga.boards import Board
from accel.fpga.layout import (
    COMMAND,
    REGISTERS,
    VERSION,
    Control,
    ElementType,
    Flag,
    Identity,
    Opcode,
)
from accel.rtl.design import RtlDesign
from accel.rtl.geometry import LIMB_BITS, Geometry
from accel.rtl.simulation import model
from accel.rtl.simulation.cycles import estimate
from accel.rtl.simulation.memory import Conditions

_SIZES = ("outer", "length", "inner", "width")


class ModelledDesign(RtlDesign):
    def simulator(self, board: Board, memory: NDArray[np.uint8]) -> Any:
        return ModelledCore(board, self.geometries[board.name], self.conditions, memory)


class ModelledCore:
    def __init__(
        self, board: Board, geometry: Geometry, conditions: Conditions, memory: NDArray[np.uint8]
    ) -> None:
        self._geometry, self._conditions, self._memory = geometry, conditions, memory
        self._words: dict[int, int] = defaultdict(int)
        self._shift = 0
        self._set(identity=Identity.RTL, version=VERSION, board=board.number)

    def read(self, offset: int) -> int:
        return self._words[offset]

    def write(self, offset: int, value: int) -> None:
        self._words[offset] = value
        if offset == REGISTERS["control"].offset:
            address, count = (self._words[REGISTERS[n].offset] for n in ("commands", "count"))
            cycles = busy = 0
            for command in np.ndarray(count, COMMAND, self._memory.data, address):
                cost = estimate(command, self._geometry, self._conditions, self._run(command))
                cycles, busy = cycles + cost.cycles, busy + cost.busy
            self._set(control=Control.DONE, completed=count, cycles=cycles, busy=busy)

    def _set(self, **values: int) -> None:
        self._words.update({REGISTERS[name].offset: int(value) for name, value in values.items()})

    def _run(self, command: Any) -> int:
        """Returns how many times the core would have gone through it."""
        if command["opcode"] == Opcode.ORTHONORMALISE:
            return self._orthonormalise(command)
        outer, length, inner, width = (int(command[name]) for name in _SIZES)
        flags = Flag(int(command["flags"]))
        left = self._array(command, "left", outer, length, inner).astype(np.float64)
        if command["opcode"] == Opcode.CONTRACT:
            right = self._array(command, "right", outer, width, inner)
            products = np.tensordot(left, right, ((0, 2), (0, 2)))[..., None]
        else:
            if Flag.TRANSPOSED in flags:
                factor = self._array(command, "right", width, length, 1)[..., 0].T
            else:
                factor = self._array(command, "right", length, width, 1)[..., 0]
            products = np.tensordot(left, factor, (1, 0)).transpose(0, 2, 1)
        sums, result = products.astype(np.int64), self._array(command, "result", *products.shape)
        more = LIMB_BITS * (np.arange(inner) % 2 == 0) if Flag.LIMBS in flags else 0
        if Flag.SAME_SHIFT not in flags:
            self._shift = int(command["shift"])
        runs = 1
        while Flag.FIT in flags:
            values = model.narrow(sums, self._shift + more, np.int64)
            excess = int(max(values.max(), ~values.min())).bit_length() - int(command["bits"])
            if excess <= 0 and (excess >= -int(command["slack"]) or not self._shift):
                self._memory[command["extra"]] = self._shift
                break
            self._shift, runs = max(self._shift + excess, 0), runs + 1
        values = model.narrow(sums, self._shift + more, result.dtype.type)
        result[...] = model.split(values) if Flag.SPLIT in flags else values
        return runs

    def _orthonormalise(self, command: Any) -> int:
        rank, length, inner, _ = (int(command[name]) for name in _SIZES)
        halves = np.ndarray((rank, inner, 2), np.int32, self._memory.data, int(command["left"]))
        used = 2 if command["left_type"] == ElementType.INT32 else 1
        q, r = np.linalg.qr(halves[:, :length, :used].sum(2, np.float64).T)
        result = self._array(command, "result", rank, length, 1)[..., 0]
        result[...] = np.rint(q * np.copysign(2**15, r.diagonal())).T.clip(None, 32767)
        return 1 + (abs(r.diagonal()).min() + 1 < 2.0 ** (29 - int(command["slack"])))

    def _array(self, command: Any, operand: str, *shape: int) -> NDArray[Any]:
        """(outer, length, inner), without the padding of the last axis."""
        padded = self._geometry.padded(shape[:2] if shape[2] == 1 else shape)
        dtype = ElementType(command[f"{operand}_type"]).name.lower()
        stored = np.ndarray(padded, dtype, self._memory.data, int(command[operand]))
        if operand == "result":
            stored.fill(0)
        return stored.reshape(*padded[:2], -1)[:, : shape[1]]
