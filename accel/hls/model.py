"""Estimated cycles and on-chip memory, from the constants that the C++ is built with.

Nothing here is measured. It assumes that every loop reaches its stated interval, and takes the
latencies below as given.
"""

from collections import Counter
from collections.abc import Callable
from itertools import product
from math import ceil, gcd, log2

from accel.hls import sizes as shared
from accel.hls.sizes import Sizes

BURST_LATENCY = 50  # cycles from asking DDR for a burst to its first beat, or to its response
SINGLE_ACCESS = 4  # cycles for each read or write outside a burst, with many in flight
PIPELINE_DEPTH = 30  # cycles to drain a loop of float arithmetic
ANGLE_LATENCY = 150  # cycles from three entries to a rotation
SWEEPS = 12  # of Jacobi; 10.6 to 13.6 in C simulation, on Gram matrices of 128 from five scans

_ADDRESSING = 40  # cycles to find where a block starts, which takes a division
_COPY_DEPTH = 4  # cycles to drain a loop without arithmetic
_RING_TOTAL = shared.ADD_DISTANCE + 2 * PIPELINE_DEPTH


def mode_product_cycles(sizes: Sizes, outer: int, length: int, inner: int, width: int) -> float:
    def load(rows: int, columns: int, depth: int) -> float:
        factor, tensor = (depth, rows, length, width), (depth, columns, length, inner)
        return max(_read(sizes, *factor), _read(sizes, *tensor))

    return _product_cycles(sizes, width, outer * inner, length, load, inner)


def contract_cycles(sizes: Sizes, outer: int, length: int, inner: int, width: int) -> float:
    def load(rows: int, columns: int, depth: int) -> float:
        left, right = (rows, depth, length, inner), (columns, depth, width, inner)
        return max(_read(sizes, *left), _read(sizes, *right))

    return _product_cycles(sizes, length, width, outer * inner, load, width)


def qr_cycles(sizes: Sizes, length: int, width: int) -> float:
    """For a matrix of full rank; a column that has to be replaced takes twice as long."""
    beats = ceil(length / sizes.lanes)
    projection = BURST_LATENCY + 2 * beats + _RING_TOTAL + PIPELINE_DEPTH
    column = length * (2 * SINGLE_ACCESS + 1) + 3 * BURST_LATENCY + 4 * (beats + _RING_TOTAL)
    return width * (width - 1) * projection + width * column


def eigen_cycles(sizes: Sizes, size: int, count: int) -> float:
    pairs = ceil(size / 2)
    strips = ceil(pairs / sizes.eigen_lanes)
    turns = (pairs * strips + 1) * shared.ROTATE_INTERVAL
    step = strips + _COPY_DEPTH + turns + 2 * PIPELINE_DEPTH + ANGLE_LATENCY
    each_row = size / sizes.lanes + 2 * size + count + 3 * BURST_LATENCY + PIPELINE_DEPTH
    return SWEEPS * (2 * pairs - 1) * step + size * each_row


def memory_bytes(sizes: Sizes) -> dict[str, int]:
    """Each unit's arrays, without the rounding up to whole block RAMs."""
    tiles = sizes.pe_rows + 1 + 2 * 2  # the array's sums, the totals, two double-buffered operands
    return {
        "TTMc": 4 * tiles * sizes.tile**2,
        "QR": 4 * 2 * sizes.max_qr_length,
        "Jacobi": 4 * 2 * sizes.max_rank**2,
    }


def _pieces(length: int, tile: int) -> Counter[int]:
    """How many tiles of each size cover a length."""
    return +Counter({tile: length // tile, length % tile: int(length % tile > 0)})


def _runs(sizes: Sizes, indices: int, fibres: int, length: int, inner: int) -> tuple[float, int]:
    """The contiguous runs of a block of an unfolding, on average, and the stride between them."""
    if inner == 1:
        return fibres, length
    return indices * max(1, 1 + (fibres - gcd(inner, sizes.tile)) / inner), inner


def _read(sizes: Sizes, indices: int, fibres: int, length: int, inner: int) -> float:
    """Each run takes the aligned bursts that cover it, and the bursts overlap."""
    runs, stride = _runs(sizes, indices, fibres, length, inner)
    words = indices * fibres + runs * (sizes.burst_words - gcd(stride, sizes.burst_words))
    return _ADDRESSING + BURST_LATENCY + words / sizes.lanes


def _write(sizes: Sizes, indices: int, fibres: int, length: int, inner: int) -> float:
    runs, stride = _runs(sizes, indices, fibres, length, inner)
    if stride % sizes.burst_words == 0:
        return _read(sizes, indices, fibres, length, inner)
    return _ADDRESSING + runs * BURST_LATENCY + indices * fibres


def _product_cycles(
    sizes: Sizes, height: int, breadth: int, depth: int, load: Callable[..., float], inner: int
) -> float:
    """A block is loaded while the one before it is multiplied and, if it is the last of its sum
    or its tile, joined or stored. `inner` is the result's."""
    blocks = _pieces(depth, sizes.tile)
    sums = ceil(blocks.total() / shared.BLOCKS_PER_SUM)
    total = load(*(min(side, sizes.tile) for side in (height, breadth, depth)))
    tiles = product(_pieces(height, sizes.tile).items(), _pieces(breadth, sizes.tile).items())
    for (rows, down), (columns, across) in tiles:
        slots = rows * ceil(columns / sizes.pe_columns)
        steps = max(slots, shared.ADD_DISTANCE)
        overlapped = sum(
            count * (max(load(rows, columns, k), ceil(k / sizes.pe_rows) * steps) + PIPELINE_DEPTH)
            for k, count in blocks.items()
        )
        # Counted in full, though a slow load would hide some of them.
        join = slots * sizes.join_interval + PIPELINE_DEPTH * (1 + log2(sizes.pe_rows))
        store = _write(sizes, rows, columns, height, inner)
        total += down * across * (overlapped + sums * join + store)
    return total
