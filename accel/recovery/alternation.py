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
from typing import NamedTuple

import numpy as np

from accel.recovery.descent import inner
from accel.recovery.operators import Array, Linear, Operator

# A solve ends when its last iterations gain this share of the squared misfit. One alone may gain
# little, where a single direction is measured far more strongly than the rest.
_SOLVED, _LAST_ITERATIONS = 2e-3, 3
_MOST_ITERATIONS = 50  # of a solve; the next step goes on from where it ends


class Step(NamedTuple):
    side: int  # the axis of the tensor that the basis runs along
    basis: Array  # (depth, length, rank), with orthonormal columns
    coordinates: Array  # (depth, the other length, rank)
    misfit: float  # squared


class _Problem(NamedTuple):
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
        problem = _Problem(linear, ridge)
        residual = measured - linear.forward(coordinates)
        change, residual = _solve(problem, residual, ridge * coordinates)
        coordinates = coordinates + change
        misfits.append(inner(residual, residual))
        yield Step(side, basis, coordinates, misfits[-1])

        if earlier is not None:
            reach = reach / 2 if misfits[-1] > misfits[-2] else min(1.0, 1.5 * reach)
            change = _look_ahead(problem, earlier, basis, coordinates, residual)
            coordinates = coordinates + reach * change
        earlier, side = problem, 1 - side
        basis, coordinates = turned(basis, coordinates)


def turned(basis: Array, coordinates: Array) -> tuple[Array, Array]:
    """The same slices, with the basis on the other side and its strongest column first."""
    other, strengths, rotation = np.linalg.svd(coordinates, full_matrices=False)
    return other, basis @ rotation.swapaxes(1, 2) * strengths[:, None]


def _look_ahead(
    problem: _Problem, earlier: _Problem, basis: Array, coordinates: Array, residual: Array
) -> Array:
    """The coordinates' part of a Gauss-Newton step in which the basis may turn as well."""
    length = coordinates.shape[1]

    def outside(turn: Array) -> Array:
        return turn - basis @ (basis.conj().swapaxes(1, 2) @ turn)

    def forward(both: Array) -> Array:
        turn = outside(both[:, length:])
        return problem.linear.forward(both[:, :length]) + earlier.linear.forward(turn)

    def adjoint(measured: Array) -> Array:
        return np.hstack(
            [problem.linear.adjoint(measured), outside(earlier.linear.adjoint(measured))]
        )

    ridge = np.hstack(
        [problem.ridge + np.zeros(coordinates.shape), earlier.ridge + np.zeros(basis.shape)]
    )
    pull = np.hstack([problem.ridge * coordinates, np.zeros(basis.shape)])
    return _solve(_Problem(Linear(forward, adjoint), ridge), residual, pull)[0][:, :length]


def _solve(problem: _Problem, residual: Array, pull: Array) -> tuple[Array, Array]:
    """The z with the least ‖residual − A z‖² + ridge |z|² + 2 pull · z, by conjugate gradients,
    and what is then left of the residual."""
    linear, ridge = problem
    direction = downhill = linear.adjoint(residual) - pull
    solution, energy = np.zeros_like(direction), inner(downhill, downhill)
    gains = deque([np.inf], _LAST_ITERATIONS)
    for _ in range(_MOST_ITERATIONS):
        if not energy > 0 or sum(gains) < _SOLVED * inner(residual, residual):
            break
        image = linear.forward(direction)
        length = energy / (inner(image, image) + inner(direction, ridge * direction))
        solution, residual = solution + length * direction, residual - length * image
        downhill = downhill - length * (linear.adjoint(image) + ridge * direction)
        gains.append(length * energy)
        before, energy = energy, inner(downhill, downhill)
        direction = downhill + energy / before * direction
    return solution, residual
