"""Subspace iteration for a mode's leading directions, until they have settled."""

from dataclasses import dataclass
from math import sqrt

import numpy as np

from accel.engines.protocol import Engine, Tensor
from accel.hosvd.operand import Array, Operand, Samplable, total
from accel.hosvd.tall import strongest_mixes
from accel.linalg import widened

POWER_STEPS, GRAM_STEPS = 2, 4  # in one round
_ROUNDS = 6
# Shares of the loss still to gain, below which a round was the last. Both leave about 1% of error.
_POWER_GAIN, _GRAM_GAIN = 0.022, 0.003
_DROWNED_ROUNDOFFS = 16  # squaring loses a direction with less of the energy than this
ROUNDING_GAIN = 256  # squared roundoffs; a direction that gains less has only been rounded anew
_SLOWEST_RATE = 0.95
_WIDEST = 0.7  # of the mode's length; past that a sketch is nearly a copy
_EXACT_WIDTH = 0.4  # of a Gram matrix's side; past that its eigenvectors cost less than a round


def gaussian(operand: Operand, mode: int, width: int, rng: np.random.Generator) -> Tensor:
    length = operand.shape[mode]
    return operand.engine.upload(rng.standard_normal((length, width), np.float32) * length**-0.5)


def with_more_columns(
    engine: Engine, basis: Tensor, width: int, rng: np.random.Generator
) -> Tensor:
    length, known = basis.shape
    if width <= known:
        return basis
    fresh = rng.standard_normal((length, width - known), np.float32)
    return engine.orthonormalise(engine.upload(np.hstack([engine.download(basis), fresh])))


def image_of(operand: Operand, mode: int, basis: Tensor, gram: Tensor | None = None) -> Tensor:
    """X Xᴴ basis. A Gram matrix makes it cheap, but has only half the digits of the tensor."""
    if gram is None:
        return operand.power_step(basis, mode)
    return operand.engine.mode_product(gram, basis, 1)


def power_steps(
    operand: Operand, mode: int, basis: Tensor, steps: int, gram: Tensor | None = None
) -> Tensor:
    for _ in range(steps):
        basis = operand.engine.orthonormalise(image_of(operand, mode, basis, gram))
    return basis


@dataclass(frozen=True)
class Iteration:
    """The search for `rank` directions of one mode of `operand`.

    A spectrum that falls slowly at the rank needs more steps and more spare columns than most. So
    a round of steps whose last one still gains much is followed by another, twice as wide.
    """

    operand: Operand
    mode: int
    rank: int
    lost: float  # by earlier modes, which makes this one matter less
    is_sample: bool
    rng: np.random.Generator

    def on_tensor(self, basis: Tensor) -> Tensor:
        if self.operand.costly_to_read:
            return power_steps(self.operand, self.mode, basis, POWER_STEPS)
        return self._settle(basis, None)

    def on_gram(self, basis: Tensor) -> Tensor:
        """One pass for the Gram matrix, after which steps cost next to nothing."""
        return self._settle(basis, self.operand.gram(self.mode))

    def on_fibres(self, basis: Tensor) -> Tensor:
        """No steps, but the eigenvectors of the Gram matrix of the fibres, which are few."""
        found, tail = self._from_fibres(basis)
        spans_all = found.shape[1] >= self._side
        return found if spans_all or self._is_resolved(tail) else self.on_tensor(found)

    def _from_fibres(self, basis: Tensor) -> tuple[Tensor, float]:
        """A basis as wide as `basis`, and the share of the energy that lies past the rank."""
        assert isinstance(self.operand, Samplable)
        values, mixes = strongest_mixes(self.operand, self.mode, basis.shape[1])
        found = self.operand.engine.orthonormalise(np.hstack([mixes, basis[:, len(values) :]]))
        return found, total(values[self.rank :]) / (self.operand.energy or 1.0)

    def _settle(self, basis: Tensor, gram: Tensor | None) -> Tensor:
        operand, engine = self.operand, self.operand.engine
        steps, enough = (POWER_STEPS, _POWER_GAIN) if gram is None else (GRAM_STEPS, _GRAM_GAIN)
        for remaining in reversed(range(_ROUNDS)):
            before = power_steps(operand, self.mode, basis, steps - 1, gram)
            image = image_of(operand, self.mode, before, gram)
            basis = engine.orthonormalise(image)
            strengths, escapes = self._measure(before, image)
            if gram is not None and strengths[-1] < _DROWNED_ROUNDOFFS * engine.traits.roundoff:
                return self.on_tensor(basis)
            if not remaining or self._gain(strengths, escapes) < enough:
                break
            width = self._wider(basis.shape[1])
            is_dear = operand.can_sample and width > _EXACT_WIDTH * self._side
            if is_dear and self._is_resolved(1 - total(strengths)):
                return self._exactly(basis, gram, width)
            basis = with_more_columns(engine, basis, width, self.rng)
        return basis

    @property
    def _side(self) -> int:
        """The shorter side of the unfolding, which bounds its rank."""
        return min(self.operand.shape[self.mode], self.operand.fibre_count(self.mode))

    def _is_resolved(self, tail: float) -> bool:
        """Whether a Gram matrix finds directions that leave only this share of the energy."""
        return tail >= self.operand.resolution

    def _measure(self, basis: Tensor, image: Tensor) -> tuple[Array, Array]:
        """Each column's share of the energy, and the squared part of its image outside `basis`."""
        operand = self.operand
        q, image = (widened(operand.engine.download(part)) for part in (basis, image))
        image = image / (operand.energy or 1.0)
        inside = q.conj().T @ image
        return inside.diagonal().real, np.square(abs(image - q @ inside)).sum(axis=0)

    def _gain(self, strengths: Array, escapes: Array) -> float:
        """About how much of the loss the last step, and later ones, win back."""
        operand, length = self.operand, self.operand.shape[self.mode]
        tail = 1 - total(strengths[: self.rank])
        if tail < operand.resolution:
            tail = total(strengths[self.rank :])  # too small to take from a difference
        floor = (_DROWNED_ROUNDOFFS * operand.engine.traits.roundoff) ** 2
        if self.is_sample:  # white noise has strong directions in a sample, up to this edge
            edge = (1 + sqrt(length / operand.fibre_count(self.mode))) ** 2
            floor = max(floor, edge * tail / max(1, length - self.rank))
        real = np.flatnonzero(strengths[: self.rank] > floor)
        gains = escapes[real] / strengths[real]
        gains[gains < ROUNDING_GAIN * operand.engine.traits.roundoff**2] = 0
        # Later steps gain less by this factor each, so the sum of them all is a geometric series.
        rates = np.minimum((strengths.min() / strengths[real]) ** 2, _SLOWEST_RATE)
        return total(gains / (1 - rates)) / max(tail + self.lost / (operand.energy or 1.0), floor)

    def _wider(self, width: int) -> int:
        length = self.operand.shape[self.mode]
        limit = self.operand.engine.traits.max_eigen_size or length
        return max(width, min(2 * width, int(_WIDEST * length), self._side, limit))

    def _exactly(self, basis: Tensor, gram: Tensor | None, wider: int) -> Tensor:
        """Eigenvectors need no more spare columns, but a sample reports a close call by them."""
        operand, (length, width) = self.operand, basis.shape
        if gram is None and self._side < length:
            return self._from_fibres(basis)[0]
        gram = operand.gram(self.mode) if gram is None else gram
        return operand.engine.eigenvectors(gram, wider if self.is_sample else width)[1]
