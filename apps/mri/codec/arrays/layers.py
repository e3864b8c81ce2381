"""What the codec's integer networks share: unrolled sums, and weights laid out for them.

Inputs and hidden units are int16, two to a lane. Weights are whole multiples of 1 / WEIGHT_ONE.
"""

import itertools
from functools import cache, reduce
from pathlib import Path
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types

from _appkit.jit import inlined
from mri.codec.arrays.lanes import (
    FLOATS,
    INTEGERS,
    LANES,
    VECTOR,
    Lanes,
    intrinsic,
    larger,
    magnitude,
    on_vectors,
    read,
    repeated,
    smaller,
    store,
)

WEIGHT_ONE = 1024
AT_ONCE = 8  # hidden units that are summed side by side
_LARGEST_UNIT = (1 << 15) - 1
_ONE_INTEGER = ir.VectorType(ir.IntType(32), 1)


@cache
def load_layers(path: Path, dtype: type = np.int64) -> dict[str, np.ndarray]:
    with np.load(path) as stored:
        return {name: stored[name].astype(dtype) for name in stored.files}


def paired(constants: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """For a `weigher`, from each sum's constant and the weights (input, sum)."""
    pairs = weights[::2] & 0xFFFF | weights[1::2] << 16
    return np.vstack([constants, pairs]).T.astype(np.int32).ravel()


@intrinsic
def pair(_: Any, first: Any, second: Any) -> Any:
    """Two vectors, cut towards zero to int16, side by side in the bits of one."""

    def build(builder: Any, a: Any, b: Any) -> Any:
        low = builder.and_(builder.fptosi(a, INTEGERS), INTEGERS(0xFFFF))
        high = builder.shl(builder.fptosi(b, INTEGERS), INTEGERS(16))
        return builder.bitcast(builder.or_(low, high), FLOATS)

    return VECTOR(VECTOR, VECTOR), on_vectors(build)


def pooler(sizes: list[int]) -> Any:
    """An unrolled function of (array, start, offsets): for each run of so many offsets, the sum of
    the magnitudes of the vectors there, times one over their number."""

    @intrinsic
    def pools(_: Any, array: Any, start: Any, offsets: Any) -> Any:
        def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            def size(tap: int) -> Any:
                index, one = ir.IntType(64)(tap), ir.VectorType(ir.IntType(64), 1)
                offset = read(context, builder, offsets, arguments[2], index, one)
                place = builder.add(arguments[1], builder.bitcast(offset, one.element))
                return magnitude(
                    builder, read(context, builder, array, arguments[0], place, FLOATS)
                )

            taps = map(size, itertools.count())
            means = [
                builder.fmul(reduce(builder.fadd, itertools.islice(taps, n)), FLOATS(1 / n))
                for n in sizes
            ]
            return context.make_tuple(builder, signature.return_type, means)

        return types.UniTuple(VECTOR, len(sizes))(array, types.intp, offsets), build

    return pools


def weigher(sums: int, terms: int) -> Any:
    """An unrolled function of (weights, start, pairs): so many weighted sums of so many vectors of
    `pair`s. They are taken in int32, which processors do at least twice as fast as float32.

    `weights` is `paired`, and `start` the number of the first sum.
    """

    @intrinsic
    def weigh(_: Any, weights: Any, start: Any, pairs: Any) -> Any:
        def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            def weight(k: int, j: int) -> Any:
                first = builder.mul(arguments[1], arguments[1].type(terms + 1))
                index = builder.add(first, first.type(k * (terms + 1) + j))
                one = read(context, builder, weights, arguments[0], index, _ONE_INTEGER)
                return repeated(builder, builder.bitcast(one, INTEGERS.element), LANES)

            totals = [weight(k, 0) for k in range(sums)]
            for j in range(terms):
                index = arguments[1].type(j * LANES)
                values = read(context, builder, pairs, arguments[2], index, INTEGERS)
                for k in range(sums):
                    totals[k] = builder.add(totals[k], _dot(builder, values, weight(k, 1 + j)))
            floats = [builder.sitofp(total, FLOATS) for total in totals]
            return context.make_tuple(builder, signature.return_type, floats)

        return types.UniTuple(VECTOR, sums)(weights, types.intp, pairs), build

    return weigh


def _dot(builder: Any, a: Any, b: Any) -> Any:
    """In each lane, the products of the two int16 added."""
    halves, wide = (ir.VectorType(ir.IntType(bits), 2 * LANES) for bits in (16, 32))
    products = builder.mul(*(builder.sext(builder.bitcast(v, halves), wide) for v in (a, b)))
    picks = (INTEGERS([*range(first, 2 * LANES, 2)]) for first in range(2))
    return builder.add(*(builder.shuffle_vector(products, products, pick) for pick in picks))


@inlined
def _rectified(total: Lanes) -> Lanes:
    return smaller(larger(total * (1 / WEIGHT_ONE), 0), _LARGEST_UNIT)


@inlined
def keep_units(totals: tuple[Lanes, ...], units: np.ndarray, first: int) -> None:
    """Store AT_ONCE hidden units, from number `first` on, as the next layer's pairs."""
    for i in range(0, AT_ONCE, 2):
        both = pair(_rectified(totals[i]), _rectified(totals[i + 1]))
        store(units, (first + i) // 2 * LANES, both)
