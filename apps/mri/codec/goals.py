"""What an encoding must achieve. Errors are in stored units, before any slope and intercept."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import numpy as np


@dataclass(frozen=True)
class Lossless:
    """Every bit of every voxel. The only goal for complex, RGB and 128-bit types."""


@dataclass(frozen=True)
class MaxError:
    """No voxel is further than `max_error` from the source."""

    max_error: float


@dataclass(frozen=True)
class Psnr:
    """At least `decibels` over the finite voxels, whose maximum minus minimum is the peak."""

    decibels: float
    max_error: float | None = None


@dataclass(frozen=True)
class Size:
    """The least error in `limit` bytes, counting `part_overhead` more for each part."""

    limit: int
    part_overhead: int = 0


@dataclass(frozen=True)
class Ranks:
    """One Tucker decomposition of the whole scan. Axes past the last rank stay whole."""

    ranks: tuple[int, ...]
    max_error: float | None = None


@dataclass(frozen=True, eq=False)
class Unbiased:
    """Plain rounding, with an RMS error of at most `rms` inside `tissue` in every volume.

    `tissue` is a mask over the first three axes (all axes, if there are fewer); None means
    everywhere. With `keep_zeros`, exactly the voxels that were zero decode to zero. With
    `keep_maximum`, those at the scan's maximum, where a receiver clipped, decode to it.
    """

    rms: float
    tissue: np.ndarray | None = None
    keep_zeros: bool = False
    keep_maximum: bool = False


Goal = Lossless | MaxError | Psnr | Size | Ranks | Unbiased
