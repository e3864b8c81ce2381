"""Real arrays as int16 times a power of two, and the shifts that keep products in range."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from accel.storage import scaled

FULL_SCALE = 32767
ROUNDOFF = 1.25e-4  # of an int16 tensor whose peak is 14 times its root mean square
_CHUNK = 1 << 16  # values converted at a time, within the processor's cache


def fill_range(array: NDArray[Any], values: NDArray[np.int16]) -> tuple[int, float]:
    """Round into `values` at full scale. Whole numbers of 16 bits, of any type, stay exact.

    Returns the exponent, and the sum of squares of what rounding changed, in units of the values.
    That is NaN, and the values are zero, if the array is not finite.
    """
    low, high = float(array.min()), float(array.max())
    if not (high or low) or not math.isfinite(low) or not math.isfinite(high):
        values.fill(0)
        return 0, math.nan if high or low else 0.0
    exponent = max(shift_for(high), shift_for(-low, FULL_SCALE + 1))
    if array.dtype.kind in "biu" and exponent <= 0:
        np.left_shift(array, -exponent, out=values, dtype=np.int16, casting="unsafe")
        return exponent, 0.0
    return exponent, _round(array, exponent, values)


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
            rounded -= error
            noise += float(rounded @ rounded)
    return noise


def shift_for(peak: float, limit: int = FULL_SCALE) -> int:
    """The least s for which peak / 2^s is within the limit; very low if peak is not positive."""
    fraction, exponent = math.frexp(max(peak, math.ulp(0)))
    return exponent - 16 + (fraction * 2**16 > limit) + (fraction * 2**15 > limit)


def squared_gain(factor: NDArray[np.floating]) -> float:
    """A bound on the square of a matrix's largest singular value; tight if it is orthonormal."""
    tall = factor if factor.shape[0] >= factor.shape[1] else factor.T
    return float(abs(tall.T @ tall).sum(axis=0).max())
