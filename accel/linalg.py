"""The small factorisations, on the host."""

from contextlib import suppress
from importlib import import_module
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]

_RESOLVED = 1e-13  # eigenvalues under this share of the largest are LAPACK's rounding
_ROUGH_LOSS = 3e-5  # of the largest eigenvalue; float32's rounding is lost in a loss this large
_SHORTEST_ROUGH = 32
# NumPy's private binding to LAPACK, which `eigh` calls.
_eigh = import_module("numpy.linalg._umath_linalg").eigh_lo


def widened(array: Array) -> Array:
    """In double precision, real or complex."""
    return np.asarray(array, np.promote_types(array.dtype, np.float64))


def gram_eigenvectors(gram: Array) -> tuple[Array, Array]:
    """Eigenvalues, largest first, and eigenvectors of a Gram matrix, in double precision.

    Rows that shrink by many orders of magnitude keep their small eigenvalues: such a matrix is
    scaled to a unit diagonal and factored, and the SVD of the factor has twice the digits.
    """
    matrix = widened(gram)
    diagonal = matrix.diagonal().real
    if gram.dtype == matrix.dtype and (diagonal[diagonal > 0] < _RESOLVED * diagonal.max()).any():
        scale = np.sqrt(diagonal.clip(diagonal[diagonal > 0].min()))[:, None]
        values, vectors = np.linalg.eigh(matrix / scale / scale.T)
        vectors, singular, _ = np.linalg.svd(scale * vectors * np.sqrt(values.clip(0)))
        return singular**2, vectors
    values, vectors = np.linalg.eigh(matrix)
    return values[::-1], vectors[:, ::-1]


def rough_eigenvectors(gram: Array, count: int) -> tuple[Array, Array]:
    """The same in the matrix's own precision, if that is enough for the first `count` vectors.

    `np.linalg.eigh` would work float32 in float64, and take half as long again.
    """
    if gram.dtype == np.float32 and count < len(gram) >= _SHORTEST_ROUGH:
        values, vectors = _eigh(gram, signature="f->ff")  # NaN if it fails
        if values[:-count].sum() > _ROUGH_LOSS * values[-1]:
            leading = widened(vectors[:, : -count - 1 : -1])
            # A loss may be taken from the energy that these keep, so their lengths must be exact.
            return values[::-1], leading / np.sqrt(np.einsum("ij,ij->j", leading, leading))
    return gram_eigenvectors(gram)


def orthonormal_columns(matrix: Array) -> Array:
    """Q of a QR. For float32, one or two Cholesky factors in float64 are faster, and mostly do."""
    q = widened(matrix)
    if q.dtype != matrix.dtype:
        gram = q.conj().T @ q
        with suppress(np.linalg.LinAlgError):
            for _ in range(2):
                q = q @ np.linalg.inv(np.linalg.cholesky(gram)).conj().T
                gram = q.conj().T @ q
                if abs(gram - np.eye(len(gram))).max() < 1e-8:
                    return q.astype(matrix.dtype)
    return np.linalg.qr(matrix)[0]
