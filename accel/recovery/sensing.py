"""`accel.recover`: a tensor of low tubal rank, from linear measurements of it."""

import warnings
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from math import frexp, prod, sqrt
from typing import Any

import numpy as np

from accel.checks import finite_peak, is_count, working_type
from accel.engines.arrays import ArrayEngine
from accel.errors import ConvergenceWarning
from accel.inputs import admit, host_array, is_sparse, is_torch, unscaled
from accel.recovery.alternation import Step, Tangent, alternate, turned
from accel.recovery.coverage import count_distinct, misses_a_change
from accel.recovery.descent import inner
from accel.recovery.operators import Array, DenseOperator, Operator, cosines
from accel.storage import is_stored, scaled, unmasked

_EXACT_ROUNDOFFS, _EXACT = 160, 1e-10  # a misfit under either is none
_SETTLED = 1e-3  # share of the squared misfit that two steps change it by, at the end
_ENOUGH = 2  # measurements for each unknown; with fewer, a fit that went astray looks noisy


@dataclass(frozen=True, eq=False, repr=False)
class Tubal:
    """A tensor whose slices under a DCT along its last axis are `left[k] @ right[k]`.

    Attributes:
        left: (depth, rows, rank), with orthonormal columns, strongest first.
        right: (depth, rank, columns).
        transform: (depth, depth), the orthonormal DCT-II with a frequency in each row.
        error: ‖measured − operator @ to_tensor().ravel()‖ / ‖measured‖.
    """

    left: Any
    right: Any
    transform: Any
    error: float

    def __repr__(self) -> str:
        return f"Tubal(shape={self.shape}, rank={self.rank}, error={self.error:.4g})"

    @property
    def shape(self) -> tuple[int, int, int]:
        return self.left.shape[1], self.right.shape[2], len(self.transform)

    @property
    def rank(self) -> int:
        return self.left.shape[2]

    def to_tensor(self) -> Any:
        slices = (self.left @ self.right).reshape(len(self.transform), -1)
        return (slices.T @ self.transform).reshape(self.shape)


def recover(
    operator: Any, measured: Any, shape: Sequence[int], rank: int, *, max_steps: int = 200
) -> Tubal:
    """The tensor x of this tubal rank for which `operator @ x.ravel()` comes nearest `measured`.

    This is the alternating minimisation of "Efficient Tensor Sensing for RF Tomographic Imaging on
    GPUs", under an orthonormal DCT along the last axis. It runs where the operator is.

    Args:
        operator: A matrix with a row for each measurement: a NumPy array or memory map, a torch
            tensor, a sparse matrix or a LinearOperator. It is never copied or transposed whole.
        measured: One number for each row.
        shape: The tensor's three lengths.
        rank: The highest rank of a slice under the DCT.
        max_steps: A `ConvergenceWarning` says if these solves for one side were too few.

    Raises:
        ValueError: There are fewer measurements than such a tensor has unknowns.
    """
    is_dense = not is_sparse(operator) and not hasattr(operator, "rmatvec")
    if is_dense and not is_torch(operator) and not is_stored(operator):
        operator = unmasked(operator)
    if np.ma.is_masked(measured):
        raise ValueError("measured has masked values; leave out those rows")
    measured, shape = host_array(measured), tuple(np.ravel(shape).tolist())
    unknowns = _check(tuple(operator.shape), measured, shape, rank, max_steps)
    exponent = frexp(finite_peak(measured, "measured", "leave out those rows"))[1]
    given = admit(operator, None)
    is_complex = issubclass(working_type(measured.dtype), np.complexfloating)
    dtype = np.promote_types(given.dtype, np.complex64 if is_complex else np.float32).type
    measured = scaled(measured.astype(np.promote_types(dtype, np.float64)), -exponent)

    with given.device.engine(dtype) as engine, np.errstate(all="ignore"):
        assert isinstance(engine, ArrayEngine)
        if is_dense:
            measuring: Operator = DenseOperator(engine, given.source, shape)
        else:
            measuring = Operator(engine, engine.upload_sparse(given.source), shape)
        start, energy = measuring.back_projected(measured), inner(measured, measured)
        if not np.isfinite(start).all():
            raise ValueError("the operator holds NaN, infinite or enormous values")
        if start.any():
            exact = max(_EXACT_ROUNDOFFS * engine.traits.roundoff, _EXACT) ** 2 * energy
            steps = alternate(measuring, measured, start, rank, unknowns)
            last = _last(islice(steps, max_steps), exact, unknowns)
        else:  # no tensor explains the measurements better than zero does
            last = Step(0, start[..., :rank], start[:, :rank].swapaxes(1, 2), energy)
    left, right = turned(last.basis, last.coordinates)
    if not last.side:
        left, right = turned(left, right)
    parts = (right.swapaxes(1, 2), left, cosines(shape[2]))
    narrowed = [part.astype(dtype, order="C") for part in parts]
    right, left, transform = map(given.returned, unscaled(narrowed, exponent))
    return Tubal(left, right, transform, sqrt(last.misfit / (energy or 1.0)))


def _last(steps: Iterator[Step], exact: float, unknowns: int) -> Step:
    """The step at which the misfit is gone, or has settled."""
    misfits: list[float] = []
    for step in steps:
        misfits.append(step.misfit)
        has_settled = len(misfits) > 3 and abs(step.misfit / misfits[-3] - 1) < _SETTLED
        if step.tangent and (step.misfit <= exact or has_settled):
            doubt = _doubt(step.tangent, step.misfit <= exact, unknowns)
            break
    else:
        doubt = (
            f"recovery had not converged after {len(misfits)} steps; "
            "lower the rank, take more measurements, or raise max_steps"
        )
    if doubt:
        warnings.warn(doubt, ConvergenceWarning, stacklevel=3)
    return step


def _doubt(tangent: Tangent, is_exact: bool, unknowns: int) -> str:
    """Why a result may be further from the tensor than its misfit says, or nothing."""
    plenty = count_distinct(tangent) / unknowns
    if not is_exact and plenty < _ENOUGH:
        return (
            "too few measurements to be sure of the result: without repeats there are "
            f"{plenty:.1f} for each unknown, and a misfit remains; lower the rank, or take more"
        )
    if plenty < 1 or misses_a_change(tangent):
        return (
            "other tensors of this rank fit as well: rows of the operator follow from others, or "
            "none reaches a part of the tensor; lower the rank, or take other measurements"
        )
    return ""


def _check(
    size: tuple[int, ...], measured: Array, shape: tuple[int, ...], rank: int, max_steps: int
) -> int:
    """Refuse arguments that do not fit each other, and count the unknowns."""
    if len(shape) != 3 or not all(map(is_count, shape)):
        raise ValueError(
            f"shape must be three lengths, not {shape}; a matrix has a last length of 1"
        )
    rows, columns, depth = shape
    if not is_count(rank) or rank > min(rows, columns):
        raise ValueError(
            f"the rank must be a whole number from 1 to {min(rows, columns)}, not {rank}"
        )
    if not is_count(max_steps):
        raise ValueError(f"max_steps must be a whole number from 1, not {max_steps}")
    if len(size) != 2 or size[1] != prod(shape):
        raise ValueError(
            f"the operator must be a matrix with {prod(shape)} columns, one for each entry of a "
            f"tensor of shape {shape}; its shape is {size}"
        )
    if measured.shape != size[:1]:
        raise ValueError(
            f"measured must be a vector of {size[0]} numbers, one for each row of the operator; "
            f"its shape is {measured.shape}"
        )
    if size[0] < (unknowns := depth * rank * (rows + columns - rank)):
        raise ValueError(
            f"too few measurements: there are {size[0]}, and rank {rank} has {unknowns} unknowns; "
            "lower the rank"
        )
    return unknowns
