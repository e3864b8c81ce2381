"""An adaptive range coder for integers. The same calls write a stream and read it: each takes a
value, which a reader ignores, and returns the one in the stream.

A magnitude is a token, coded by the counts of its context, and then plain bits. Contexts come in
families. Within a family, context `level` starts out expecting a mean magnitude that doubles every
`LEVELS_PER_OCTAVE` levels.

The `step_` kernels pass the coder's state along, and the `code_` ones keep it in the coder.
"""

import math
from functools import cache
from typing import Any

import numpy as np

from _appkit.jit import as_int, inlined, inner, leading_zeros, outer

TOKENS = 64  # 0 to 7 stand for themselves; then two for each octave, up to 2**31
PRECISION = 20  # bits of a probability
LEVELS = 96
LEVELS_PER_OCTAVE = 4
UNIT_LEVEL = 36  # expects a mean magnitude of 1
FRACTION = 12  # bits below the point in the means that `level_of` takes

# The first context of each family.
NUMBERS, GAPS, EVEN_LEVELS, ODD_LEVELS, RESIDUALS = (family * LEVELS for family in range(5))
CONTEXTS = 5 * LEVELS
FLAGS = (1 << 12) + 3  # binary contexts

_COUNT = 1 << 10  # what one sighting adds to a count
_PRIOR = 24 * _COUNT
_MEMORY = 8192 * _COUNT  # counts are halved at this total
_LEAST_RANGE = 1 << 32
# Residuals below the first of these contexts are nearly all zero, and from the second often large.
_SPARSE, _WIDE = (RESIDUALS + UNIT_LEVEL + octaves * LEVELS_PER_OCTAVE for octaves in (-3, 2))
_ONE = np.uint64(1)  # an unsigned index spares the test for a negative one

CODE_BYTES = 5  # that the range spans

_CODER = np.dtype(
    [
        ("reading", np.int64),
        ("low", np.int64),  # when reading, the code's distance above the interval's start
        ("range", np.int64),
        ("position", np.int64),
        ("countdown", np.int32, CONTEXTS),
        ("counts", np.int32, (CONTEXTS, TOKENS)),
        ("cumulative", np.int32, (CONTEXTS, TOKENS + 1)),
        ("flags", np.int32, (FLAGS, 2)),  # sightings of 0 and 1
    ]
)
Coder = Any  # a record of _CODER
# Its first four fields. Busy loops `load` them, pass them along in registers, and `store` them.
State = tuple[int, int, int, int]


@inlined
def _bit_length(value: int) -> int:
    return 64 - leading_zeros(as_int(value))


@inlined
def token_of(magnitude: int) -> int:
    if magnitude < 8:
        return magnitude
    plain = _bit_length(magnitude) - 2
    return 2 * plain + 2 + (magnitude >> plain)


@inlined
def level_of(mean: int) -> int:
    """The level for a mean magnitude of `mean` / 2**FRACTION."""
    octave = _bit_length(mean | 4) - 1
    level = LEVELS_PER_OCTAVE * (octave - FRACTION) + (mean >> (octave - 2) & 3) + UNIT_LEVEL
    return min(max(level, 0), LEVELS - 1)


@inlined
def small_level_of(mean: int) -> np.int32:
    """`level_of` a mean below 2**24, by the top bits of a float, which loops can vectorise."""
    quarters = np.float32(np.int32(mean)).view(np.int32) >> 21
    return max(np.int32(quarters - LEVELS_PER_OCTAVE * (127 + FRACTION) + UNIT_LEVEL), np.int32(0))


@inlined
def load(coder: Coder) -> State:
    return coder.reading, coder.low, coder.range, coder.position


@inlined
def store(coder: Coder, state: State) -> None:
    _, coder.low, coder.range, coder.position = state


@inlined
def _narrow(state: State, data: np.ndarray, start: int, width: int) -> State:
    """Keep `width` of the interval, from `start`."""
    reading, low, _, position = state
    if reading:
        low -= start
        while width < _LEAST_RANGE:
            low = low << 8 | (data[np.uint64(position)] if position < len(data) else 0)
            width, position = width << 8, position + 1
    else:
        low += start  # five bytes, one above them that is not yet written, and any carry
        while width < _LEAST_RANGE:
            data[np.uint64(position)], carry, last = low >> 40, low >> 48, position
            while carry:
                last -= 1
                data[last] += 1
                carry = as_int(data[last] == 0)
            low, width, position = (low & (1 << 40) - 1) << 8, width << 8, position + 1
    return reading, low, width, position


@inlined
def _step_bits(state: State, data: np.ndarray, value: int, count: int) -> tuple[State, int]:
    """`count` plain bits, at most 30."""
    reading, low, width, position = state
    width >>= count
    if reading:
        value = min(as_int(np.uint64(low) // np.uint64(width)), (1 << count) - 1)
        low = min(low, (value + 1) * width - 1)  # only damage goes past the interval
    return _narrow((reading, low, width, position), data, value * width, width), value


@inlined
def step_sign(state: State, data: np.ndarray, negative: bool, magnitude: int) -> tuple[State, int]:
    """`magnitude` with its sign: one plain bit, or none for zero. No branch depends on either."""
    reading, low, width, position = state
    count = as_int(magnitude > 0)
    width >>= count
    mask = -(as_int(low >= width if reading else negative) & count)
    start = width & mask
    if reading:
        low = min(low, start + width - 1)
    return _narrow((reading, low, width, position), data, start, width), (magnitude ^ mask) - mask


@inlined
def code_flag(coder: Coder, data: np.ndarray, flag: int, context: int) -> int:
    """0 or 1, by the sightings of its binary context."""
    zeros, ones = coder.flags[context, 0], coder.flags[context, 1]
    split = (coder.range >> PRECISION) * (
        ((4 * zeros + 1) << PRECISION) // (4 * (zeros + ones) + 2)
    )
    if coder.reading:
        flag = as_int(coder.low >= split)
    store(coder, _narrow(load(coder), data, split * flag, coder.range - split if flag else split))
    coder.flags[context, flag] += 1
    if coder.flags[context, 1] > 255 or zeros > 1 << 16 or min(zeros, ones) > 127:
        coder.flags[context, 0] >>= 1
        coder.flags[context, 1] >>= 1
    return flag


@inner
def _refresh(coder: Coder, context: int) -> None:
    """Rebuild a context's probabilities from its counts."""
    counts = coder.counts[context]
    total = 0
    for token in range(TOKENS):
        total += counts[token]
    scale = (((1 << PRECISION) - TOKENS) << 32) // total
    running = 0
    for token in range(TOKENS):
        running += counts[token]
        coder.cumulative[context, token + 1] = (running * scale >> 32) + token + 1
        counts[token] >>= total > _MEMORY
    coder.countdown[context] = total // (12 * _COUNT)


@inlined
def step_magnitude(
    coder: Coder, state: State, data: np.ndarray, magnitude: int, context: int
) -> tuple[State, int]:
    """An integer from 0 to 2**31 - 1."""
    reading, low, width, position = state
    row = np.uint64(context)
    cumulative, unit = coder.cumulative[row], width >> PRECISION
    if reading:
        # Where the token is hard to guess, counting those below it mispredicts no branch.
        low, token = min(low, unit * cumulative[TOKENS] - 1), np.uint64(0)
        if context >= _WIDE:
            quotient = np.int32(np.uint64(low) // np.uint64(unit))
            for first in range(1, 33):
                token += np.uint64(cumulative[first] <= quotient)
        elif not RESIDUALS <= context < _SPARSE:
            for first in range(1, 5):
                token += np.uint64(unit * cumulative[first] <= low)
        while unit * cumulative[token + _ONE] <= low:
            token += _ONE
    else:
        token = np.uint64(token_of(magnitude))
    start = unit * cumulative[token]
    width = unit * cumulative[token + _ONE] - start
    state = _narrow((reading, low, width, position), data, start, width)
    coder.counts[row, token] += _COUNT
    coder.countdown[row] -= 1
    if coder.countdown[row] <= 0:
        _refresh(coder, context)
    small = as_int(token)
    if small < 8 and context < _WIDE:
        return state, small
    count = (small // 2 - 2) * (small >= 8)
    state, rest = _step_bits(state, data, magnitude & ((1 << count) - 1), count)
    return state, (2 + small % 2 if count else small) << count | rest


@inner
def code_magnitude(coder: Coder, data: np.ndarray, magnitude: int, context: int) -> int:
    """`step_magnitude`, for where few are coded."""
    state, magnitude = step_magnitude(coder, load(coder), data, magnitude, context)
    store(coder, state)
    return magnitude


@inlined
def step_signed(
    coder: Coder, state: State, data: np.ndarray, value: int, context: int
) -> tuple[State, int]:
    state, magnitude = step_magnitude(coder, state, data, abs(value), context)
    return step_sign(state, data, value < 0, magnitude)


@outer
def _refresh_all(coder: Coder) -> None:
    for context in range(CONTEXTS):
        _refresh(coder, context)


def _token_starts() -> list[int]:
    """The least magnitude of each token."""
    return [*range(8), *((2 + token % 2) << (token // 2 - 2) for token in range(8, TOKENS))]


@cache
def fresh_coder() -> np.ndarray:
    """Counts for which P(magnitude >= k) is about (1 + k / (8 mean))**-8, and never zero."""
    level = np.arange(LEVELS)[:, None] - UNIT_LEVEL
    mean = np.ldexp(9.0 + 2 * (level % LEVELS_PER_OCTAVE), level // LEVELS_PER_OCTAVE - 3)
    k = np.array([*_token_starts(), math.inf])
    survival = 1 / (1 + k / (8 * mean + 4))
    for _ in range(3):
        survival = survival * survival
    survival[:, 1:] *= np.minimum(1, mean / (1 + mean) / survival[:, 1:2])
    coder = np.zeros(1, _CODER)
    counts = (_PRIOR * (survival[:, :-1] - survival[:, 1:])).astype(np.int32) + 1
    coder["counts"] = np.tile(counts, (CONTEXTS // LEVELS, 1))
    coder["range"] = 1 << 8 * CODE_BYTES
    _refresh_all(coder[0])
    return coder
