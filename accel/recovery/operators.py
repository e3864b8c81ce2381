"""A measuring operator, and what it makes of tensors that share a basis on one side.

A tensor of shape (rows, columns, depth) is held as its slices under a DCT along the last axis.
Slice k is `basis[k] @ coordinates[k].T`, or the transpose of that if the basis spans its rows.
Those are small and stay on the host; only the operator and its products are on the engine.
"""

from collections.abc import Callable
from functools import partial
from math import ceil
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from accel.engines.arrays import ArrayEngine
from accel.linalg import widened
from accel.storage import read

Array = NDArray[Any]

_BLOCK_SCALE = 4  # a block of the operator is read once, so it need not stay in the cache


class Linear(NamedTuple):
    """A linear map between host arrays."""

    forward: Callable[[Array], Array]
    adjoint: Callable[[Array], Array]


def cosines(length: int) -> Array:
    """The orthonormal DCT-II, with a frequency in each row."""
    k = np.arange(length)[:, None]
    return np.cos(np.pi * k * (k.T + 0.5) / length) * np.sqrt(np.where(k, 2, 1) / length)


class Operator:
    """Known by its products with vectors alone, as a sparse matrix or a LinearOperator is."""

    def __init__(self, engine: ArrayEngine, matrix: Any, shape: tuple[int, ...]) -> None:
        self.engine, self.matrix, self.shape = engine, matrix, shape
        self.cosines = cosines(shape[2])

    def back_projected(self, measured: Array) -> Array:
        """The adjoint's product, as slices of (depth, rows, columns)."""
        tensor = self._adjoint(measured).reshape(-1, self.shape[2])
        return (self.cosines @ tensor.T).reshape(-1, *self.shape[:2])

    def _adjoint(self, measured: Array) -> Array:
        return _products(self.engine, self.matrix).adjoint(measured)

    def restricted(self, basis: Array, side: int) -> Linear:
        """From coordinates to measurements, for a basis along axis `side` of the tensor."""
        measure, depth = _products(self.engine, self.matrix).forward, self.shape[2]

        def forward(coordinates: Array) -> Array:
            left, right = (coordinates, basis) if side else (basis, coordinates)
            return measure((left @ right.swapaxes(1, 2)).reshape(depth, -1).T @ self.cosines)

        def adjoint(measured: Array) -> Array:
            return coordinates_in(basis, side, self.back_projected(measured))

        return Linear(forward, adjoint)


class DenseOperator(Operator):
    """Read a block of rows at a time. One pass restricts it to a far smaller matrix."""

    def _spans(self, growth: float = 1) -> list[slice]:
        """The rows of each block of a pass whose temporaries are `growth` times a block."""
        count, length = self.matrix.shape
        return self.engine.spans(count, ceil(length * max(1, growth) / _BLOCK_SCALE))

    def _block(self, rows: slice) -> Any:
        return self.engine.upload(read(self.matrix, (rows, slice(None))))

    def _adjoint(self, measured: Array) -> Array:
        weights = self.engine.upload(measured.conj())
        total = sum(weights[rows] @ self._block(rows) for rows in self._spans())
        return widened(self.engine.download(total)).conj()

    def restricted(self, basis: Array, side: int) -> Linear:
        engine, (depth, length, rank) = self.engine, basis.shape
        free = self.shape[1 - side]
        if side:
            tubes = np.einsum("kjr,kt->jtkr", basis, self.cosines).reshape(length * depth, -1)
            reduce = partial(_reduce_columns, engine.upload(tubes))
        else:
            stacked = basis.swapaxes(1, 2).reshape(-1, length)
            reduce = partial(_reduce_rows, *map(engine.upload, (stacked, self.cosines[..., None])))
        small = engine.empty((self.matrix.shape[0], free * depth * rank))

        def fill(rows: slice) -> None:
            block = self._block(rows).reshape(-1, self.shape[0], self.shape[1] * depth)
            small[rows] = reduce(block).reshape(len(block), -1)

        engine.for_each(fill, self._spans(depth * rank / length))
        # The order in which each reduction leaves the axes of the coordinates.
        order = (1, 0, 2) if side else (0, 2, 1)
        sizes = [(depth, free, rank)[axis] for axis in order]
        products = _products(engine, small)
        return Linear(
            lambda coordinates: products.forward(coordinates.transpose(order)),
            lambda measured: products.adjoint(measured).reshape(sizes).transpose(order),
        )


def _reduce_columns(tubes: Any, block: Any) -> Any:
    """(count, rows, columns * depth) to (count, rows, depth * rank)."""
    return block @ tubes


def _reduce_rows(stacked: Any, frequencies: Any, block: Any) -> Any:
    """(count, rows, columns * depth) to (count, depth, rank * columns, 1)."""
    depth = len(frequencies)
    return (stacked @ block).reshape(len(block), depth, -1, depth) @ frequencies


def coordinates_in(basis: Array, side: int, slices: Array) -> Array:
    return (slices if side else slices.swapaxes(1, 2)) @ basis.conj()


def _products(engine: ArrayEngine, matrix: Any) -> Linear:
    """Neither transposes nor conjugates the matrix, and so neither copies it."""

    def applied(multiply: Callable[[Any], Any], vector: Array) -> Array:
        peak = abs(vector).max() or 1.0  # so that float32 holds the product, whatever the units
        return widened(engine.download(multiply(engine.upload(vector.ravel() / peak)))) * peak

    return Linear(
        lambda vector: applied(lambda column: matrix @ column, vector),
        lambda vector: applied(lambda row: row @ matrix, vector.conj()).conj(),
    )
