"""What the core computes, to the bit. Tensors are (outer, length, inner)."""

import numpy as np
from numpy.typing import NDArray

from accel.rtl.geometry import LIMB_BITS

Integers = NDArray[np.signedinteger]


def narrow(sums: Integers, shift: int | Integers, dtype: type[np.signedinteger]) -> Integers:
    """sums / 2^shift, with halves rounded up, saturated to the type."""
    limits = np.iinfo(dtype)
    return ((sums + (1 << shift >> 1)) >> shift).clip(limits.min, limits.max).astype(dtype)


def split(values: Integers) -> Integers:
    """Each int32 as two int16 limbs."""
    return (values >> LIMB_BITS << 16) | (values & (1 << LIMB_BITS) - 1)


def mode_product(
    tensor: Integers, factor: Integers, shift: int, dtype: type[np.signedinteger]
) -> Integers:
    return narrow(np.einsum("aib,ir->arb", tensor, factor, dtype=np.int64), shift, dtype)


def contract(left: Integers, right: Integers, shift: int) -> Integers:
    return narrow(np.einsum("aib,ajb->ij", left, right, dtype=np.int64), shift, np.int64)
