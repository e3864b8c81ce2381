"""The core's commands on integer arrays, whose last axis is padded with zeros to whole words.

So `inner` is 1 or whole words. Operands are int16. A product's result is int16 or int64, and a
contraction's is int64.
"""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from accel.engines.protocol import resized
from accel.fpga.layout import Flag, Opcode, seen_from
from accel.fpga.session import DeviceArray, Session
from accel.rtl.geometry import DATA_BITS, Geometry
from accel.rtl.program import fitted


@dataclass(frozen=True)
class Padded:
    shape: tuple[int, ...]  # without the padding
    array: DeviceArray


class Commands:
    def __init__(self, session: Session, geometry: Geometry) -> None:
        self._session = session
        self._geometry = geometry

    def write(self, values: NDArray[np.int16]) -> Padded:
        shape = self._geometry.padded(values.shape)
        padded = values
        if shape != values.shape:
            padded = np.zeros(shape, np.int16)
            padded[..., : values.shape[-1]] = values
        return Padded(values.shape, self._session.write(padded))

    def read(self, stored: Padded, dtype: DTypeLike | None = None) -> NDArray[Any]:
        return self._session.read(stored.array, dtype)[..., : stored.shape[-1]]

    def part(self, whole: Padded, start: int, shape: tuple[int, ...]) -> Padded:
        """A tensor that begins `start` stored values into another, valid while that one is held."""
        address = whole.array.address + start * whole.array.dtype.itemsize
        return Padded(
            shape, replace(whole.array, shape=self._geometry.padded(shape), address=address)
        )

    def mode_product(
        self,
        tensor: Padded,
        factor: Padded,
        mode: int,
        dtype: type[np.signedinteger],
        **fields: Any,
    ) -> Padded:
        result = self._empty(resized(tensor.shape, mode, factor.shape[1]), dtype)
        self._submit(Opcode.MODE_PRODUCT, tensor, factor, result, mode, factor.shape[1], **fields)
        return result

    def fitted_product(
        self, tensor: Padded, factor: Padded, mode: int, guess: int, slack: int
    ) -> tuple[Padded, int]:
        """In int16, and the shift that the core chose, at which at most `slack` bits go unused."""
        note = self._session.empty((self._geometry.word_bytes,), np.uint8)
        fit = fitted(DATA_BITS - 1, slack, min(guess, self._geometry.max_shift))
        result = self.mode_product(tensor, factor, mode, np.int16, extra=note, **fit)
        return result, self._session.fetch(note).item(0)

    def contract(self, left: Padded, right: Padded, mode: int) -> NDArray[np.signedinteger]:
        """Exact. Of a Gram matrix, the core computes the upper triangle only."""
        result = self._empty((left.shape[mode], right.shape[mode]), np.int64)
        flags = Flag.UPPER if left is right else Flag(0)
        self._submit(Opcode.CONTRACT, left, right, result, mode, right.shape[mode], flags=flags)
        sums = self.read(result)
        return np.where(np.tri(len(sums), dtype=bool), sums.T, sums) if flags else sums

    def inner_product(self, left: Padded, right: Padded) -> int:
        """Exact: the trace of a contraction, with the values folded into rows of one tile."""
        size, width = math.prod(left.array.shape), self._geometry.columns
        body = size - size % width
        total = 0
        for start, shape in ((0, (body // width, width)), (body, (1, size - body))):
            if math.prod(shape):
                sums = self.contract(
                    self.part(left, start, shape), self.part(right, start, shape), 1
                )
                total += sum(sums.diagonal().tolist())
        return total

    def _empty(self, shape: tuple[int, ...], dtype: type[np.signedinteger]) -> Padded:
        return Padded(shape, self._session.empty(self._geometry.padded(shape), dtype))

    def _submit(
        self,
        opcode: Opcode,
        left: Padded,
        right: Padded,
        result: Padded,
        mode: int,
        width: int,
        **fields: Any,
    ) -> None:
        sizes = seen_from(left.array.shape, mode) | {"length": left.shape[mode], "width": width}
        self._session.submit(
            opcode, left=left.array, right=right.array, result=result.array, **sizes, **fields
        )
