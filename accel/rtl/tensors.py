"""What the integer engine hands to the algorithm in place of tensors.

Noise is the sum of squares of rounding errors: measured for an input, estimated for a product.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from accel.rtl.commands import Padded


@dataclass(eq=False)
class Fixed:
    """Integers on the device, times 2^exponent. Energy and noise are in their units."""

    stored: Padded
    axes: tuple[int, ...]  # the modes, in the order in which they are stored
    exponent: int
    energy: float  # the sum of squares, or a bound on it until `measured`
    measured: bool
    stored_noise: float
    origin: Product | None = None  # kept if rounding did harm, so that a download can undo it

    @property
    def noise(self) -> float:
        """In a download."""
        if self.origin is None:
            return self.stored_noise
        return float(np.ldexp(self.origin.noise, 2 * (self.origin.exponent - self.exponent)))


@dataclass(eq=False)
class Factor:
    """A matrix on the device, for one side of a mode product."""

    fixed: Fixed
    integers: NDArray[np.int16]
    squared_gain: float


@dataclass(eq=False)
class Product:
    """A mode product that has not run, as its use decides how many bits of it to keep."""

    source: Fixed
    factor: Factor
    mode: int

    @property
    def axis(self) -> int:
        return self.source.axes.index(self.mode)

    @property
    def exponent(self) -> int:
        return self.source.exponent + self.factor.fixed.exponent

    @property
    def stored_noise(self) -> float:
        """Of the exact sums of what is stored.

        A projection does not lessen the source's noise: where small values were rounded to zero,
        what it discards of them was in no Gram matrix, and so is in no loss.
        """
        source, factor = self.source, self.factor
        from_factor = factor.fixed.noise * source.energy / len(factor.integers)
        return source.stored_noise * factor.squared_gain + from_factor

    @property
    def noise(self) -> float:
        """In a download, which undoes the source's rounding in the share that the factor keeps."""
        length, width = self.factor.integers.shape
        undone = (self.source.stored_noise - self.source.noise) * self.factor.squared_gain
        return self.stored_noise - undone * min(1.0, width / length)


@dataclass(eq=False)
class Handle:
    """A tensor in one or two of its forms. Nothing goes to the device until it is needed there."""

    shape: tuple[int, ...]
    values: NDArray[Any] | None = None
    form: Fixed | Product | None = None
    factor: Factor | None = None
    is_small: bool = False  # a matrix that the host computed, whose size is not the volume's

    @classmethod
    def small(cls, values: NDArray[np.floating]) -> Handle:
        return cls(values.shape, values, is_small=True)

    @property
    def noise(self) -> float:
        """What the algorithm adds to its loss."""
        if self.form is None:
            return 0.0
        return float(np.ldexp(self.form.noise, 2 * self.form.exponent))
