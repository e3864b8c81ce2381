"""Between stored values of any real type and magnitude, and floats from 0 to about 1."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from mri.codec.arrays.chunks import slabs


def is_real(dtype: np.dtype) -> bool:
    return dtype.kind in "iuf" and dtype.itemsize <= 8


@dataclass(frozen=True)
class Scale:
    """`low` maps to 0, and `high` to at least 0.5 and below 1, by a power of two."""

    dtype: np.dtype
    low: float  # an int for integer types
    high: float

    @property
    def is_integer(self) -> bool:
        return self.dtype.kind != "f"

    @cached_property
    def exponent(self) -> int:
        span = self.high - self.low
        return math.frexp(span)[1] if span < math.inf else 1025

    def units(self, distance: float) -> float:
        """A distance between stored values, on this scale; any beyond the span is cut short."""
        return math.ldexp(min(distance, 4 * (self.high - self.low), 1.7e308), -self.exponent)

    @property
    def span(self) -> float:
        if self.is_integer:
            return math.ldexp(self.high - self.low, -self.exponent)
        return self.origin + math.ldexp(self.high, -self.exponent)

    @property
    def origin(self) -> float:
        """What is added to a stored value, once scaled, to bring `low` to 0."""
        return -math.ldexp(self.low, -self.exponent)

    @property
    def whole_origin(self) -> float:
        """Where a whole-scan decomposition has its zero: the stored one, unless that is so far off
        that float32 would lose the picture."""
        return self.origin if abs(self.origin) < 256 else 0.0

    @property
    def is_narrow(self) -> bool:
        """Whether float32 holds every value exactly."""
        return self.is_integer and self.dtype.itemsize <= 2

    def to_unit(self, voxels: np.ndarray, dtype: type[np.floating] = np.float32) -> np.ndarray:
        if self.is_narrow:
            values = np.subtract(voxels, dtype(self.low), dtype=dtype)
            values *= dtype(2.0**-self.exponent)
            return values
        if self.is_integer:
            above = voxels.astype(np.uint64) - np.uint64(int(self.low) % 2**64)
            return (above * 2.0**-self.exponent).astype(dtype, copy=False)
        with np.errstate(invalid="ignore", under="ignore"):
            values = self._times_power(voxels.astype(np.float64), -self.exponent)
            values += self.origin
            return values.astype(dtype, copy=False)

    def from_unit(self, values: np.ndarray) -> np.ndarray:
        """The nearest stored values within the range. `values` is overwritten."""
        if self.is_narrow:
            values *= values.dtype.type(2.0**self.exponent)
            np.rint(values, out=values)
            values += values.dtype.type(self.low)
            return values.clip(self.low, self.high, out=values).astype(self.dtype)
        values = values.astype(np.float64, copy=False).clip(0, self.span)
        if self.is_integer:
            above = np.rint(values * 2.0**self.exponent).clip(0, 2.0**64 - 2048).astype(np.uint64)
            above = np.minimum(above, np.uint64(self.high - self.low))
            return (above + np.uint64(int(self.low) % 2**64)).astype(self.dtype)
        values -= self.origin
        with np.errstate(over="ignore", under="ignore"):
            values = self._times_power(values, self.exponent)
            return values.clip(self.low, self.high, out=values).astype(self.dtype)

    def squared_errors(
        self, voxels: np.ndarray, decoded: np.ndarray, counted: np.ndarray | None = None
    ) -> np.ndarray:
        """For each volume, the sum on this scale over the voxels that are finite and `counted`."""
        sums = np.zeros(len(voxels))
        for slab in slabs(voxels.shape):
            exact, found = voxels[slab], decoded[slab]
            if self.is_narrow:
                errors, unit = np.subtract(exact, found, dtype=np.float32), 4.0**-self.exponent
            else:
                with np.errstate(invalid="ignore"):
                    errors = self.to_unit(exact, np.float64) - self.to_unit(found, np.float64)
                errors[np.isnan(errors)], unit = 0, 1.0
            if counted is not None:
                errors *= counted[slab]
            sums[slab[0]] += float(np.square(errors, out=errors).sum()) * unit
        return sums

    @staticmethod
    def _times_power(values: np.ndarray, exponent: int) -> np.ndarray:
        """In two halves, since the whole power of two may be out of range."""
        values *= 2.0 ** (exponent // 2)
        values *= 2.0 ** (exponent - exponent // 2)
        return values

    @property
    def resolution(self) -> float:
        """The most that converting a value to this scale and back can move it, on this scale."""
        if self.is_integer:
            return 0.0 if self.exponent < 50 else 2.0**-50
        info = np.finfo(self.dtype)
        largest = max(abs(self.origin), abs(self.span - self.origin))
        return largest * float(info.eps) + self.units(float(info.smallest_subnormal)) + 2.0**-50
