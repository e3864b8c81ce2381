"""Higher-order orthogonal iteration (De Lathauwer et al., 2000), from a decomposition at hand.

Each mode in turn takes the leading subspace of the tensor as the other modes' factors project it.
Two modes take turns at the product with the whole tensor, and each such product serves all the
other modes, so a sweep is two passes however many modes there are.
"""

import warnings
from collections.abc import Sequence
from itertools import cycle, islice
from math import prod

import numpy as np

from accel.checks import core_shape
from accel.engines.protocol import Tensor
from accel.errors import ConvergenceWarning
from accel.hosvd.iteration import ROUNDING_GAIN, power_steps, with_more_columns
from accel.hosvd.operand import Operand
from accel.hosvd.ranges import Reduction, oversampled
from accel.hosvd.truncation import Decomposition, Ranks, truncate
from accel.linalg import widened

_ENOUGH_GAIN = 1e-4  # share of the loss still to gain, which is half as much of the error
_FASTEST_RATE, _SLOWEST_RATE = 0.5, 0.9  # at which gains are believed to fall, sweep by sweep
_MOST_PASSES = 400


class _Subspace:
    """A mode's factor, and spare columns that are carried along to speed its power steps."""

    def __init__(
        self, operand: Operand, mode: int, factor: Tensor, rng: np.random.Generator
    ) -> None:
        engine, (length, rank) = operand.engine, factor.shape
        width = min(oversampled(rank), length, engine.traits.max_eigen_size or length)
        self.mode, self.factor = mode, factor
        self._basis = with_more_columns(engine, factor, width, rng)

    def update(self, operand: Operand) -> float:
        """Move towards the operand's leading subspace, and return the energy gained."""
        engine, (length, width), rank = operand.engine, self._basis.shape, self.factor.shape[1]
        basis = power_steps(operand, self.mode, self._basis, int(width < length))
        gram = operand.product(basis, self.mode).gram(self.mode)
        values, rotation = engine.eigenvectors(gram, width)
        self._basis = engine.mode_product(basis, rotation, 1)
        old, new, strengths = map(engine.download, (self.factor, self._basis, values))
        self.factor = engine.upload(new[:, :rank])
        return _gain(widened(old), widened(new), strengths.ravel())


def _gain(old: np.ndarray, new: np.ndarray, strengths: np.ndarray) -> float:
    """From the angles between the factors: a difference of energies would be mostly rounding."""
    rank = old.shape[1]
    cosines = np.linalg.solve(old.conj().T @ old, old.conj().T @ new)
    entered = np.square(abs(new[:, :rank] - old @ cosines[:, :rank])).sum(axis=0)
    left = np.square(abs(cosines[:, rank:])).sum(axis=0)
    return float(strengths[:rank] @ entered - strengths[rank:] @ left)


def refine(start: Decomposition, order: Sequence[int], rng: np.random.Generator) -> Decomposition:
    """A decomposition of the same ranks, whose error is no larger."""
    whole, shape = start.input, start.operand.shape
    ranks = [rank if mode in start.factors else None for mode, rank in enumerate(shape)]
    subspaces = [_Subspace(whole, m, start.factors[m], rng) for m in _lossy_modes(whole, ranks)]
    if not subspaces:
        return start
    floor = ROUNDING_GAIN * whole.engine.traits.roundoff**2 * whole.energy
    gains: list[float] = []
    for pivot in islice(cycle(subspaces[:2]), _MOST_PASSES):
        state, rest = Decomposition(whole), [each for each in subspaces if each is not pivot]
        if rest:
            _project(state, pivot)
        gains.append(_update_all(state.operand, rest[::-1] or [pivot]))
        if _gain_to_come(gains) <= max(_ENOUGH_GAIN * start.lost, floor):
            break
    else:
        message = f"refinement had not converged after {_MOST_PASSES} passes over the tensor"
        warnings.warn(message, ConvergenceWarning, stacklevel=5)
    for subspace in rest or [pivot]:
        _project(state, subspace)
    return min(truncate(state, ranks, order, rng), start, key=lambda result: result.error)


def _lossy_modes(whole: Operand, ranks: Ranks) -> list[int]:
    """The modes to iterate on, those that shrink the tensor most first.

    A mode whose rank is the product of the others', as in a matrix, loses nothing after them.
    """
    sizes = core_shape(ranks, whole.shape)
    modes = [mode for mode, size in enumerate(sizes) if size < whole.shape[mode]]
    modes.sort(key=lambda mode: (whole.is_awkward(mode), sizes[mode] / whole.shape[mode]))
    free = [mode for mode in modes if sizes[mode] ** 2 >= prod(sizes)]
    return [mode for mode in modes if mode not in free[:1]]


def _project(state: Decomposition, subspace: _Subspace) -> None:
    mode, factor = subspace.mode, subspace.factor
    state.apply(mode, Reduction(factor, *state.operand.project(factor, mode)))


def _update_all(operand: Operand, subspaces: list[_Subspace]) -> float:
    """Update each on the operand as the others project it. Each half shares its products."""
    if len(subspaces) == 1:
        return subspaces[0].update(operand)
    gain, middle = 0.0, len(subspaces) // 2
    halves = subspaces[:middle], subspaces[middle:]
    for updated, held in (halves, halves[::-1]):
        projected = operand
        for subspace in reversed(held):
            projected = projected.product(subspace.factor, subspace.mode)
        gain += _update_all(projected, updated)
    return gain


def _gain_to_come(gains: list[float]) -> float:
    """What later sweeps would gain, if the gains go on falling at the same rate."""
    if len(gains) < 2:
        return np.inf
    last, earlier = sum(gains[-2:]), sum(gains[-4:-2])
    rate = min(max(last / earlier if earlier > 0 else 1, _FASTEST_RATE), _SLOWEST_RATE)
    return last * rate / (1 - rate)
