"""Vectors of 16 float32 for Numba kernels, with `+ - * /`, `abs` and the functions here.

Each operation is IEEE 754's, rounded on its own and never fused, so it gives the same bits on every
machine. A number stands for a vector that holds it in every lane.
"""

import itertools
import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import extending, types

from _appkit.jit import vector_address

LANES = 16
Lanes = Any

FLOATS = ir.VectorType(ir.FloatType(), LANES)
INTEGERS = ir.VectorType(ir.IntType(32), LANES)
_PER_OCTAVE, _BIAS = 2.0**-23, 127.0  # of a float32's bits

intrinsic: Any = extending.intrinsic  # its stubs miss that callers leave out the first argument


class _LanesType(types.Type):
    pass


@extending.register_model(_LanesType)
class _LanesModel(extending.models.PrimitiveModel):
    def __init__(self, manager: Any, numba_type: Any) -> None:
        super().__init__(manager, numba_type, FLOATS)


VECTOR = _LanesType("lanes")


def repeated(builder: Any, value: Any, count: int) -> Any:
    """LLVM's vector of `count` copies of a value."""
    first = builder.insert_element(ir.VectorType(value.type, count)(None), value, ir.IntType(32)(0))
    return builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), count)(None))


def read(context: Any, builder: Any, kind: Any, array: Any, start: Any, vector: Any) -> Any:
    """LLVM's load of a `vector` from an array of Numba's type `kind`."""
    place = vector_address(context, builder, kind, array, start, vector)
    return builder.load(place, align=kind.dtype.bitwidth // 8)


def on_vectors(build: Callable[..., Any]) -> Callable[..., Any]:
    """Numba's lowering for `build(builder, *vectors)`."""

    def lower(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        vectors = (
            value
            if kind == VECTOR
            else repeated(builder, context.cast(builder, value, kind, types.float32), LANES)
            for value, kind in zip(arguments, signature.args, strict=True)
        )
        return build(builder, *vectors)

    return lower


def _unary(function: Any, build: Callable[..., Any]) -> None:
    extending.type_callable(function)(lambda _: lambda a: VECTOR if a == VECTOR else None)
    extending.lower_builtin(function, _LanesType)(on_vectors(build))


def _binary(function: Any, build: Callable[..., Any]) -> None:
    extending.type_callable(function)(lambda _: lambda a, b: VECTOR if VECTOR in (a, b) else None)
    for kinds in itertools.product((_LanesType, types.Number), repeat=2):
        if _LanesType in kinds:
            extending.lower_builtin(function, *kinds)(on_vectors(build))


def magnitude(builder: Any, a: Any) -> Any:
    kind, name = ir.FunctionType(FLOATS, [FLOATS]), f"llvm.fabs.v{LANES}f32"
    return builder.call(builder.module.declare_intrinsic(name, fnty=kind), [a])


def larger(a: Lanes, b: Lanes) -> Lanes:
    """`b`, if `a` is NaN."""
    return np.where(a > b, a, b)


def smaller(a: Lanes, b: Lanes) -> Lanes:
    """`b`, if `a` is NaN."""
    return np.where(a < b, a, b)


def octaves(a: Lanes) -> Lanes:
    """log2 at the powers of two, and straight lines between them."""
    return a.view(np.int32).astype(np.float32) * np.float32(_PER_OCTAVE) - np.float32(_BIAS)


def _octaves(builder: Any, a: Any) -> Any:
    bits = builder.sitofp(builder.bitcast(a, INTEGERS), FLOATS)
    return builder.fsub(builder.fmul(bits, FLOATS(_PER_OCTAVE)), FLOATS(_BIAS))


_binary(operator.add, ir.IRBuilder.fadd)
_binary(operator.sub, ir.IRBuilder.fsub)
_binary(operator.mul, ir.IRBuilder.fmul)
_binary(operator.truediv, ir.IRBuilder.fdiv)
_binary(larger, lambda builder, a, b: builder.select(builder.fcmp_ordered(">", a, b), a, b))
_binary(smaller, lambda builder, a, b: builder.select(builder.fcmp_ordered("<", a, b), a, b))
_unary(abs, magnitude)
_unary(octaves, _octaves)


@intrinsic
def spread(_: Any, value: Any) -> Any:
    return VECTOR(value), on_vectors(lambda builder, a: a)


@intrinsic
def positives(_: Any, values: Any) -> Any:
    """An integer with bit i set if lane i is above zero."""

    def build(builder: Any, a: Any) -> Any:
        above = builder.fcmp_ordered(">", a, FLOATS(None))
        return builder.zext(builder.bitcast(above, ir.IntType(LANES)), ir.IntType(64))

    return types.int64(VECTOR), on_vectors(build)


@intrinsic
def load(_: Any, array: Any, start: Any) -> Any:
    """From float32, or from int32."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        vector = FLOATS if array.dtype == types.float32 else INTEGERS
        values = read(context, builder, array, arguments[0], arguments[1], vector)
        return builder.sitofp(values, FLOATS)  # which leaves floats as they are

    return VECTOR(array, types.intp), build


@intrinsic
def store(_: Any, array: Any, start: Any, values: Any) -> Any:
    """To float32, or cut towards zero to int32, which must hold them."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        vector = FLOATS if array.dtype == types.float32 else INTEGERS
        target = vector_address(context, builder, array, arguments[0], arguments[1], vector)
        builder.store(builder.fptosi(arguments[2], vector), target, align=4)

    return types.void(array, types.intp, VECTOR), build


def aligned_zeros(count: int) -> np.ndarray:
    """Floats in which no vector that starts at a multiple of LANES straddles two cache lines."""
    room = np.zeros(count + LANES, np.float32)
    return room[-room.ctypes.data // 4 % LANES :][:count]
