"""A Tucker model of a stream, by N-mode incremental SVD."""

from collections.abc import Sequence
from math import sqrt
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from accel.checks import checked_ranks, core_shape, finite_peak
from accel.engines.arrays import multiply_mode, unfolded_along
from accel.hosvd.decompose import rhosvd
from accel.inputs import host_array

Array = NDArray[np.float64]

# A matrix is cheaper to sketch than to decompose if both sides are this long, and this many ranks.
_SKETCH_SIDE, _SKETCH_RANKS = 96, 6


class IncrementalTucker:
    """The mean and the leading subspaces of slices that arrive along the last axis.

    This is the N-mode incremental SVD of doi:10.1007/s11227-025-07049-5, section 5.1. The model
    stands for the slices so far, less their running mean, each weighted by `forgetting` to the
    power of its age. The factor along the stream would grow without end, and is not kept.

    Args:
        core, factors: A decomposition of the first slices, such as `accel.rhosvd` returns.
        forgetting: In (0, 1]. The model remembers about 1 / (1 - forgetting) slices.
        mean: What was subtracted from the first slices before they were decomposed, if anything.
        ranks: Ranks to grow or shrink to; by default the core's.

    Attributes:
        mean: The running mean, shaped as one slice.
        factors: An orthonormal factor for each axis of a slice.
        core: Its last axis lists the principal components, scaled by their singular values.
        weight: The total weight of the slices so far.
    """

    def __init__(
        self,
        core: ArrayLike,
        factors: Sequence[ArrayLike],
        forgetting: float = 1.0,
        *,
        mean: ArrayLike = 0.0,
        ranks: Sequence[int] | None = None,
    ) -> None:
        if not 0 < forgetting <= 1:
            raise ValueError(f"forgetting must be above 0 and at most 1, not {forgetting}")
        core = _real(core, "the core").astype(np.float64)
        matrices = [_real(factor, "factors").astype(np.float64) for factor in factors]
        if core.ndim < 2 or [m.shape[1:] for m in matrices] != [(rank,) for rank in core.shape]:
            shapes = ", ".join(str(matrix.shape) for matrix in matrices)
            raise ValueError(f"factors of shapes {shapes} do not fit a core of shape {core.shape}")
        mean = _real(mean, "the mean")
        for part in (core, *matrices, np.atleast_1d(mean)):
            finite_peak(part)
        *spatial, temporal = matrices
        self.forgetting = forgetting
        self.weight = float(len(temporal))
        self.shape = tuple(len(factor) for factor in spatial)
        limits = (*self.shape, np.iinfo(np.intp).max)
        self.ranks = core_shape(
            checked_ranks(core.shape if ranks is None else ranks, limits), limits
        )

        self.factors: list[Array] = []
        for mode, factor in enumerate(spatial):
            orthonormal, triangle = np.linalg.qr(factor)
            self.factors.append(orthonormal)
            core = multiply_mode(core, triangle.T, mode)
        average = temporal.mean(axis=0)
        self.mean: Array = self._expand(core @ average) + np.broadcast_to(mean, self.shape)
        self.core: Array = _components(core @ _compressed((temporal - average).T), self.ranks)

    def update(self, new_slices: ArrayLike) -> None:
        """Add one slice, or several stacked along the last axis, oldest first."""
        slices = np.asarray(self._stacked(new_slices), np.float64)
        count = slices.shape[-1]
        if not count:
            return
        ages = self.forgetting ** np.arange(count - 1, -1, -1.0)
        fading = self.forgetting**count
        old_weight, new_weight = fading * self.weight, float(ages.sum())
        weight = old_weight + new_weight

        # Scatter about the joint mean: each part's own, and one slice for the step between means.
        new_mean = slices @ (ages / new_weight)
        step = new_mean - self.mean
        fresh = step[..., None] * sqrt(old_weight * new_weight / weight)
        if count > 1:
            fresh = np.concatenate([fresh, (slices - new_mean[..., None]) * np.sqrt(ages)], axis=-1)

        core, factors = self.core * sqrt(fading), []
        for mode, old in enumerate(self.factors):
            known = old @ _compressed(unfolded_along(core, mode))
            factor = _leading_vectors(
                np.hstack([known, unfolded_along(fresh, mode)]), self.ranks[mode]
            )
            core = multiply_mode(core, old.T @ factor, mode)
            fresh = multiply_mode(fresh, factor, mode)
            factors.append(factor)
        self.core = _components(np.concatenate([core, fresh], axis=-1), self.ranks)
        self.factors, self.weight = factors, weight
        self.mean = self.mean + step * (new_weight / weight)

    def reconstruct(self, slices: ArrayLike) -> Array:
        """The nearest that the model comes to one slice, or to each of a stack."""
        coordinates = np.subtract(
            self._stacked(slices), self.mean[..., None], order="C", dtype=float
        )
        for mode, factor in enumerate(self.factors):
            coordinates = multiply_mode(coordinates, factor, mode)
        components = self.core.reshape(-1, self.core.shape[-1])
        peak = max(float(abs(components).max()), float(abs(self.mean).max())) or 1.0
        components = components / peak
        strengths = np.linalg.norm(components, axis=0)
        real = strengths > 1e-12  # the rest are rounding
        directions = components[:, real] / strengths[real]
        nearest = directions @ (directions.T @ coordinates.reshape(len(directions), -1))
        stack = self._expand(nearest.reshape(coordinates.shape))
        stack += self.mean[..., None]
        return stack.reshape(tuple(np.shape(slices)))

    def _expand(self, tensor: Array) -> Array:
        for mode, factor in enumerate(self.factors):
            tensor = multiply_mode(tensor, factor.T, mode)
        return tensor

    def _stacked(self, slices: ArrayLike) -> NDArray[Any]:
        given = _real(slices, "slices")
        if self.shape not in (given.shape, given.shape[:-1]):
            raise ValueError(
                f"expected a slice of shape {self.shape}, or several along a last axis; "
                f"got {given.shape}"
            )
        if not np.isfinite(given).all():
            finite_peak(given)
        return given[..., None] if given.shape == self.shape else given


def _real(values: ArrayLike, name: str) -> NDArray[Any]:
    array = host_array(values)
    if array.dtype.kind not in "biuf":
        raise ValueError(f"{name} must hold real numbers, not {array.dtype}")
    return array


def _compressed(matrix: Array) -> Array:
    """The same left singular vectors and values, in not many more columns than rows."""
    if matrix.shape[1] <= 4 * len(matrix):
        return matrix
    return np.transpose(np.linalg.qr(matrix.T, "r"))


def _leading_vectors(matrix: Array, count: int) -> Any:
    """Left singular vectors, found afresh each time so that no rounding builds up."""
    if min(matrix.shape) >= max(_SKETCH_SIDE, _SKETCH_RANKS * count):
        return rhosvd(matrix, count).factors[0]
    if matrix.shape[1] < count:
        matrix = np.pad(matrix, ((0, 0), (0, count - matrix.shape[1])))
    return np.linalg.svd(_compressed(matrix), full_matrices=False)[0][:, :count]


def _components(core: Array, ranks: Sequence[int]) -> Array:
    """Rotate the last axis to principal components, and keep the strongest."""
    vectors, values, _ = np.linalg.svd(core.reshape(-1, core.shape[-1]), full_matrices=False)
    return (vectors * values)[:, : ranks[-1]].reshape(*core.shape[:-1], -1)
