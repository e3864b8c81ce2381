"""Plain NumPy decompositions to compare with, and the error of any."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]


def gram_hosvd(x: Array, ranks: tuple[int, ...]) -> tuple[Array, list[Array]]:
    """The baseline. Each product moves its mode to the back, so nothing is ever transposed."""
    core, factors = x, []
    for length, rank in zip(x.shape, ranks, strict=True):
        matrix = core.reshape(length, -1)
        factors.append(
            np.ascontiguousarray(np.linalg.eigh(matrix @ matrix.T)[1][:, : -rank - 1 : -1])
        )
        core = matrix.T @ factors[-1]
    return core.reshape(ranks), factors


def exact_hosvd(x: Array, ranks: tuple[int, ...]) -> tuple[Array, list[Array]]:
    """The reference: a sequentially truncated HOSVD by QR and SVD, in float64."""
    core, factors = np.asarray(x, dtype=np.float64), []
    for length, rank in zip(x.shape, ranks, strict=True):
        matrix = core.reshape(length, -1)
        factors.append(np.linalg.svd(np.transpose(np.linalg.qr(matrix.T, "r")))[0][:, :rank])
        core = matrix.T @ factors[-1]
    return core.reshape(ranks), factors


def relative_error(x: Array, core: Array, factors: list[Array]) -> float:
    """From the reconstruction, in float64, a slice at a time."""
    rest = np.asarray(core, dtype=np.float64)
    for factor in factors[1:]:
        rest = np.tensordot(rest, factor, axes=(1, 1))
    pairs = zip(factors[0], x, strict=True)
    lost = sum(np.square(np.tensordot(row, rest, 1) - part).sum() for row, part in pairs)
    return float(np.sqrt(lost / sum(np.square(part, dtype=np.float64).sum() for part in x)))
