"""Limited-memory BFGS, for a cost that has been scaled to a curvature of about 1."""

from collections import deque
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

Vector = NDArray[Any]

_MEMORY = 6  # steps
_TRIALS = 6  # ever shorter steps along one direction


def inner(a: Vector, b: Vector) -> float:
    return float(np.vdot(a, b).real)


def descend(
    cost: Callable[[Vector], tuple[float, Vector]], point: Vector
) -> Iterator[tuple[float, Vector]]:
    """The cost and the point at the start and after each step, for as long as the cost falls.

    `cost` returns its value and half of its gradient, as for a sum of squares.
    """
    history: deque[tuple[Vector, Vector, float]] = deque(maxlen=_MEMORY)
    value, slope = cost(point)
    while True:
        yield value, point
        step = -_newton_step(slope, history)
        for _ in range(_TRIALS):
            promised = inner(slope, step)
            if not promised < 0:
                return
            new_value, new_slope = cost(point + step)
            if new_value < value + 0.1 * promised:
                break
            step *= max(0.1, promised / (value - new_value + 2 * promised))  # a parabola's lowest
        else:
            return
        change = new_slope - slope
        if (curvature := inner(step, change)) > 0:
            history.append((step, change, curvature))
        point, value, slope = point + step, new_value, new_slope


def _newton_step(slope: Vector, history: deque[tuple[Vector, Vector, float]]) -> Vector:
    """The slope over the curvature that the last steps have met."""
    result, shares = slope.copy(), []
    for step, change, curvature in reversed(history):
        shares.append(inner(step, result) / curvature)
        result -= shares[-1] * change
    if history:
        _, change, curvature = history[-1]
        result *= curvature / inner(change, change)
    for (step, change, curvature), share in zip(history, reversed(shares), strict=True):
        result += (share - inner(change, result) / curvature) * step
    return result
