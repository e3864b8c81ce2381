"""The engine protocol on the integer core. Each tensor is int16 times one power of two.

A plan is recorded and replayed, with bases and scales found on the core. Otherwise the host leads:
contractions, and the product that yields the core, come back as exact int64 sums; only the products
between are narrowed. Norms are traces of contractions. The host does QR and eigenproblems.
"""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from accel.engines.protocol import Plan, Traits, resized
from accel.fpga.session import Session
from accel.linalg import gram_eigenvectors, orthonormal_columns
from accel.rtl.commands import Commands
from accel.rtl.geometry import Geometry
from accel.rtl.products import Products
from accel.rtl.recording import record
from accel.rtl.replay import replay
from accel.rtl.scaling import ROUNDOFF
from accel.rtl.tensors import Fixed, Handle, Product
from accel.storage import read

_USABLE_MEMORY = 0.75  # of contiguous memory, which others use too


class IntegerEngine:
    def __init__(self, session: Session, geometry: Geometry) -> None:
        self._session, self._geometry = session, geometry
        self._commands = Commands(session, geometry)
        # The input and its latest product may each take a quarter of memory, a wide result and
        # each product that is kept for a download an eighth.
        max_wide = session.capacity // 64
        self._products = Products(self._commands, max_wide)
        self.traits = Traits(
            dtype=np.float32,
            roundoff=ROUNDOFF,
            exact_gram=True,
            replays=True,
            max_elements=min(session.capacity // 8, geometry.max_length // 2),
            max_eigen_size=math.isqrt(2 * max_wide),
        )

    def replay(self, plan: Plan, arrays: Sequence[Any], *settings: int) -> list[Any] | None:
        if math.prod(arrays[0].shape) > self._geometry.max_length // 2:
            return None
        recording = record(self._geometry, plan, tuple(tuple(a.shape) for a in arrays), settings)
        if recording is None or sum(recording.sizes) > _USABLE_MEMORY * self._session.capacity:
            return None
        return replay(self._session, recording, [np.asarray(read(array)) for array in arrays])

    def upload(self, array: Any) -> Handle:
        values = np.asarray(array)
        return Handle(values.shape, values)

    def download(self, tensor: Handle) -> NDArray[np.floating]:
        return self._values(tensor, np.float32).astype(np.float32, copy=tensor.values is not None)

    def mode_product(self, tensor: Handle, factor: Handle, mode: int) -> Handle:
        if tensor.is_small:
            product = np.tensordot(self._values(tensor), self._values(factor), (mode, 0))
            return Handle.small(np.moveaxis(product, -1, mode))
        if factor.factor is None:
            factor.factor = self._products.place_factor(self._values(factor))
        shape = resized(tensor.shape, mode, factor.shape[1])
        result = Handle(shape, form=Product(self._fixed(tensor), factor.factor, mode))
        if factor.shape[1] > factor.shape[0]:
            self._fixed(result)  # it spreads the energy out, so 16 bits keep it as well
        return result

    def contract(self, left: Handle, right: Handle, mode: int) -> Handle:
        first = self._fixed(left)
        second = self._fixed(right, first.axes)
        sums = self._commands.contract(first.stored, second.stored, first.axes.index(mode))
        return Handle.small(np.ldexp(sums.astype(np.float64), first.exponent + second.exponent))

    def squared_norm(self, tensor: Handle) -> Handle:
        return Handle.small(np.array([self._energy(self._fixed(tensor))]))

    def squared_residual(
        self, tensor: Handle, reduced: Handle, factor: Handle, mode: int
    ) -> Handle:
        """‖T‖² − 2⟨T, Z⟩ + ‖Z‖², which does not cancel badly, as each term is an exact sum."""
        whole = self._fixed(tensor)
        back = self._products.place_factor(self._values(factor).T)
        product = Product(self._fixed(reduced, whole.axes), back, mode)
        restored = self._products.narrow(product, whole.exponent - product.exponent)
        shared = self._commands.inner_product(whole.stored, restored.stored)
        twice_shared = np.ldexp(2.0 * shared, whole.exponent + restored.exponent)
        return Handle.small(np.array([self._energy(whole) - twice_shared + self._energy(restored)]))

    def orthonormalise(self, matrix: Handle) -> Handle:
        return Handle.small(orthonormal_columns(self._values(matrix).astype(np.float64)))

    def eigenvectors(self, gram: Handle, count: int) -> tuple[Handle, Handle]:
        values, vectors = gram_eigenvectors(self._values(gram))
        if (discarded := values[count:].sum()) > 0:
            self._products.expect_loss(math.sqrt(discarded / abs(values).sum()))
        return Handle.small(values), Handle.small(vectors[:, :count])

    def _values(self, tensor: Handle, dtype: type[np.floating] = np.float64) -> NDArray[Any]:
        """As the host has them, or else fetched as `dtype`."""
        if tensor.values is not None:
            return tensor.values
        assert tensor.form is not None
        return self._products.fetch(tensor.form, dtype)

    def _fixed(self, tensor: Handle, axes: tuple[int, ...] | None = None) -> Fixed:
        """In int16 on the device, with its modes in a given order if that matters."""
        if isinstance(tensor.form, Product):
            tensor.form = self._products.narrow(tensor.form)
        if tensor.form is None or axes not in (None, tensor.form.axes):
            axes = axes or self._geometry.best_axes(tensor.shape)
            tensor.form = self._products.place(self._values(tensor), axes)
        return tensor.form

    def _energy(self, fixed: Fixed) -> float:
        if not fixed.measured:
            fixed.energy = float(self._commands.inner_product(fixed.stored, fixed.stored))
            fixed.measured = True
        return float(np.ldexp(fixed.energy, 2 * fixed.exponent))
