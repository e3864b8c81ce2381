"""The range of a mode that has fewer fibres than it is long, from the fibres' own Gram matrix."""

from collections.abc import Iterator

import numpy as np

from accel.hosvd.operand import Array, Samplable

_SLAB_ELEMENTS = 1 << 19
_SLAB_ROWS = 256  # fewer, and adding up the slabs' Gram matrices costs as much as making them


def strongest_mixes(operand: Samplable, mode: int, count: int) -> tuple[Array, Array]:
    """The eigenvalues of XᴴX, and X times its first `count` eigenvectors, for the unfolding X."""
    _ = operand.energy  # the input is finite and in range
    gram = sum(slab.conj().T @ slab for slab in _slabs(operand, mode))
    values, mixes = operand.engine.eigenvectors(gram, count)
    return values, np.concatenate([slab @ mixes for slab in _slabs(operand, mode)])


def _slabs(operand: Samplable, mode: int) -> Iterator[Array]:
    """The unfolding, a few rows at a time, so that it is never copied whole."""
    fibres, count = operand.fibres(mode), operand.fibre_count(mode)
    rows = max(_SLAB_ROWS, _SLAB_ELEMENTS // count)
    for start in range(0, len(fibres), rows):
        yield np.asarray(fibres[start : start + rows], operand.engine.traits.dtype).reshape(
            -1, count
        )
