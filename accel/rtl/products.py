"""Mode products in block floating point: into int16 for further work, or in full for the host.

The core fits each shift. If int16 is too coarse even so, a download passes what was dropped through
the last product as well.
"""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from accel.engines.protocol import resized
from accel.rtl.commands import Commands
from accel.rtl.geometry import DATA_BITS
from accel.rtl.scaling import FULL_SCALE, fill_range, shift_for, squared_gain
from accel.rtl.tensors import Factor, Fixed, Product

# Each product gathers more of a scan's energy into one entry, and so leaves fewer bits for the
# rest. One whose relative error may pass the allowance must fill its bits. If it is still past
# twice that, its operands are kept, and a download computes it in full.
_LEAST_ALLOWANCE = 5e-5  # about the rounding of an input
_ALLOWANCE_OF_LOSS = 0.05  # in quadrature, this adds an eighth of a percent to the error


class Products:
    """`max_wide` is the number of int64 results that may be on the device at a time."""

    def __init__(self, commands: Commands, max_wide: int) -> None:
        self._commands = commands
        self._max_wide = max_wide
        self._allowance = _LEAST_ALLOWANCE

    def expect_loss(self, error: float) -> None:
        """Spend no cycles on rounding that a truncation with this relative error hides."""
        self._allowance = max(self._allowance, _ALLOWANCE_OF_LOSS * error)

    def place(self, array: NDArray[Any], axes: tuple[int, ...]) -> Fixed:
        return self._write(array, axes)[0]

    def place_factor(self, matrix: NDArray[Any]) -> Factor:
        fixed, integers = self._write(matrix, (0, 1))
        return Factor(fixed, integers, squared_gain(integers.astype(np.float64)))

    def narrow(self, product: Product, likely_shift: int | None = None) -> Fixed:
        """Run a product into int16. With a `likely_shift`, it must fill its bits."""
        source, factor = product.source, product.factor
        length, width = factor.integers.shape
        bound = source.energy * factor.squared_gain
        safe = shift_for(math.sqrt(min(bound, FULL_SCALE**2 * length * factor.squared_gain)))
        rounding = math.prod(resized(source.stored.shape, product.axis, width)) / 12
        is_hidden = math.ldexp(rounding, 2 * safe) <= self._allowance**2 * bound
        fit = (safe, DATA_BITS if is_hidden else 1) if likely_shift is None else (likely_shift, 1)
        stored, shift = self._commands.fitted_product(
            source.stored, factor.fixed.stored, product.axis, *fit
        )
        energy, rounding = math.ldexp(bound, -2 * shift), rounding if shift else 0.0
        noise = math.ldexp(product.stored_noise, -2 * shift) + rounding
        harmed = noise - math.ldexp(product.noise, -2 * shift) > (2 * self._allowance) ** 2 * energy
        affordable = math.prod(source.stored.array.shape) <= 4 * self._max_wide
        return Fixed(
            stored,
            source.axes,
            product.exponent + shift,
            energy=(math.sqrt(energy) + math.sqrt(3 * rounding)) ** 2,
            measured=False,
            stored_noise=noise,
            origin=product if harmed and affordable else None,
        )

    def fetch(self, form: Fixed | Product, dtype: type[np.floating]) -> NDArray[np.floating]:
        """The values on the host, with the modes in their own order."""
        if isinstance(form, Fixed):
            return self.fetch(form.origin, dtype) if form.origin else self._read(form, dtype)
        source = form.source
        values = self._wide(form, dtype)
        if source.origin is not None:
            dropped = self.fetch(source, np.float64) - self._read(source, np.float64)
            rest = Product(self.place(dropped, source.axes), form.factor, form.mode)
            values += self._wide(rest, dtype)
        return values

    def _write(self, array: NDArray[Any], axes: tuple[int, ...]) -> tuple[Fixed, NDArray[np.int16]]:
        values = np.empty([array.shape[mode] for mode in axes], np.int16)
        exponent, noise = fill_range(array.transpose(axes), values)
        energy = float(np.einsum("i,i", values.ravel(), values.ravel(), dtype=np.float64))
        energy = noise if math.isnan(noise) else energy  # which shows an input that is not finite
        return Fixed(self._commands.write(values), axes, exponent, energy, True, noise), values

    def _read(self, fixed: Fixed, dtype: type[np.floating]) -> NDArray[np.floating]:
        return _unscaled(self._commands.read(fixed.stored, dtype), fixed.exponent, fixed.axes)

    def _wide(self, product: Product, dtype: type[np.floating]) -> NDArray[np.floating]:
        """A product's exact sums, for as many slabs and factor columns at a time as fit."""
        commands, axis = self._commands, product.axis
        source, factor = product.source.stored, product.factor
        (length, width), slab = factor.integers.shape, source.shape[axis:]
        outer, slab_size = math.prod(source.shape[:axis]), math.prod(source.array.shape[axis:])
        slabs = max(1, self._max_wide // slab_size)
        columns = max(1, self._max_wide * length // slab_size)
        sums, whole = np.empty((outer, width, *slab[1:]), dtype), factor.fixed.stored
        for column in range(0, width, columns):
            span = slice(column, column + columns)
            piece = commands.write(factor.integers[:, span]) if columns < width else whole
            for first in range(0, outer, slabs):
                part = commands.part(source, first * slab_size, (min(slabs, outer - first), *slab))
                result = commands.mode_product(part, piece, 1, np.int64)
                sums[first : first + slabs, span] = commands.read(result, dtype)
                del result  # so that the next has its room
        shape = resized(source.shape, axis, width)
        return _unscaled(sums.reshape(shape), product.exponent, product.source.axes)


def _unscaled(values: NDArray[Any], exponent: int, axes: tuple[int, ...]) -> NDArray[np.floating]:
    """In place: a fresh array of a tensor's size costs more than the arithmetic on it."""
    values *= np.ldexp(values.dtype.type(1), exponent)
    return values.transpose(np.argsort(axes))
