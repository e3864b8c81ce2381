"""Adaptive rANS (Duda, 2013) for flags, and for integers around a prediction.

Four states take turns, so that one symbol need not wait for the one before, and a token is found
by one vector comparison. As with the range coder, the same calls write and read. rANS is written
backwards, so a writer only notes each symbol's interval, and `finish` codes them all.
"""

from functools import cache
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types

from _appkit.jit import as_int, inlined, inner, outer, trailing_zeros
from mri.codec.arrays.lanes import LANES, aligned_zeros, intrinsic, load, positives, read, repeated

LEVELS = 84  # level l expects errors of about 2 ** ((l - UNIT_LEVEL) / 4)
UNIT_LEVEL = 12
PHASES = 4  # of the prediction between two integers
KINDS = 2  # sets of contexts
ODDS = 64  # flag context c starts out with odds of about 2 ** ((c - EVEN_ODDS) / 3) for a 1
EVEN_ODDS = 32
PLAIN_FLAGS = 8  # further contexts, which start out even
VALUE_BITS = 22

_PRECISION = 15
_WHOLE = 1 << _PRECISION
_BOUNDS = 64  # of a context: the start of each token's interval, and the end of the last
_ZERO, _ESCAPE = 31, _BOUNDS - 2  # tokens
_FIRST_SHIFTED = 20  # from this level on, a token covers 2, 4, 8... integers
_CONTEXTS = KINDS * LEVELS * PHASES
_COUNT = 1 << 8  # what one sighting adds to a count
_PRIOR = 96 * _COUNT
_MEMORY = 8192 * _COUNT  # counts are halved at this total
_FINER = 7  # bits that a flag's probability keeps below the precision; it moves by 2 ** -_FINER
_STATES = 4
_LEAST_STATE = 1 << 31
_SYMBOLS_PER_VALUE = 5  # at most: two flags, the escape, and a value in two halves

_TABLES = np.dtype(
    [
        ("bounds", np.uint16, _CONTEXTS * _BOUNDS),
        ("counts", np.int32, (_CONTEXTS, _BOUNDS)),  # the last of each is its countdown
        # What `code_group` is told of each lane, and its value.
        ("odds", np.int32, LANES),  # a flag's context; at 0 the background gets no flag
        ("quarters", np.int32, LANES),  # the value is expected at (quarters - 1.5) / 4
        ("levels", np.int32, LANES),
        ("values", np.int32, LANES),
        ("cursor", np.int64, _STATES + 2),
        ("flags", np.int32, ODDS + PLAIN_FLAGS),  # the probabilities of a 1
    ]
)
Tables = Any  # a record of _TABLES
Cursor = tuple[int, ...]  # whether it reads, its place in the words, and the states, the next first


@intrinsic
def _count_up_to(_: Any, bounds: Any, start: Any, slot: Any) -> Any:
    """How many of the _BOUNDS bounds from `start` on are at most `slot`."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        vector = ir.VectorType(ir.IntType(16), _BOUNDS)
        row = read(context, builder, bounds, arguments[0], arguments[1], vector)
        slots = repeated(builder, builder.trunc(arguments[2], vector.element), _BOUNDS)
        return builder.ctpop(
            builder.bitcast(builder.icmp_unsigned("<=", row, slots), ir.IntType(64))
        )

    return types.int64(bounds, types.intp, types.int64), build


@inlined
def _resume(tables: Tables, reading: int) -> Cursor:
    kept = tables.cursor
    return reading, kept[1], kept[2], kept[3], kept[4], kept[5]


@inlined
def _pause(tables: Tables, cursor: Cursor) -> None:
    kept = tables.cursor
    _, kept[1], kept[2], kept[3], kept[4], kept[5] = cursor


@inlined
def _step(
    cursor: Cursor, words: np.ndarray, start: int, width: int, plain: int, count: int
) -> tuple[Cursor, int]:
    """One symbol: an interval of the slots, then `count` `plain` bits, at most 16."""
    reading, place, state, second, third, fourth = cursor
    if reading:
        state = width * (state >> _PRECISION) + (state & _WHOLE - 1) - start
        plain, state = state & (1 << count) - 1, state >> count
        short = as_int(state < _LEAST_STATE)
        state = state << 32 * short | words[np.uint64(min(place, len(words) - 1))] & -short
        place += short
    else:
        words[np.uint64(place)] = start << 16 | width
        words[np.uint64(place + 1)] = plain << 8 | count
        place += 2
    return (reading, place, second, third, fourth, state), plain


@inlined
def _step_flag(
    tables: Tables, cursor: Cursor, words: np.ndarray, flag: int, context: int
) -> tuple[Cursor, int]:
    likely = tables.flags[np.uint64(context)]
    split = likely >> _FINER | 1
    if cursor[0]:
        flag = as_int(cursor[2] & _WHOLE - 1 < split)
    tables.flags[np.uint64(context)] += (-flag & (_WHOLE << _FINER) - 1) - likely >> _FINER
    start, nothing = split & flag - 1, as_int(0)
    width = split + (_WHOLE - 2 * split & flag - 1)
    return _step(cursor, words, start, width, nothing, nothing)[0], flag


@inner
def _refresh(tables: Tables, context: int) -> None:
    """Rebuild a context's intervals from its counts."""
    counts, bounds = tables.counts[context], tables.bounds[context * _BOUNDS + 1 :]
    total = running = 0
    for token in range(_BOUNDS - 1):
        total += counts[token]
    scale = (_WHOLE - _BOUNDS + 1 << 32) // total + 1
    for token in range(_BOUNDS - 1):
        running += counts[token]
        bounds[token] = (running * scale >> 32) + token + 1
        counts[token] >>= total > _MEMORY
    counts[_BOUNDS - 1] = total // (8 * _COUNT)


@inlined
def _step_value(
    tables: Tables, cursor: Cursor, words: np.ndarray, lane: Any, kind: int
) -> tuple[Cursor, int]:
    value, quarters = as_int(tables.values[lane]), as_int(tables.quarters[lane])
    level = as_int(tables.levels[lane])
    shift = max((level - _FIRST_SHIFTED >> 2) + 1, 0)
    context = (kind * PHASES + (quarters & (0 if shift else PHASES - 1))) * LEVELS + level
    least, row = (quarters >> 2) - (2 * _ZERO + 1 << shift >> 1), context * _BOUNDS
    if cursor[0]:
        token = _count_up_to(tables.bounds, row, cursor[2] & _WHOLE - 1) - 1
    else:
        token = as_int(min(np.uint64(value - least >> shift), np.uint64(_ESCAPE)))
    start = as_int(tables.bounds[np.uint64(row + token)])
    width = tables.bounds[np.uint64(row + token + 1)] - start
    counts = tables.counts[np.uint64(context)]
    counts[np.uint64(token)] += _COUNT
    counts[_BOUNDS - 1] -= 1
    if counts[_BOUNDS - 1] <= 0:
        _refresh(tables, context)
    cursor, rest = _step(cursor, words, start, width, value - least & (1 << shift) - 1, shift)
    if token != _ESCAPE:
        return cursor, least + (token << shift) + rest
    start, width, half = as_int(0), as_int(_WHOLE), as_int(VALUE_BITS // 2)
    cursor, high = _step(cursor, words, start, width, value >> half, half)
    cursor, low = _step(cursor, words, start, width, value & (1 << half) - 1, half)
    return cursor, high << half | low


@inlined
def _code_lanes(
    tables: Tables, cursor: Cursor, words: np.ndarray, live: int, doubtful: int, background: int
) -> None:
    left = doubtful
    while left:
        lane, left = np.uint64(trailing_zeros(left)), left & left - 1
        flag = as_int(tables.values[lane] == background)
        cursor, flag = _step_flag(tables, cursor, words, flag, as_int(tables.odds[lane]))
        live ^= flag << as_int(lane)
    while live:
        lane, live = np.uint64(trailing_zeros(live)), live & live - 1
        kind = doubtful >> as_int(lane) & 1
        cursor, tables.values[lane] = _step_value(tables, cursor, words, lane, kind)
    _pause(tables, cursor)


@inner
def code_group(tables: Tables, words: np.ndarray, lanes: int, background: int) -> None:
    """The values of the lanes whose bits are set, each below 2 ** VALUE_BITS: first whether it is
    the background, where that is in doubt. A reader's start as the background."""
    doubtful = lanes & positives(load(tables.odds, 0))
    if tables.cursor[0]:  # so that each way is compiled without the other
        _code_lanes(tables, _resume(tables, as_int(1)), words, lanes, doubtful, background)
    else:
        _code_lanes(tables, _resume(tables, as_int(0)), words, lanes, doubtful, background)


@inlined
def code_flag(tables: Tables, words: np.ndarray, flag: int, context: int) -> int:
    cursor, flag = _step_flag(tables, _resume(tables, tables.cursor[0]), words, flag, context)
    _pause(tables, cursor)
    return flag


@outer
def _code_backwards(words: np.ndarray, states: np.ndarray) -> int:
    """Replace the noted symbols by their code, which ends where they did. Returns its start."""
    place = len(words)
    for i in range(len(words) // 2 - 1, -1, -1):
        interval, plain = as_int(words[2 * i]), as_int(words[2 * i + 1])
        state, width, count = states[i & _STATES - 1], interval & 0xFFFF, plain & 0xFF
        full = as_int(state >> 63 - _PRECISION - count >= width)
        words[np.uint64(place - 1)] = state & 0xFFFFFFFF
        place -= full
        state = state >> 32 * full << count | plain >> 8
        quotient = as_int(state / width + 0.5)  # faster than `//`, and at most 1 too large
        quotient -= quotient * width > state
        states[i & _STATES - 1] = state + quotient * (_WHOLE - width) + (interval >> 16)
    return place


@outer
def _refresh_all(tables: Tables) -> None:
    for context in range(_CONTEXTS):
        _refresh(tables, context)


def student(t: Any, sqrt: Any = np.sqrt) -> Any:
    """The distribution function of Student's t with six degrees of freedom."""
    square = 6 + t * t
    rest = 6 / square
    return 0.5 + t / sqrt(square) * (0.5 + rest * (0.25 + 0.1875 * rest))


@cache
def _fresh_tables() -> np.ndarray:
    phase, level, edge = np.ogrid[:PHASES, :LEVELS, : _ESCAPE + 1]
    shift = np.maximum((level - _FIRST_SHIFTED) // 4 + 1, 0)
    deviation = np.ldexp(9.0 + 2 * (level % 4), (level - UNIT_LEVEL) // 4 - 3 - shift)
    below = student((edge - _ZERO - 0.5 - (shift == 0) * (phase - 1.5) / 4) / deviation)
    shares = np.diff(below, append=below[..., :1] + 1).reshape(-1, _BOUNDS - 1)
    tables = np.zeros(1, _TABLES)
    tables["counts"][0, :, :-1] = np.tile(np.floor(_PRIOR * shares) + 1, (KINDS, 1))
    steps = np.append(np.arange(ODDS) - EVEN_ODDS, [0] * PLAIN_FLAGS)
    odds = np.ldexp(7.0 + 2 * (steps % 3), steps // 3)
    tables["flags"] = np.floor((_WHOLE << _FINER) * odds / (odds + 6))
    _refresh_all(tables[0])
    return tables


class RansStream:
    """The tables and the words that the kernels above work on."""

    def __init__(self, words: np.ndarray, cursor: list[int]) -> None:
        tables = aligned_zeros(_TABLES.itemsize // 4).view(_TABLES)
        tables[:] = _fresh_tables()
        self.words, self.tables = words, tables[0]
        self.tables["cursor"][: len(cursor)] = cursor

    @classmethod
    def writer(cls, values: int) -> "RansStream":
        """With room for so many values. Room that is not used is never paged in."""
        return cls(np.empty(2 * _SYMBOLS_PER_VALUE * values, np.uint32), [False])

    @classmethod
    def reader(cls, data: bytes) -> "RansStream":
        whole = data.ljust(max(len(data) // 4 + 1, 2 * _STATES + 1) * 4, b"\0")
        states = np.frombuffer(whole, "<i8", _STATES).tolist()
        return cls(np.frombuffer(whole, "<u4").astype(np.uint32), [True, 2 * _STATES, *states])

    def finish(self) -> bytes:
        states = np.full(_STATES, _LEAST_STATE, np.int64)
        noted = self.words[: self.tables["cursor"][1]]
        start = _code_backwards(noted, states)
        return states.astype("<i8").tobytes() + noted[start:].astype("<u4").tobytes()
