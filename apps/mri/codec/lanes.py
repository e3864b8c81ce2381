"""Weighted sums of rows: the one float kernel behind every transform and network.

Each sum is taken in a fixed order, in float32, with separately rounded products. So it is the same
on every machine, which BLAS does not promise. Explicit vectors keep it near BLAS's speed.
"""

import math
from typing import Any

import numpy as np
from llvmlite import ir
from numba import extending, types
from numba.core import cgutils

from accel.jit import inner, outer

LANES = 16
ROWS = 4  # sums that `mix` holds in registers at once
NO_FLOOR = np.float32(-np.inf)
_PANEL = 65 * LANES  # columns that `product` takes at once; not a power of two, for the cache

_VECTOR = ir.VectorType(ir.FloatType(), LANES)

intrinsic: Any = extending.intrinsic  # its stubs miss that callers leave out the first argument


class _LanesType(types.Type):
    pass


@extending.register_model(_LanesType)
class _LanesModel(extending.models.PrimitiveModel):
    def __init__(self, manager: Any, numba_type: Any) -> None:
        super().__init__(manager, numba_type, _VECTOR)


_lanes = _LanesType("lanes")


def _address(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    array = context.make_array(signature.args[0])(context, builder, arguments[0])
    start = arguments[1]
    if context.enable_boundscheck:
        for index in (start, builder.add(start, start.type(LANES - 1))):
            cgutils.do_boundscheck(context, builder, index, array.nitems)
    return builder.bitcast(builder.gep(array.data, [start]), _VECTOR.as_pointer())


@intrinsic
def _load(_: Any, array: Any, start: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(_address(context, builder, signature, arguments), align=4)

    return _lanes(array, types.intp), build


@intrinsic
def _store_at_least(_: Any, array: Any, start: Any, values: Any, floor: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        values, floor = arguments[2:]
        larger = builder.select(builder.fcmp_ordered(">", values, floor), values, floor)
        builder.store(larger, _address(context, builder, signature, arguments), align=4)

    return types.void(array, types.intp, _lanes, _lanes), build


@intrinsic
def _spread(_: Any, value: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        first = builder.insert_element(_VECTOR(None), arguments[0], ir.IntType(32)(0))
        return builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), LANES)(None))

    return _lanes(types.float32), build


@intrinsic
def _add_product(_: Any, total: Any, left: Any, right: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.fadd(arguments[0], builder.fmul(arguments[1], arguments[2]))

    return _lanes(_lanes, _lanes, _lanes), build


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
    floors = _spread(floor)
    for start in range(0, count, LANES):
        i = min(start, count - LANES)
        for r0 in range(0, len(rows), ROWS):
            r1, r2, r3 = min(r0 + 1, last), min(r0 + 2, last), min(r0 + 3, last)
            w0, w1, w2, w3 = weights[r0], weights[r1], weights[r2], weights[r3]
            sum0 = sum1 = sum2 = sum3 = _spread(np.float32(0))
            for j in range(len(taps)):
                values = _load(source, taps[j] + i)
                sum0 = _add_product(sum0, _spread(w0[j]), values)
                sum1 = _add_product(sum1, _spread(w1[j]), values)
                sum2 = _add_product(sum2, _spread(w2[j]), values)
                sum3 = _add_product(sum3, _spread(w3[j]), values)
            _store_at_least(target, rows[r0] + i, sum0, floors)
            _store_at_least(target, rows[r1] + i, sum1, floors)
            _store_at_least(target, rows[r2] + i, sum2, floors)
            _store_at_least(target, rows[r3] + i, sum3, floors)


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
