"""The register map and command format of every core. Headers, .hwh files and docs come from here.

The host puts a list of commands in memory, writes its address and length to the registers, and
sets START. The core runs the commands in order, each seeing the results of those before it, and
stops at the first that fails. Then it updates the read-only registers and sets DONE.
The HLS core has no `cycles` or `busy`. `capabilities` says which opcodes a core has.
"""

import math
from collections.abc import Sequence
from enum import IntEnum, IntFlag
from typing import NamedTuple

import numpy as np

VERSION = 2  # of this layout; a driver refuses a core that has another
ALIGNMENT = 4096  # bytes; every buffer starts on such a boundary, and is a whole number of them
REGISTER_SPACE = 0x1000  # bytes
LONGEST_LIST = 256  # commands
SCRATCH_ROW = 16  # elements; a whole number of beats on any board


class Register(NamedTuple):
    name: str
    offset: int  # bytes
    bits: int  # a 64-bit register has its low word first
    writable: bool
    meaning: str


# Vitis owns the bytes below 0x20 and the word after each input, and gives each output 16 bytes.
# The first four never move, so that a driver can read the version of any core.
REGISTERS = {
    register.name: register
    for register in (
        Register(
            "control", 0x00, 32, True, "bits 0 to 3: start, done (cleared on read), idle, ready"
        ),
        Register("commands", 0x20, 64, True, "byte address of the command list"),
        Register("count", 0x30, 32, True, "number of commands; 0 only fills in the registers"),
        Register("version", 0x40, 32, False, "version of the registers and commands"),
        Register("board", 0x50, 32, False, "number of the board that the core was sized for"),
        Register("capabilities", 0x60, 32, False, "bit n is set if the core has opcode n"),
        Register("status", 0x70, 32, False, "how the last list ended"),
        Register("completed", 0x80, 32, False, "commands of the last list that succeeded"),
        Register("cycles", 0x90, 64, False, "clock cycles of the last list"),
        Register("busy", 0xA0, 64, False, "those of the cycles in which the array multiplied"),
        Register("identity", 0xC0, 32, False, "which core this is"),
    )
}


class Control(IntFlag):
    START = 1
    DONE = 2
    IDLE = 4
    READY = 8


class Identity(IntEnum):
    HLS = 0x52485346  # "RHSF"
    RTL = 0x52485349  # "RHSI"


class Status(IntEnum):
    OK = 0
    BAD_OPCODE = 1
    BAD_TYPE = 2
    BAD_SIZE = 3
    BAD_ADDRESS = 4
    READ_ERROR = 5
    WRITE_ERROR = 6
    NOT_CONVERGED = 7


class Opcode(IntEnum):
    """Arrays are in C order. From one mode, a tensor of any order is (outer, length, inner)."""

    # left (outer, length, inner) times right (length, width) gives result (outer, width, inner)
    MODE_PRODUCT = 1
    # left (outer, length, inner) with right (outer, width, inner) gives result (length, width)
    CONTRACT = 2
    # result (1) is the sum of squares of left (outer, length, inner)
    SQUARED_NORM = 3
    # the same of left - right
    SQUARED_DISTANCE = 4
    # result (length, width) is Q of left (length, width); extra is scratch of (width, length
    # rounded up to a multiple of SCRATCH_ROW). On the integer core, the rows of result (outer,
    # inner) are those of left made orthonormal, in units of 2^-15. Their first `length` values
    # count, each the low half of an int64 or the sum of two int32, and their norms are at most
    # 2^30. Passes repeat until no row was left shorter than 2^(29 - slack).
    ORTHONORMALISE = 5
    # of left (length, length), extra (length) is the eigenvalues, largest first, and result
    # (length, width) the first vectors
    EIGENVECTORS = 6
    # for `outer` lines of `inner` pixels, a patch of `length` values of left times right (length,
    # width) gives `width` values of result; the steps, runs and gaps say where these lie.
    # Halves round to even, as in ONNX.
    CONVOLVE = 7


class Flag(IntFlag):
    """The HLS core has only the first."""

    TRANSPOSED = 1  # the right operand of a mode product is stored as (width, length)
    UPPER = 2  # a contraction may leave anything below its result's diagonal
    # Run again with another shift, until the largest result has at most `bits` bits and at most
    # `slack` fewer, or the shift is 0. The shift is then written to the word at `extra`.
    FIT = 4
    SAME_SHIFT = 8  # start from the shift of the last product or contraction
    SPLIT = 16  # each int32 of the result is two int16 limbs: its low 15 bits, then the rest
    LIMBS = 32  # left is such limbs, so the result's even columns are shifted by 15 more
    BIAS = 64  # the last two values of each patch are taken to be 1 and 2^14
    LEFT_ON_CHIP = 128  # its address is in the core's own memory, which a basis overwrites
    RESULT_ON_CHIP = 256


class ElementType(IntEnum):
    """Each is named as NumPy names it."""

    FLOAT32 = 0
    INT16 = 3
    INT32 = 5
    INT64 = 6


class Field(NamedTuple):
    name: str
    offset: int  # bytes, little-endian
    dtype: str
    meaning: str


COMMAND_BYTES = 128  # the bytes that no field covers are zero
FIELDS = (
    Field("opcode", 0, "uint32", "what to do"),
    Field("flags", 4, "uint32", "variants of the operation"),
    Field("outer", 8, "uint32", "product of the lengths of the modes before this one"),
    Field("length", 12, "uint32", "length of this mode in the left operand"),
    Field("inner", 16, "uint32", "product of the lengths of the modes after this one"),
    Field("width", 20, "uint32", "the other length of this mode: a rank, or a count of vectors"),
    Field("shift", 24, "uint32", "an integer result is divided by 2 to this power, and rounded"),
    Field("bits", 28, "uint32", "of the largest result besides its sign, with the flag FIT"),
    Field("left", 32, "uint64", "byte address of the left operand"),
    Field("right", 40, "uint64", "byte address of the right operand"),
    Field("result", 48, "uint64", "byte address of the result"),
    Field("extra", 56, "uint64", "byte address of a second result"),
    Field("left_type", 64, "uint32", "element type of the left operand"),
    Field("right_type", 68, "uint32", "element type of the right operand"),
    Field("result_type", 72, "uint32", "element type of the results"),
    Field("slack", 76, "uint32", "bits that may go unused"),
    Field("left_step", 80, "uint32", "words from one pixel's patch to the next"),
    Field("left_line", 84, "uint32", "words from one line's first patch to the next"),
    Field("left_run", 88, "uint32", "words of a patch that lie together"),
    Field("left_gap", 92, "uint32", "words between one run and the next, in two's complement"),
    Field("result_step", 96, "uint32", "the same four, for the values of the result's pixels"),
    Field("result_line", 100, "uint32", "see result_step"),
    Field("result_run", 104, "uint32", "see result_step"),
    Field("result_gap", 108, "uint32", "see result_step"),
    Field("least", 112, "uint32", "a convolution's results are clipped to this, an int16"),
    Field("most", 116, "uint32", "and to this"),
)
COMMAND = np.dtype(
    {
        "names": [field.name for field in FIELDS],
        "formats": [np.dtype(field.dtype).newbyteorder("<") for field in FIELDS],
        "offsets": [field.offset for field in FIELDS],
        "itemsize": COMMAND_BYTES,
    }
)


def seen_from(shape: Sequence[int], mode: int) -> dict[str, int]:
    """The sizes that a command takes for one mode of a tensor."""
    return {
        "outer": math.prod(shape[:mode]),
        "length": shape[mode],
        "inner": math.prod(shape[mode + 1 :]),
    }
