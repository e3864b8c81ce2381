"""How much the measurements tell of the tensors near a result.

Both take the operator as a map from small changes of the result, with orthonormal coordinates.
"""

from itertools import islice

import numpy as np

from accel.recovery.alternation import Problem, Tangent, iterates
from accel.recovery.descent import inner

_PROBES, _LEVELS = 4, 1000  # products that tell rows apart, and the steps they are rounded to
_FOUND = 1e-3  # squared error, where each unknown is about 1
_UNSEEN = 1e-7  # a change's squared effect on the measurements, over that of a usual one as large
_MOST_ITERATIONS = 200


def count_distinct(tangent: Tangent) -> int:
    """The rows that are neither zero nor multiples of another."""
    rng = np.random.default_rng(0)
    rows = np.column_stack([tangent.linear.forward(tangent.draw(rng)) for _ in range(_PROBES)])
    rows = rows[rows[:, 0] != 0]
    rows *= rows[:, :1].conj() / abs(rows[:, :1]) / np.linalg.norm(rows, axis=1, keepdims=True)
    return len(np.unique(np.rint(rows * _LEVELS) @ (2 * _LEVELS + 1) ** np.arange(_PROBES)))


def misses_a_change(tangent: Tangent) -> bool:
    """Whether a random change, solved for from its own measurements, leaves a part that they do
    not see."""
    change = tangent.draw(np.random.default_rng(0))
    measured, none = tangent.linear.forward(change), np.zeros(1)
    unseen = _UNSEEN * inner(measured, measured) / inner(change, change)
    steps = iterates(Problem(tangent.linear, none), measured, none)
    for solution, residual, _ in islice(steps, _MOST_ITERATIONS):
        if (left := inner(change - solution, change - solution)) < _FOUND:
            return False
        if inner(residual, residual) < unseen * left:
            return True
    return False
