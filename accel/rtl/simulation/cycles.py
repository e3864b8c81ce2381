"""The cycles that a command takes, from the core's geometry and the memory's latency.

The model follows the core step by step, not cycle by cycle: a step's operands are loaded once
their buffer halves are free, and its tiles run once they are loaded.
"""

from collections import deque
from functools import lru_cache
from itertools import product
from typing import Any, NamedTuple

import numpy as np

from accel.fpga.layout import COMMAND_BYTES, ElementType, Flag, Opcode
from accel.rtl.geometry import BURST_BEATS, WIDE_BEATS, Geometry, log2
from accel.rtl.simulation.memory import Conditions

# Depths of the pipelines, in cycles.
_DECODING = 16  # besides the bits of its multiplications
_REQUESTING = 8  # from a free half to its first address
_STARTING = 7  # from a step's last beat to its first multiplication
_CHOOSING_TILE = 4
_CHOOSING_STEP = 8
_RESTING = 4  # from one tile's last word to the next tile's capture
_WRITING = 18  # from a tile's last word to the end of the command, but for the memory's reply
_MEASURING = 30  # a fitted result's bits, about
_ON_CHIP = Conditions(latency=5)  # the memory of maps, as if it were behind a port
_EACH_PIVOT = 66  # of Gram-Schmidt: its pipelines and its square root, besides the adder trees


class View(NamedTuple):
    """A matrix in memory, whose rows are segments of `pitch` words, `stride` words apart."""

    pitch: int
    stride: int
    step: int  # from row to row
    transposed: bool = False
    on_chip: bool = False


class Job(NamedTuple):
    m: int
    n: int
    k: int
    rows: View
    columns: View
    result: View
    beats: int  # for each word of the result
    upper: bool
    lines: int = 1


class Estimate(NamedTuple):
    cycles: int
    busy: int  # cycles in which the array multiplies
    bytes_moved: int  # on chip too


def job_of(command: Any, geometry: Geometry) -> Job:
    """The matrix product that the decoder makes of a command."""
    outer, length, inner, width = (int(command[n]) for n in ("outer", "length", "inner", "width"))
    beats = np.dtype(ElementType(command["result_type"]).name.lower()).itemsize // 2
    contracting, last_mode = command["opcode"] == Opcode.CONTRACT, inner == 1

    def view(rows: int, size: int, transposed: bool = False, beats: int = 1) -> View:
        pitch = geometry.words(size) * beats
        return View(pitch, rows * pitch, pitch, transposed)

    def tensor(rows: int, transposed: bool = False, beats: int = 1) -> View:
        return view(rows, rows if last_mode else inner, transposed, beats)

    def patches(name: str, transposed: bool, flag: Flag) -> View:
        run, gap, step = (int(command[f"{name}_{field}"]) for field in ("run", "gap", "step"))
        return View(run, (run + gap) % 2**32, step, transposed, bool(command["flags"] & flag))

    if command["opcode"] == Opcode.CONVOLVE:
        left = patches("left", True, Flag.LEFT_ON_CHIP)
        result = patches("result", False, Flag.RESULT_ON_CHIP)
        return Job(inner, width, length, left, view(length, width), result, beats, False, outer)
    if contracting:
        views = (tensor(length, not last_mode), tensor(width, not last_mode))
        upper = bool(command["flags"] & Flag.UPPER)
        result = view(length, width, beats=beats)
        return Job(length, width, outer * inner, *views, result, beats, upper)
    factor, result = view(length, width), tensor(width, beats=beats)
    if command["flags"] & Flag.TRANSPOSED:
        factor = view(width, length, True)
    if last_mode:
        return Job(outer, width, length, tensor(length, True), factor, result, beats, False)
    return Job(width, outer * inner, length, factor, tensor(length), result, beats, False)


def estimate(command: Any, geometry: Geometry, memory: Conditions, runs: int = 1) -> Estimate:
    """For one command, given as anything that has its fields by name.

    It `runs` more than once to fit a shift, or to finish a basis.
    """
    decoding = COMMAND_BYTES // geometry.word_bytes + geometry.length_bits + _DECODING
    started = decoding + memory.latency
    if command["opcode"] == Opcode.ORTHONORMALISE:
        cycles, busy, words = _gram_schmidt(command, geometry, memory, runs)
    else:
        cycles, busy, words = (
            runs * n for n in _product(job_of(command, geometry), geometry, memory)
        )
    if command["flags"] & Flag.FIT:
        cycles, words = cycles + runs * _MEASURING + memory.latency, words + 1
    return Estimate(started + cycles, busy, words * geometry.word_bytes + COMMAND_BYTES)


def _gram_schmidt(
    command: Any, geometry: Geometry, memory: Conditions, passes: int
) -> tuple[int, int, int]:
    rank, length = int(command["outer"]), int(command["length"])
    groups, words = (
        -(-length // geometry.basis_lanes),
        (WIDE_BEATS + 1) * rank * geometry.words(length),
    )
    each = (rank + 7) * groups + _EACH_PIVOT + 2 * log2(geometry.basis_lanes)
    return words + 2 * memory.latency + passes * rank * each, 0, words


def _product(job: Job, geometry: Geometry, memory: Conditions) -> tuple[int, int, int]:
    """Its cycles, those in which the array multiplies, and the words that it moves."""
    freed = deque([0.0] * 2 * geometry.ways)  # when each half can be filled again
    port_free = [[0.0, 0.0] for _ in range(geometry.ways)]
    summed = drained = 0.0
    busy = words = 0
    steps = product(
        range(job.lines),
        _pieces(job.m, geometry.block_rows),
        _pieces(job.n, geometry.block_columns),
        _pieces(job.k, geometry.depth),
    )
    for number, (_, (row, m), (column, n), (first_k, k)) in enumerate(steps):
        ports, asked = port_free[number % geometry.ways], freed.popleft() + _REQUESTING
        for side, (view, size) in enumerate(((job.rows, m), (job.columns, n))):
            rows, across = (size, k) if view.transposed else (k, size)
            burst, duration = _transfer(view, rows, geometry.words(across), memory)
            ports[side] = max(ports[side], asked + burst + _behind(view, memory).latency) + duration
            words += rows * geometry.words(across)
        complete = first_k + k == job.k
        diagonal = column - row if job.upper and not complete else None
        summed = max(summed + max(0, _CHOOSING_STEP - k), max(ports) + _STARTING)
        for drain in _drains(job, geometry, memory, m, n, complete, diagonal):
            summed = max(summed + max(k, _CHOOSING_TILE), drained + _RESTING)
            drained = summed + drain
            busy += k
        freed.append(summed)
    words += job.lines * job.m * geometry.words(job.n) * job.beats
    return round(drained + _WRITING + _behind(job.result, memory).latency), busy, words


def _behind(view: View, memory: Conditions) -> Conditions:
    return _ON_CHIP if view.on_chip else memory


def _pieces(length: int, piece: int) -> list[tuple[int, int]]:
    return [(start, min(piece, length - start)) for start in range(0, length, piece)]


@lru_cache
def _transfer(view: View, rows: int, words: int, memory: Conditions) -> tuple[float, float]:
    """The mean burst of a rectangle, and the cycles that a port takes over it."""
    segment, offset = np.divmod(np.arange(words), view.pitch)
    addresses = np.arange(rows)[:, None] * view.step + segment * view.stride + offset
    bursts = np.count_nonzero((offset == 0) | (addresses % BURST_BEATS == 0))
    beats, memory = rows * words, _behind(view, memory)
    return beats / bursts, max(beats, (bursts * memory.latency + beats) / memory.open_bursts)


@lru_cache
def _drains(
    job: Job,
    geometry: Geometry,
    memory: Conditions,
    m: int,
    n: int,
    complete: bool,
    diagonal: int | None,
) -> list[float]:
    """The cycles that each tile of a step takes to leave the array.

    A tile that lies below `diagonal` is left out, unless it is the last.
    """
    drains: list[float] = []
    chain_row = geometry.columns // geometry.lanes
    for (column, columns), (row, rows) in product(
        _pieces(n, geometry.columns), _pieces(m, geometry.rows)
    ):
        is_last = (row + rows, column + columns) == (m, n)
        if diagonal is not None and row >= diagonal + column + geometry.columns and not is_last:
            continue
        words = geometry.words(columns)
        shifting = (rows - 1) * chain_row + words
        if complete:
            writing = _transfer(job.result, rows, words * job.beats, memory)[1]
            drains.append(max(shifting + rows * words * (job.beats - 1) + 2, writing - _RESTING))
        else:
            drains.append(shifting)
    return drains
