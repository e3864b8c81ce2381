"""Ways to find a mode's range, and what each costs."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import lru_cache
from math import ceil, prod
from typing import Any, NamedTuple, cast

import numpy as np

from accel.engines.protocol import Tensor, Traits, on_host
from accel.hosvd.iteration import GRAM_STEPS, POWER_STEPS, Iteration, gaussian, power_steps
from accel.hosvd.operand import Array, Operand, Samplable, total

# Spare columns at rank 32. Storage gets many, since it is not read again if they prove too few.
_GRAM_EXTRA, _POWER_EXTRA, _STORED_EXTRA = 8, 16, 64
_FIBRES_PER_COLUMN = 64  # sampling adds about 1 / this to a mode's squared error
_CLOSE_CALL = 5  # times as many fibres, where the iteration had to widen
_UNEVENNESS = 3.0  # a sample may be worth this many times fewer fibres than it holds
_DRAWS = 2  # samples tried before the whole tensor is used
_PASS_COST = 16  # reading an element takes as long as this many multiply-adds

Iterate = Callable[[Iteration, Tensor], Tensor]


class Reduction(NamedTuple):
    """A mode projected on an orthonormal basis, whose columns go from strong to weak."""

    basis: Tensor
    operand: Operand
    lost: float


def oversampled(rank: int, extra: int = _POWER_EXTRA) -> int:
    """`extra` more columns, or as large a share as that is of 32."""
    return rank + max(extra, rank * extra // 32)


@dataclass(frozen=True)
class Sketch:
    """A way to shrink a mode to `width` columns or more. `cost` counts the trim to `rank` too."""

    mode: int
    rank: int
    width: int
    iterate: Iterate
    sampled: bool
    cost: float

    @property
    def is_rough(self) -> bool:
        """Steps on the tensor are dear, so they stop sooner than those on a Gram matrix."""
        return self.iterate is Iteration.on_tensor

    def apply(self, operand: Operand, lost: float, rng: np.random.Generator) -> Reduction:
        start = gaussian(operand, self.mode, self.width, rng)
        if self.sampled and (
            step := self._from_samples(cast(Samplable, operand), start, lost, rng)
        ):
            return step
        basis = self.iterate(Iteration(operand, self.mode, self.rank, lost, False, rng), start)
        return Reduction(basis, *operand.project(basis, self.mode))

    def _from_samples(
        self, operand: Samplable, basis: Tensor, lost: float, rng: np.random.Generator
    ) -> Reduction | None:
        """Iterate on a sample of fibres, then make one product with the whole tensor.

        That product shows what each fibre loses. If the loss sits in fibres that had little chance
        of being drawn, the sample could not have seen it, and is drawn again with them in mind.
        """
        mode, count = self.mode, _FIBRES_PER_COLUMN * self.width
        energies = operand.fibre_energies(mode)
        importance = _shares(energies) + _shares(np.sign(energies))

        def draw(count: int, start: Tensor) -> tuple[Array, Tensor]:
            chance = (importance * (count / 2)).clip(2.0**-24, 1)  # the step of float32 draws
            numbers = np.flatnonzero(rng.random(len(chance), np.float32) < chance)
            sample = operand.sample(mode, numbers, chance[numbers] ** -0.5)
            return chance, self.iterate(Iteration(sample, 1, self.rank, lost, True, rng), start)

        for _ in range(_DRAWS):
            chance, basis = draw(count, basis)
            if basis.shape[1] > self.width:  # directions of nearly equal strength
                chance, basis = draw(_CLOSE_CALL * count, basis)
            reduced, losses = operand.project_fibres(basis, mode, energies)
            shares = _shares(losses.clip(0))
            variance = np.sum(shares * shares * (1 / chance - 1))  # of the sample's estimate of 1
            if variance < _UNEVENNESS / count:
                return Reduction(basis, reduced, total(losses))
            importance += 2 * shares
            del reduced
        return None


def _shares(values: Array) -> Array:
    return values / max(float(values.sum()), float(np.finfo(values.dtype).tiny))


def exact_cost(operand: Operand, mode: int, rank: int) -> float:
    """Multiply-adds to truncate a mode by the eigenvectors of its Gram matrix."""
    traits, length = operand.engine.traits, operand.shape[mode]
    return _trim_cost(prod(operand.shape), length, rank, traits.eigen_cost)


def _trim_cost(volume: float, length: int, rank: int, eigen_cost: float) -> float:
    return volume * (length / 2 + rank + 2 * _PASS_COST) + eigen_cost * length**3


def cheapest_sketch(operand: Operand, mode: int, rank: int) -> Sketch:
    sizes = operand.shape[mode], operand.fibre_count(mode), rank
    return _cheapest(
        operand.engine.traits, mode, *sizes, operand.can_sample, operand.costly_to_read
    )


@lru_cache(256)  # weighing the routes takes as long as a small tensor's products
def _cheapest(*case: Any) -> Sketch:
    return min(_sketches(*case), key=lambda sketch: sketch.cost)


def _sketches(
    traits: Traits, mode: int, length: int, count: int, rank: int, can_sample: bool, is_stored: bool
) -> Iterator[Sketch]:
    """For `count` fibres of this length."""

    def width_with(extra: int) -> int:
        most = min(count, traits.max_eigen_size or length)
        return min(oversampled(rank, extra), length, max(rank, most))

    def closing(width: int, steps: int) -> float:
        """The QRs, the product with the whole tensor, and the trim."""
        trim = _trim_cost(count * width, width, rank, traits.eigen_cost)
        each_step = length * traits.qr_cost * width**2 + traits.step_cost
        return steps * each_step + length * count * (width + _PASS_COST) + trim

    def whole_or_sampled(
        iterate: Iterate, width: int, fixed: float, each: float
    ) -> Iterator[Sketch]:
        """`each` is the cost for an element of what is iterated on."""
        yield Sketch(mode, rank, width, iterate, False, fixed + length * count * each)
        if can_sample:
            sample = _FIBRES_PER_COLUMN * width * (each + 4 * _PASS_COST) + count * _PASS_COST
            yield Sketch(mode, rank, width, iterate, True, fixed + length * sample)

    width = width_with(_STORED_EXTRA if is_stored else _POWER_EXTRA)
    each = 2 * POWER_STEPS * (width + _PASS_COST)
    yield from whole_or_sampled(Iteration.on_tensor, width, closing(width, POWER_STEPS), each)
    if not can_sample:  # so a Gram matrix is not at hand, or the tensor dear to read again
        return
    width = width_with(_GRAM_EXTRA)
    fixed = closing(width, GRAM_STEPS) + (GRAM_STEPS + 1) * length**2 * (width + _PASS_COST)
    yield from whole_or_sampled(Iteration.on_gram, width, fixed, length / 2 + _PASS_COST)
    if count < length:
        cost = closing(width, 1) + _trim_cost(length * count, count, width, traits.eigen_cost)
        yield Sketch(mode, rank, width, Iteration.on_fibres, False, cost)


def kronecker_basis(
    operand: Operand, mode: int, width: int, steps: int, rng: np.random.Generator
) -> Tensor:
    """The paper's range: every other mode times a small Gaussian matrix, power steps, QR."""
    engine, length = operand.engine, operand.shape[mode]
    others = sorted(set(range(len(operand.shape))) - {mode}, key=lambda m: operand.shape[m])
    sketch, needed = operand, width
    sides = {}
    for done, other in enumerate(others):  # short modes first, so that long ones make up for them
        sides[other] = min(operand.shape[other], ceil(needed ** (1 / (len(others) - done))))
        needed = ceil(needed / sides[other])
    for other in reversed(others):
        sketch = sketch.product(gaussian(operand, other, sides[other], rng), other)
    columns = np.moveaxis(on_host(engine, sketch.whole()), mode, 0).reshape(length, -1)
    padded = np.pad(columns[:, :length], ((0, 0), (0, max(0, width - columns.shape[1]))))
    return power_steps(operand, mode, engine.orthonormalise(engine.upload(padded)), steps)
