"""Runs a recording: the inputs go out, the core is started once, and the results come back."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from accel.engines.protocol import Rounded
from accel.fpga.session import Session
from accel.rtl.geometry import LIMB_BITS
from accel.rtl.program import located
from accel.rtl.recording import Kind, Recorded, Recording, Trace
from accel.rtl.scaling import fill_range

_FURTHEST_EXPONENT = 64  # of an input; past it, float32 might not hold a result

Scales = dict[Recorded, tuple[int, float]]  # each tensor's exponent and noise


def replay(
    session: Session, recording: Recording, arrays: Sequence[NDArray[Any]]
) -> list[Rounded | None] | None:
    """None, before any start, if an array is not finite, or very large or small."""
    scales: Scales = {}
    inputs = session.empty(recording.sizes[:1], np.uint8)
    with session.editing(inputs) as memory:
        for tensor, array in zip(recording.inputs, arrays, strict=True):
            stored, length = _integers(memory, tensor), tensor.shape[tensor.axes[-1]]
            stored[..., length:] = 0
            exponent, noise = fill_range(array.transpose(tensor.axes), stored[..., :length])
            if math.isnan(noise) or abs(exponent) > _FURTHEST_EXPONENT:
                return None
            scales[tensor] = exponent, math.ldexp(noise, 2 * exponent)
    results, scratch = (session.empty((size,), np.uint8) for size in recording.sizes[1:])
    session.execute(located(recording.commands, inputs.address, results.address, scratch.address))
    memory = session.fetch(results)
    return [_rounded(memory, each, scales) if each else None for each in recording.results]


def _scale(memory: NDArray[np.uint8], tensor: Recorded, scales: Scales) -> tuple[int, float]:
    if tensor not in scales:
        exponent, inherited = tensor.exponent, 0.0
        if tensor.note is not None:
            exponent += memory.item(tensor.note)
        if tensor.kind is not Kind.BASIS:
            (left, noise), (right, _) = (_scale(memory, each, scales) for each in tensor.operands)
            exponent += left + right
            if tensor.kind is Kind.PRODUCT or tensor.operands[0].kind is Kind.GRAM:
                inherited = noise  # which a projection does not lessen; see `Product`
        scales[tensor] = (
            exponent,
            inherited + math.ldexp(math.prod(tensor.shape) / 12, 2 * exponent),
        )
    return scales[tensor]


def _integers(memory: NDArray[np.uint8], tensor: Recorded) -> NDArray[Any]:
    return np.ndarray(tensor.stored, tensor.dtype, memory.data, tensor.offset)


def _rounded(memory: NDArray[np.uint8], result: Recorded | Trace, scales: Scales) -> Rounded:
    """The plan's tensors come as float32, and what is small beside them as float64."""
    tensor = result.matrix if isinstance(result, Trace) else result
    exponent, noise = _scale(memory, tensor, scales)
    integers = _integers(memory, tensor)
    if isinstance(result, Trace):
        integers = integers.diagonal()
    if tensor.kind is Kind.GRAM:
        integers = (integers >> 16 << LIMB_BITS) | (integers & 0xFFFF)
    elif tensor.kind is Kind.IMAGE and integers.ndim == 3:
        integers = integers[..., 0] + integers[..., 1]
    dtype = np.float32 if tensor.kind is Kind.PRODUCT else np.float64
    values = np.multiply(integers[..., : tensor.shape[tensor.axes[-1]]], 2.0**exponent, dtype=dtype)
    if isinstance(result, Trace):
        return Rounded(values.sum(keepdims=True), 0.0)
    return Rounded(values.transpose([tensor.axes.index(m) for m in range(values.ndim)]), noise)
