"""Alternating least squares for a tensor of low tubal rank.

Each step holds a basis on one side of every slice, and solves for the other side, which then gives
the next step's basis. Three things are added to the plain method:

- It starts from the leading singular vectors of the back-projected measurements.
- A ridge on each component, from the misfit and its strength, keeps weak ones from fitting noise.
- Before a side is held, it is moved to where it would go if both sides were solved for at once.
  The operator as the last step restricted it serves for that, so it costs no pass over a dense
  one, and it halves the number of steps.
"""

from collections import deque
from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

import numpy as np

from accel.recovery.descent import inner
from accel.recovery.operators import Array, Linear, Operator

# A solve ends when its last iterations gain this share of the squared misfit. One alone may gain
# little, where a single direction is measured far more strongly than the rest.
_SOLVED, _LAST_ITERATIONS = 2e-3, 3
_MOST_ITERATIONS = 50  # of a solve; the next step goes on from where it ends


class Tangent(NamedTuple):
    """Small changes of the slices: of the coordinates, and then of the other side's."""

    basis: Array
    own: Linear  # the operator, restricted to this basis
    other: Linear  # and to one on the other side
    length: int  # of that side

    @property
    def linear(self) -> Linear:
        def forward(both: Array) -> Array:
            change, turn = np.hsplit(both, [self.length])
            return self.own.forward(change) + self.other.forward(self._outside(turn))

        def adjoint(measured: Array) -> Array:
            turn = self._outside(self.other.adjoint(measured))
            return np.hstack([self.own.adjoint(measured), turn])

        return Linear(forward, adjoint)

    def draw(self, rng: np.random.Generator) -> Array:
        depth, _, rank = self.basis.shape
        turn = self._outside(rng.standard_normal(self.basis.shape))
        return np.hstack([rng.standard_normal((depth, self.length, rank)), turn])

    def _outside(self, turn: Array) -> Array:
        return turn - self.basis @ (self.basis.conj().swapaxes(1, 2) @ turn)


class Step(NamedTuple):
    side: int  # the axis of the tensor that the basis runs along
    basis: Array  # (depth, length, rank), with orthonormal columns
    coordinates: Array  # (depth, the other length, rank)
    misfit: float  # squared
    tangent: Tangent | None = None  # from the second step on


class Problem(NamedTuple):
    linear: Linear
    ridge: Array


def alternate(
    operator: Operator, measured: Array, start: Array, rank: int, unknowns: int
) -> Iterator[Step]:
    """Steps without end, from the back-projected slices `start`."""
    side, basis = 0, np.linalg.svd(start, full_matrices=False)[0][..., :rank]
    coordinates = np.zeros((len(start), start.shape[2], rank), start.dtype)
    freedom = max(len(measured) - unknowns, len(measured) / 10)
    misfits: list[float] = []
    ridge, earlier, reach = np.zeros(1), None, 1.0
    while True:
        linear = operator.restricted(basis, side)
        if misfits:
            # A strength is known no better than this, so that a faint component can still grow.
            strengths = np.mean(abs(coordinates) ** 2, axis=1, keepdims=True)
            doubt = strengths.mean() * misfits[-1] / misfits[0] * unknowns / len(measured)
            ridge = misfits[-1] / freedom / (strengths + doubt)
        problem = Problem(linear, ridge)
        residual = measured - linear.forward(coordinates)
        change, residual = _solve(problem, residual, ridge * coordinates)
        coordinates = coordinates + change
        misfits.append(inner(residual, residual))
        tangent = earlier and Tangent(basis, linear, earlier.linear, coordinates.shape[1])
        yield Step(side, basis, coordinates, misfits[-1], tangent)

        if earlier and tangent:
            reach = reach / 2 if misfits[-1] > misfits[-2] else min(1.0, 1.5 * reach)
            change = _look_ahead(tangent, (ridge, earlier.ridge), coordinates, residual)
            coordinates = coordinates + reach * change
        earlier, side = problem, 1 - side
        basis, coordinates = turned(basis, coordinates)


def turned(basis: Array, coordinates: Array) -> tuple[Array, Array]:
    """The same slices, with the basis on the other side and its strongest column first."""
    other, strengths, rotation = np.linalg.svd(coordinates, full_matrices=False)
    return other, basis @ rotation.swapaxes(1, 2) * strengths[:, None]


def _look_ahead(
    tangent: Tangent, ridges: tuple[Array, Array], coordinates: Array, residual: Array
) -> Array:
    """The coordinates' part of a Gauss-Newton step in which the basis may turn as well."""
    no_turn = np.zeros(tangent.basis.shape)
    ridge = np.hstack([ridges[0] + np.zeros(coordinates.shape), ridges[1] + no_turn])
    pull = np.hstack([ridges[0] * coordinates, no_turn])
    return _solve(Problem(tangent.linear, ridge), residual, pull)[0][:, : tangent.length]


def _solve(problem: Problem, residual: Array, pull: Array) -> tuple[Array, Array]:
    gains: deque[float] = deque(maxlen=_LAST_ITERATIONS)
    for solution, left, gain in islice(iterates(problem, residual, pull), _MOST_ITERATIONS + 1):
        gains.append(gain)
        if sum(gains) < _SOLVED * inner(left, left):
            return solution, left
    return solution, left


def iterates(
    problem: Problem, residual: Array, pull: Array
) -> Iterator[tuple[Array, Array, float]]:
    """From zero towards the z with the least ‖residual − A z‖² + ridge |z|² + 2 pull · z, by
    conjugate gradients: each z, what is left of the residual, and what the step gained."""
    linear, ridge = problem
    direction = downhill = linear.adjoint(residual) - pull
    solution, energy = np.zeros_like(direction), inner(downhill, downhill)
    yield solution, residual, np.inf
    while energy > 0:
        image = linear.forward(direction)
        length = energy / (inner(image, image) + inner(direction, ridge * direction))
        solution, residual = solution + length * direction, residual - length * image
        yield solution, residual, length * energy
        downhill = downhill - length * (linear.adjoint(image) + ridge * direction)
        before, energy = energy, inner(downhill, downhill)
        direction = downhill + energy / before * direction
