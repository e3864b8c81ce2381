"""The fields of a part, written to a range-coded stream or read from one."""

from typing import Any

import numpy as np

from _appkit.jit import outer
from mri.codec.entropy.rangecoder import (
    CODE_BYTES,
    FRACTION,
    NUMBERS,
    Coder,
    fresh_coder,
    level_of,
    load,
    step_signed,
    store,
)
from mri.codec.errors import CorruptPartError


@outer
def _code_numbers(coder: Coder, data: np.ndarray, values: np.ndarray, mean: int) -> None:
    state = load(coder)
    for i in range(len(values)):
        state, values[i] = step_signed(coder, state, data, values[i], NUMBERS + level_of(mean))
        mean += ((abs(values[i]) << FRACTION) + 256 - mean) // min(i + 2, 12)
    store(coder, state)


class Stream:
    """A stream being written or read. Each method takes a value, which a reader ignores, and
    returns the value in the stream."""

    def __init__(self, data: np.ndarray, *, reading: bool) -> None:
        self.data, self.reading = data, reading
        self.coder = fresh_coder().copy()[0]
        self.coder["reading"] = reading

    @classmethod
    def writer(cls, numbers: int) -> "Stream":
        """A stream with room for so many integers. Room that is not used is never paged in."""
        return cls(np.zeros(8 * numbers + 4096, np.uint8), reading=False)

    @classmethod
    def reader(cls, data: bytes) -> "Stream":
        stream = cls(np.frombuffer(data, np.uint8).copy(), reading=True)
        stream.coder["low"] = int.from_bytes(data[:CODE_BYTES].ljust(CODE_BYTES, b"\0"), "big")
        stream.coder["position"] = CODE_BYTES
        return stream

    def numbers(self, values: Any, mean: int = 4) -> np.ndarray:
        """Signed integers of slowly changing size, at first about `mean`."""
        coded = np.array(values, np.int64).reshape(-1)
        _code_numbers(self.coder, self.data, coded, mean << FRACTION)
        return coded

    def number(self, value: int, least: int, most: int) -> int:
        """One integer. A reader refuses it outside of `least` to `most`."""
        coded = int(self.numbers(value - least, max(1, min(most - least, 1 << 14) // 2))[0]) + least
        if not least <= coded <= most:
            raise CorruptPartError(f"a field holds {coded}, outside {least} to {most}")
        return coded

    def scalar(self, value: Any, dtype: Any) -> Any:
        """One number of any type, by its bytes."""
        little = np.dtype(dtype).newbyteorder("<")
        raw = np.array([value], little).view(np.uint8)
        return self.numbers(raw, 64).astype(np.uint8).view(little).item()

    def finish(self) -> bytes:
        """The shortest bytes that read as what was written, given that zeros follow."""
        low, size = int(self.coder["low"]), int(self.coder["position"])
        written = int.from_bytes(self.data[:size].tobytes(), "big")
        code = (written << 16) + -(-low >> 32)
        return code.to_bytes(size + 2, "big")[1:].rstrip(b"\0")
