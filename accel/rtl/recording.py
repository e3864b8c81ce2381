"""Turns a plan, written against the engine protocol, into one list of commands.

The core chooses each result's shift itself, and notes it in memory. A command only suggests one,
which is right for smooth data; with a wrong one, that command runs twice.
"""

from __future__ import annotations

import math
from collections import defaultdict
from dataclasses import dataclass, field
from enum import Enum
from functools import cache, lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from accel.engines.protocol import Plan, Traits, resized
from accel.fpga.layout import ElementType, Flag, Opcode, seen_from
from accel.rtl.geometry import BURST_BEATS, LIMB_BITS, UNIT_BITS, Geometry, log2
from accel.rtl.program import Command, assembled, fitted, place
from accel.rtl.scaling import ROUNDOFF

INPUTS, RESULTS, SCRATCH = range(3)  # a recording's buffers
_GRAM_SLACK = 8  # bits; a Gram matrix has many, and takes long to compute again
# One pass of Gram-Schmidt leaves a vector that is so many bits short orthogonal to about 1e-4. A
# direction that weak means an error far above that.
_SHORT_BITS = 14


class Kind(Enum):
    INPUT = 0
    PRODUCT = 1
    GRAM = 2  # in int16 limbs
    IMAGE = 3  # stored by columns; two int32 to add if it came from a Gram matrix, or else int64
    BASIS = 4  # stored by columns
    ENERGY = 5  # the trace of an int64 matrix


@dataclass(eq=False)
class Recorded:
    """A tensor that a command will leave in memory, as integers times a power of two.

    That power is the sum of `exponent`, the operands' powers, and the shift that the core notes.
    """

    kind: Kind
    shape: tuple[int, ...]
    axes: tuple[int, ...]  # the modes, in the order in which they are stored
    dtype: type[np.signedinteger] = np.int16
    operands: tuple[Recorded, ...] = ()
    command: Command = field(default_factory=dict)  # less its addresses and types
    exponent: int = 0
    gathered: frozenset[int] = frozenset()  # modes whose energy a basis has drawn to their start
    stored: tuple[int, ...] = ()  # the shape in memory, and the rest of where it lies
    buffer: int = SCRATCH
    offset: int = 0
    note: int | None = None


class Trace(NamedTuple):
    """The sum of a matrix's diagonal."""

    matrix: Recorded


class Recording(NamedTuple):
    commands: NDArray[np.void]
    sizes: list[int]  # of the buffers, in bytes
    inputs: list[Recorded]
    results: list[Recorded | Trace | None]


class _TooLarge(Exception):
    pass


@lru_cache(32)
def record(
    geometry: Geometry, plan: Plan, shapes: tuple[tuple[int, ...], ...], settings: tuple[int, ...]
) -> Recording | None:
    """For a tensor and matrices of these shapes; None if a basis is too large for the core."""
    orders = [geometry.best_axes(shapes[0]), *[(0, 1)] * (len(shapes) - 1)]
    inputs = [
        Recorded(Kind.INPUT, *pair, buffer=INPUTS) for pair in zip(shapes, orders, strict=True)
    ]
    try:
        results = plan(_Recorder(geometry), inputs, *settings)
    except _TooLarge:
        return None
    wanted = [each.matrix if isinstance(each, Trace) else each for each in results if each]
    tensors = dict.fromkeys(inputs)
    for result in [*wanted[1:], wanted[0]]:  # the first is the plan's last, by a long chain
        _add_after_its_operands(result, tensors)
        result.buffer = RESULTS
        if result.kind is Kind.BASIS:
            result.command["slack"] = _SHORT_BITS
    last_use = {operand: user for user in tensors for operand in user.operands}
    for tensor in tensors:
        if tensor not in last_use:
            _finish(tensor)
    sizes = _lay_out(list(tensors), last_use, geometry)
    commands = [_addressed(tensor) for tensor in tensors if tensor.command]
    return Recording(assembled(commands), sizes, inputs, results)


def _add_after_its_operands(tensor: Recorded, known: dict[Recorded, None]) -> None:
    if tensor not in known:
        for operand in tensor.operands:
            _add_after_its_operands(operand, known)
        known[tensor] = None


def _finish(tensor: Recorded) -> None:
    """Give more bits to a projection that only the host reads."""
    if tensor.kind is Kind.PRODUCT and tensor.operands[1].kind is Kind.BASIS:
        shift = _root_bits(tensor.command["length"]) + 1
        tensor.dtype, tensor.exponent = np.int32, shift
        tensor.command |= {"flags": int(Flag.TRANSPOSED), "shift": shift}


def _lay_out(
    tensors: list[Recorded], last_use: dict[Recorded, Recorded], geometry: Geometry
) -> list[int]:
    """Place each tensor, in scratch where one of its size is no longer needed."""
    sizes, unit = [0, 0, 0], BURST_BEATS * geometry.word_bytes
    spare: dict[int, list[int]] = defaultdict(list)

    def bytes_of(tensor: Recorded) -> int:
        return math.prod(tensor.stored) * np.dtype(tensor.dtype).itemsize

    def take(buffer: int, size: int) -> int:
        if buffer == SCRATCH and spare[size]:
            return spare[size].pop()
        offset, sizes[buffer] = sizes[buffer], sizes[buffer] + -(-size // unit) * unit
        return offset

    for tensor in tensors:
        tensor.stored = tensor.stored or _stored(tensor, geometry)
        tensor.offset = take(tensor.buffer, bytes_of(tensor))
        if tensor.command.get("flags", 0) & Flag.FIT:
            tensor.note = take(RESULTS, geometry.word_bytes)
        for operand in dict.fromkeys(tensor.operands):
            if operand.buffer == SCRATCH and last_use[operand] is tensor:
                spare[bytes_of(operand)].append(operand.offset)
    return sizes


def _stored(tensor: Recorded, geometry: Geometry) -> tuple[int, ...]:
    return geometry.padded([tensor.shape[mode] for mode in tensor.axes])


def _addressed(tensor: Recorded) -> Command:
    command = {} if tensor.note is None else {"extra": place(RESULTS, tensor.note)}
    named = zip(("result", "left", "right"), (tensor, *tensor.operands), strict=False)
    for name, each in named:
        command[name] = place(each.buffer, each.offset)
        command[f"{name}_type"] = ElementType[np.dtype(each.dtype).name.upper()]
    return command | tensor.command


def _root_bits(count: int) -> int:
    """Of the square root, rounded up."""
    return ((count - 1).bit_length() + 1) // 2


class _Recorder:
    """Each tensor is taken to fill its 16 bits."""

    traits = Traits(np.float32, ROUNDOFF)

    def __init__(self, geometry: Geometry) -> None:
        self._geometry = geometry
        self._grams: dict[Recorded, Recorded] = {}  # by tensor
        self.mode_product = cache(self._mode_product)  # one that is asked for twice runs once

    def _mode_product(self, tensor: Recorded, factor: Recorded, mode: int) -> Recorded:
        (length, width), operands = factor.shape, (tensor, factor)
        flags = Flag.TRANSPOSED if factor.kind is Kind.BASIS else Flag(0)
        command = {"opcode": Opcode.MODE_PRODUCT, "width": width}
        if tensor.kind is Kind.GRAM:  # which is symmetric, so that its rows serve
            limbs = 2 * self._geometry.padded([length])[0]
            command |= {
                "outer": 1,
                "length": length,
                "inner": limbs,
                "left_type": ElementType.INT16,
            }
            # Each image is about as large as the last, the command before Gram-Schmidt's.
            flags |= Flag.LIMBS | (Flag.SAME_SHIFT if flags else Flag(0))
            command |= fitted(UNIT_BITS - _root_bits(length), 1, _root_bits(length), flags)
            image = Recorded(Kind.IMAGE, factor.shape, (1, 0), np.int32, operands, command)
            image.exponent, image.stored = LIMB_BITS, (width, limbs // 2, 2)
            return image
        if width > length:
            command |= fitted(15, 2, 15, flags)
        else:
            # Each projection leaves fewer bits for most entries, so waste matters more.
            command |= fitted(15, 1 if tensor.gathered else 2, 14 + _root_bits(length), flags)
        command |= self._sizes(tensor, mode)
        product = Recorded(Kind.PRODUCT, resized(tensor.shape, mode, width), tensor.axes)
        product.operands, product.command = operands, command
        product.gathered = tensor.gathered | {mode}
        return product

    def contract(self, left: Recorded, right: Recorded, mode: int) -> Recorded:
        shape = left.shape[mode], right.shape[mode]
        command = {"opcode": Opcode.CONTRACT, "width": shape[0]} | self._sizes(right, mode)
        terms = math.prod(n for m, n in enumerate(left.shape) if m not in {mode, *left.gathered})
        if left is right:
            command |= fitted(2 * LIMB_BITS, _GRAM_SLACK, (terms - 1).bit_length(), Flag.SPLIT)
            self._grams[left] = Recorded(Kind.GRAM, shape, (0, 1), np.int32, (left, left), command)
            return self._grams[left]
        guess = log2(terms) + _root_bits(shape[0])
        command |= fitted(UNIT_BITS - _root_bits(shape[0]), 2, guess)
        return Recorded(Kind.IMAGE, shape, (1, 0), np.int64, (right, left), command)

    def squared_norm(self, tensor: Recorded) -> Trace:
        if tensor in self._grams:
            return Trace(self._grams[tensor])
        lanes = self._geometry.lanes  # the tensor is folded into rows of a word
        words = math.prod(_stored(tensor, self._geometry)) // lanes
        command = {"opcode": Opcode.CONTRACT, "outer": words, "inner": 1}
        command |= {"length": lanes, "width": lanes}
        return Trace(Recorded(Kind.ENERGY, (lanes,) * 2, (0, 1), np.int64, (tensor,) * 2, command))

    def orthonormalise(self, matrix: Recorded) -> Recorded:
        length, width = matrix.shape
        if not self._geometry.holds_basis(length, width):
            raise _TooLarge
        command = {
            "opcode": Opcode.ORTHONORMALISE,
            "outer": width,
            "length": length,
            "width": width,
        }
        # One pass is enough to start another power step from.
        command |= {"inner": self._geometry.padded([length])[0], "slack": UNIT_BITS}
        return Recorded(Kind.BASIS, matrix.shape, (1, 0), np.int16, (matrix,), command, -15)

    def _sizes(self, tensor: Recorded, mode: int) -> Command:
        sizes = seen_from(_stored(tensor, self._geometry), tensor.axes.index(mode))
        return sizes | {"length": tensor.shape[mode]}
