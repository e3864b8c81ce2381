"""The NumPy engine."""

from collections.abc import Callable
from contextlib import nullcontext
from functools import cache, reduce
from typing import Any

import numpy as np
from numpy.typing import NDArray

from accel.cores import core_count
from accel.engines.arrays import ArrayEngine, around, unfolded
from accel.engines.device import Device
from accel.engines.protocol import Traits, resized
from accel.linalg import orthonormal_columns, rough_eigenvectors

Array = NDArray[Any]

_MOST_THREADS = 4  # about as many as it takes to use the memory's bandwidth
_THIN_SLICE = 8  # with fewer columns, as of colours, slices multiply faster joined than one by one


class NumpyEngine(ArrayEngine):
    xp = np
    block_elements = 1 << 19  # 2 MB of float32, which stays in cache

    def __init__(self, dtype: type[Any]) -> None:
        self.traits = Traits(
            dtype,
            float(np.finfo(dtype).eps),
            in_place=True,
            eigen_cost=25.0,
            qr_cost=30.0,
            step_cost=2e6,
        )

    def upload(self, array: Any) -> Array:
        return np.asarray(array, dtype=self.traits.dtype, order="C")

    def upload_sparse(self, matrix: Any) -> Any:
        # SciPy's other formats would convert or transpose themselves for every product.
        is_ready = getattr(matrix, "format", None) in (None, "csr", "csc", "coo")
        return matrix if is_ready else matrix.tocsr()

    def empty(self, shape: tuple[int, ...]) -> Array:
        return np.empty(shape, self.traits.dtype)

    def for_each(self, work: Callable[[slice], None], spans: list[slice]) -> None:
        from concurrent.futures import ThreadPoolExecutor  # 10 ms, which a decomposition is spared

        # BLAS gives a stack of small products a single thread.
        with ThreadPoolExecutor(min(core_count(), _MOST_THREADS)) as pool:
            list(pool.map(work, spans))

    def download(self, tensor: Array) -> Array:
        return tensor

    def mode_product(self, tensor: Array, factor: Array, mode: int) -> Array:
        view = around(tensor, mode)
        before, length, after = view.shape
        if before == 1 or not 1 < after < _THIN_SLICE:
            return super().mode_product(tensor, factor, mode)
        product = np.empty((before, factor.shape[1], after), tensor.dtype)
        for part in self.spans(before, length * after):
            rows = view[part].swapaxes(1, 2).reshape(-1, length) @ factor
            product[part] = rows.reshape(-1, after, factor.shape[1]).swapaxes(1, 2)
        return product.reshape(resized(tensor.shape, mode, factor.shape[1]))

    def contract(self, left: Array, right: Array, mode: int) -> Array:
        a, b = around(left, mode), around(right, mode)
        before, length, after = a.shape
        if 1 in (before, after) and a.dtype.kind == "f":  # so that neither side is copied
            return unfolded(a) @ unfolded(b).T
        total: Any = 0
        for block in self._blocks(a, length):
            if left is right:
                rows = unfolded(a[block])
                total += rows @ rows.conj().T  # if real, NumPy sees the symmetry and does half
            elif after < b.shape[1]:
                total += unfolded(a[block]) @ unfolded(b[block]).conj().T
            else:  # a product for each slice is smaller than a transposed copy
                total += (a[block] @ b[block].conj().swapaxes(1, 2)).sum(0)
        return total

    def squared_norm(self, tensor: Array) -> Array:
        return super().squared_norm(tensor.ravel("K"))  # a sample may be a transposed view

    def rotating_product(self, tensor: Array, factor: Array, mode: int) -> Array:
        rank, shape = factor.shape[1], tensor.shape
        if mode == 0:
            return (tensor.reshape(shape[0], -1).T @ factor).reshape(*shape[1:], rank)
        return (factor.T @ tensor.reshape(-1, shape[-1]).T).reshape(rank, *shape[:-1])

    def orthonormalise(self, matrix: Array) -> Array:
        return orthonormal_columns(matrix)

    def eigenvectors(self, gram: Array, count: int) -> tuple[Array, Array]:
        values, vectors = rough_eigenvectors(gram, count)
        return values, self.upload(vectors[:, :count])

    def row_energies(self, matrix: Array) -> Array:
        if matrix.dtype.kind == "c":
            matrix = np.ascontiguousarray(matrix).view(matrix.real.dtype)
        if matrix.shape[1] < 128:
            return np.einsum("ij,ij->i", matrix, matrix)
        return (matrix[:, None, :] @ matrix[:, :, None]).ravel()  # a BLAS dot for each row

    def fibre_energies(self, tensor: Array, mode: int) -> Array:
        view = around(tensor, mode)
        if view.shape[2] == 1:
            return self.row_energies(view[:, :, 0])
        parts = (view.real, view.imag) if view.dtype.kind == "c" else (view,)
        return reduce(np.add, (np.einsum("ijk,ijk->ik", part, part) for part in parts)).ravel()

    def residual_energies(self, tensor: Array, reduced: Array, factor: Array, mode: int) -> Array:
        blocks = self._residual_blocks(tensor, reduced, factor, mode)
        return np.concatenate([self.fibre_energies(block, 1) for block in blocks])

    def take_fibres(
        self, tensor: NDArray[Any], mode: int, numbers: NDArray[np.intp], weights: Array
    ) -> Array:
        if tensor.flags.c_contiguous and mode == 0:
            # Row by row, in the order of memory, in place of a stride across all of it per fibre.
            rows = self.upload(tensor.reshape(len(tensor), -1).take(numbers, 1, mode="clip")).T
        else:
            fibres = np.moveaxis(tensor, mode, -1)
            rows = self.upload(fibres[np.unravel_index(numbers, fibres.shape[:-1])])
        rows *= self.upload(weights)[:, None]
        return rows


class Cpu(Device):
    name = "cpu"

    def engine(self, dtype: type[Any]) -> nullcontext[NumpyEngine]:
        return nullcontext(_engine(dtype))


_engine: Callable[[type], NumpyEngine] = cache(NumpyEngine)


def open_cpu(name: str, bitstream: None) -> Cpu:
    return Cpu()
