"""Mode products in block floating point: into int16 for further work, or in full for the host.

Each shift comes from a bound that cannot saturate. If that wasted bits that matter, the product is
run again; if int16 is still too coarse, a download passes what was dropped through the last product
as well.
"""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from accel.engines.protocol import resized
from accel.rtl.commands import Commands
from accel.rtl.scaling import FULL_SCALE, Scaled, scale, shift_for, squared_gain
from accel.rtl.tensors import Factor, Fixed, Product

# Each product gathers more of a scan's energy into one entry, and so leaves fewer bits for the
# rest. One whose relative error is past the allowance is run again, if it left bits unused. If it
# is still past twice that, its operands are kept, and a download computes it in full.
_LEAST_ALLOWANCE = 1e-3
_ALLOWANCE_OF_LOSS = 0.05  # in quadrature, this adds an eighth of a percent to the error


class Products:
    """`max_wide` is the number of int64 results that may be on the device at a time."""

    def __init__(self, commands: Commands, max_shift: int, max_wide: int) -> None:
        self._commands = commands
        self._max_shift = max_shift
        self._max_wide = max_wide
        self._allowance = _LEAST_ALLOWANCE

    def expect_loss(self, error: float) -> None:
        """Spend no cycles on rounding that a truncation with this relative error hides."""
        self._allowance = max(self._allowance, _ALLOWANCE_OF_LOSS * error)

    def place(self, array: NDArray[Any], axes: tuple[int, ...]) -> Fixed:
        return self._write(scale(array.transpose(axes)), axes)

    def place_factor(self, matrix: NDArray[Any]) -> Factor:
        rounded = scale(matrix)
        wide = rounded.values.astype(np.float64)
        largest_sum = float(abs(wide).sum(axis=0).max())
        return Factor(self._write(rounded, (0, 1)), rounded.values, largest_sum, squared_gain(wide))

    def narrow(self, product: Product, likely_peak: float | None = None) -> Fixed:
        """Run a product into int16, at a shift that saturates nothing and wastes little.

        The bound starts from the peak that the core reported for the source, so it does not loosen
        along a chain of products.
        """
        source, factor = product.source, product.factor
        bound = source.energy * factor.squared_gain
        safe = self._shift(min(source.peak * factor.largest_sum, math.sqrt(bound)))
        shift = safe if likely_peak is None else min(safe, self._shift(likely_peak))
        while True:
            stored = self._commands.mode_product(
                source.stored, factor.fixed.stored, product.axis, shift, np.int16
            )
            peak, energy = self._commands.peak(), math.ldexp(bound, -2 * shift)
            rounding = math.prod(stored.shape) / 12 if shift else 0.0
            tight = self._shift(math.ldexp(peak + 1, shift))
            if peak >= FULL_SCALE and shift < safe:
                shift = safe
            elif rounding > self._allowance**2 * energy and tight < shift:
                shift = safe = tight
            else:
                break
            del stored

        noise = math.ldexp(product.stored_noise, -2 * shift) + rounding
        harmed = noise - math.ldexp(product.noise, -2 * shift) > (2 * self._allowance) ** 2 * energy
        affordable = math.prod(source.stored.array.shape) <= 4 * self._max_wide
        return Fixed(
            stored,
            source.axes,
            product.exponent + shift,
            peak,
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

    def _write(self, rounded: Scaled, axes: tuple[int, ...]) -> Fixed:
        values, exponent, peak, energy, noise = rounded
        return Fixed(self._commands.write(values), axes, exponent, peak, energy, True, noise)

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
                result = commands.mode_product(part, piece, 1, 0, np.int64)
                sums[first : first + slabs, span] = commands.read(result, dtype)
                del result  # so that the next has its room
        shape = resized(source.shape, axis, width)
        return _unscaled(sums.reshape(shape), product.exponent, product.source.axes)

    def _shift(self, peak: float) -> int:
        return min(max(shift_for(peak), 0), self._max_shift)


def _unscaled(values: NDArray[Any], exponent: int, axes: tuple[int, ...]) -> NDArray[np.floating]:
    """In place: a fresh array of a tensor's size costs more than the arithmetic on it."""
    values *= np.ldexp(values.dtype.type(1), exponent)
    return values.transpose(np.argsort(axes))
