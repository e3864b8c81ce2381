"""Real arrays as int16 times a power of two, and the shifts that keep products in range."""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from accel.storage import scaled

FULL_SCALE = 32767
_CHUNK = 1 << 16  # values converted at a time, within the processor's cache


class Scaled(NamedTuple):
    """values · 2^exponent. The rest is in units of the values."""

    values: NDArray[np.int16]
    exponent: int
    peak: int
    energy: float  # the sum of squares; NaN if the array was not finite
    noise: float  # the sum of squares of what rounding changed


def scale(array: NDArray[Any]) -> Scaled:
    """Round to int16. Whole numbers from −32768 to 32767, of any type, stay exact."""
    low, high = float(array.min()), float(array.max())
    if not math.isfinite(low) or not math.isfinite(high):
        return Scaled(np.zeros(array.shape, np.int16), 0, 0, math.nan, 0.0)
    if array.dtype.kind in "biu" and low >= -FULL_SCALE - 1 and high <= FULL_SCALE:
        exponent, values, noise = 0, array.astype(np.int16, order="C", copy=False), 0.0
    else:
        exponent = max(shift_for(high), shift_for(-low, FULL_SCALE + 1)) if high or low else 0
        values = np.empty(array.shape, np.int16)
        noise = _round(array, exponent, values)
    energy = float(np.einsum("i,i", values.ravel(), values.ravel(), dtype=np.float64))
    return Scaled(values, exponent, round(math.ldexp(max(high, -low), -exponent)), energy, noise)


def fill_range(array: NDArray[Any], values: NDArray[np.int16]) -> tuple[int, float] | None:
    """Round into `values` at full scale. Returns their exponent and the noise, in the array's
    units; or None if it is all zero or not finite."""
    low, high = float(array.min()), float(array.max())
    if not (high or low) or not math.isfinite(low) or not math.isfinite(high):
        return None
    exponent = max(shift_for(high), shift_for(-low, FULL_SCALE + 1))
    if array.dtype.kind in "biu" and exponent <= 0:
        np.left_shift(array, -exponent, out=values, dtype=np.int16, casting="unsafe")
        return exponent, 0.0
    return exponent, float(np.ldexp(_round(array, exponent, values), 2 * exponent))


def _round(array: NDArray[Any], exponent: int, values: NDArray[np.int16]) -> float:
    working, noise = np.promote_types(array.dtype, np.float32), 0.0
    with np.nditer(
        [array, values],
        ["external_loop", "buffered"],
        [["readonly"], ["writeonly"]],
        op_dtypes=[working, values.dtype],
        buffersize=_CHUNK,
    ) as chunks:
        for chunk, out in chunks:
            error = scaled(chunk, -exponent)
            out[...] = rounded = np.rint(error)
            error = error - rounded
            noise += float(error @ error)
    return noise


def shift_for(peak: float, limit: int = FULL_SCALE) -> int:
    """The least s for which peak / 2^s is within the limit; very low if peak is not positive."""
    fraction, exponent = math.frexp(max(peak, math.ulp(0)))
    return exponent - 16 + (fraction * 2**16 > limit) + (fraction * 2**15 > limit)


def squared_gain(factor: NDArray[np.floating]) -> float:
    """A bound on the square of a matrix's largest singular value; tight if it is orthonormal."""
    tall = factor if factor.shape[0] >= factor.shape[1] else factor.T
    return float(abs(tall.T @ tall).sum(axis=0).max())
