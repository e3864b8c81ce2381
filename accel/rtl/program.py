"""Lists of commands that are built once, and then run wherever their buffers happen to lie."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from accel.fpga.layout import COMMAND, ElementType, Flag

_BUFFER_SHIFT = 48  # above any real address
_ADDRESSES = slice(COMMAND.fields["left"][1] // 8, COMMAND.fields["extra"][1] // 8 + 1)  # type: ignore[index]
_USUAL = dict.fromkeys(("left_type", "right_type", "result_type"), int(ElementType.INT16))

Command = dict[str, int]


def place(buffer: int, offset: int = 0) -> int:
    """What stands for an address, so many bytes into one of the buffers that `located` gets."""
    return (buffer + 1 << _BUFFER_SHIFT) + offset


def fitted(bits: int, slack: int, guess: int, flags: int = 0) -> Command:
    """The fields that have the core choose a shift, starting from a guess."""
    return {"flags": int(flags | Flag.FIT), "bits": bits, "slack": slack, "shift": max(guess, 0)}


def assembled(commands: Sequence[Command]) -> NDArray[np.void]:
    """A field that is left out is 0, or int16 if it is a type."""
    rows = [_USUAL | command for command in commands]
    table = np.zeros(len(rows), COMMAND)
    for name in COMMAND.names or ():
        table[name] = [row.get(name, 0) for row in rows]
    return table


def located(commands: NDArray[np.void], *buffers: int) -> NDArray[np.void]:
    """A copy with real addresses, given those of the buffers."""
    words = commands.view(np.int64).reshape(len(commands), -1).copy()
    moves = np.array([0, *(address - place(number) for number, address in enumerate(buffers))])
    words[:, _ADDRESSES] += moves[words[:, _ADDRESSES] >> _BUFFER_SHIFT]
    return words.ravel().view(COMMAND)
