"""Weighted sums of rows: the float kernel behind every transform.

Each sum is taken in a fixed order, in float32, with separately rounded products. So it is the same
on every machine, which BLAS does not promise. Explicit vectors keep it near BLAS's speed.
"""

import math

import numpy as np

from _appkit.jit import inner, outer
from mri.codec.arrays.lanes import LANES, larger, load, spread, store

ROWS = 4  # sums that `mix` holds in registers at once
NO_FLOOR = np.float32(-np.inf)
_PANEL = 65 * LANES  # columns that `product` takes at once; not a power of two, for the cache


@inner
def whole_lanes(count: int) -> int:
    return (count + LANES - 1) & -LANES


@outer
def mix(
    source: np.ndarray,
    taps: np.ndarray,
    weights: np.ndarray,
    target: np.ndarray,
    rows: np.ndarray,
    count: int,
    floor: float,
) -> None:
    """target[rows[r] + i] = max(floor, Σ_j weights[r, j] source[taps[j] + i]), for i < count."""
    last = len(rows) - 1
    if count < LANES:
        for r in range(len(rows)):
            for i in range(count):
                total = np.float32(0)
                for j in range(len(taps)):
                    total += weights[r, j] * source[taps[j] + i]
                target[rows[r] + i] = total if total > floor else floor
        return
    for start in range(0, count, LANES):
        i = min(start, count - LANES)
        for r0 in range(0, len(rows), ROWS):
            r1, r2, r3 = min(r0 + 1, last), min(r0 + 2, last), min(r0 + 3, last)
            w0, w1, w2, w3 = weights[r0], weights[r1], weights[r2], weights[r3]
            sum0 = sum1 = sum2 = sum3 = spread(0)
            for j in range(len(taps)):
                values = load(source, taps[j] + i)
                sum0 = sum0 + w0[j] * values
                sum1 = sum1 + w1[j] * values
                sum2 = sum2 + w2[j] * values
                sum3 = sum3 + w3[j] * values
            store(target, rows[r0] + i, larger(sum0, floor))
            store(target, rows[r1] + i, larger(sum1, floor))
            store(target, rows[r2] + i, larger(sum2, floor))
            store(target, rows[r3] + i, larger(sum3, floor))


def product(matrix: np.ndarray, array: np.ndarray, out: np.ndarray | None = None) -> np.ndarray:
    """`matrix` times the first axis of `array`, summed in the order of that axis.

    `out` is C-ordered float32, and may start where `array` does.
    """
    count = math.prod(array.shape[1:])
    source = array.reshape(len(array), count)
    out = np.empty((len(matrix), *array.shape[1:]), np.float32) if out is None else out
    weights, target = np.array(matrix, np.float32, order="C"), out.reshape(-1)
    width = min(count, _PANEL * (64 // max(len(source), 1) | 1))
    panel = np.empty((len(source), width), np.float32)
    taps, rows = np.arange(len(source)) * width, np.arange(len(out)) * count
    for start in range(0, count, width):
        used = min(width, count - start)
        panel[:, :used] = source[:, start : start + used]
        mix(panel.reshape(-1), taps, weights, target[start:], rows, used, NO_FLOOR)
    return out
