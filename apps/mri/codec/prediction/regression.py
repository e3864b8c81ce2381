"""Fits the linear prediction's weights to a sample of a chunk.

The sample is short runs of voxels. Each counts inversely to the errors in its run, as in the
coder: without that, edges would decide the weights for the quiet voxels, which hold most bytes.
"""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from mri.codec.prediction.linear import GATE_TAPS, SPACE_TAPS, SUMS, TAPS, UNIT, gates
from mri.codec.prediction.planes import CHANGE, PRIOR, Fold

RUN = 8  # voxels
_ROUNDS = 3
_NEAR = 12  # so many of the first taps follow the slant of edges
_ALWAYS = 5  # terms that are never dropped
_BLOCK = 2048  # voxels
_RIDGE = 2e-6  # of the diagonal, for float32's rounding
_WEIGHT_COST = 20  # what sending a weight costs, in squared errors
_TAP_COST = 3e-4  # what reading a tap costs, in squared errors for each voxel
_LARGEST = 1 << 24  # weight, in units

_TERMS = 1 + len(TAPS)
# Pairs of terms. Against the first of their plane, taps are small, so float32 holds their products.
_FIRST_PRIOR = 1 + int(np.argmax(TAPS[:, 0] == PRIOR))
_RELATIVE = [(term, 1) for term in range(2, 1 + len(SPACE_TAPS))]
_RELATIVE += [(term, _FIRST_PRIOR) for term in range(_FIRST_PRIOR + 1, _TERMS)]


def sample_runs(
    change: np.ndarray, last: np.ndarray, prior: np.ndarray, starts: np.ndarray, fold: Fold
) -> np.ndarray:
    """(1, TAPS, GATE_TAPS and then the change itself; run; voxel), from flat volumes.

    `last` is the change of the volume before; it and `prior` are empty for the first.
    """
    taps = np.vstack([TAPS, GATE_TAPS])
    rows, columns = fold.back(taps)
    distances = rows * fold.width + columns
    in_change = taps[:, 0] == CHANGE
    runs = np.zeros((len(taps) + 2, len(starts), RUN), np.float32)
    runs[0] = 1
    for volume, read in (
        (change, np.append(in_change & (distances > 0), True)),
        (last, np.append(in_change & (distances <= 0), False)),
        (prior, np.append(taps[:, 0] == PRIOR, False)),
    ):
        if len(volume):
            places = (starts - np.append(distances, 0)[read, None]).clip(0, len(volume) - RUN)
            windows = sliding_window_view(volume, RUN).view(f"V{4 * RUN}")[:, 0]  # one copy each
            runs.view(windows.dtype)[1:, :, 0][read] = windows[places]
    return runs


def fit_weights(runs: np.ndarray, live: np.ndarray, voxels: float) -> np.ndarray:
    """Integers for `Linear.of`. The `live` voxels of the runs stand for so many `voxels`.

    `runs` is overwritten.
    """
    rows, live = runs.reshape(len(runs), -1), live.reshape(-1)
    activity, *gated = gates.py_func(tuple(rows[_TERMS:-1]))
    for term, first in _RELATIVE:
        rows[term] -= rows[first]
    used, share = np.flatnonzero(rows[:_TERMS].any(1)), live.sum() / voxels

    trust, plain = live / activity, np.zeros(_TERMS, np.float32)
    for _ in range(_ROUNDS):
        inverse, weights = _solve(rows, trust, [(used, np.ones_like(trust))])
        plain[used] = weights
        trust = _trust(rows[-1] - plain @ rows[:_TERMS], live)
    used = used[_worthwhile(inverse, weights, max(_WEIGHT_COST * share, _TAP_COST * live.sum()))]

    groups = [used, used, used, used[used <= _NEAR]]
    gated = [np.ones_like(trust), *gated]
    inverse, weights = _solve(rows, trust, [*zip(groups, gated, strict=True)])
    idle = weights**2 < (_WEIGHT_COST * share + 0.5) * inverse.diagonal()
    idle[: len(used)] = False
    weights -= inverse[:, idle] @ np.linalg.solve(inverse[idle][:, idle], weights[idle])
    found = np.zeros((_TERMS, SUMS), np.int64)
    places = np.concatenate([terms * SUMS + k for k, terms in enumerate(groups)])
    found.flat[places] = np.rint(weights / UNIT).clip(-_LARGEST, _LARGEST) * ~idle
    for term, first in _RELATIVE:
        found[first] -= found[term]
    return found


def _solve(
    rows: np.ndarray, trust: np.ndarray, groups: list[tuple[np.ndarray, np.ndarray]]
) -> tuple[np.ndarray, np.ndarray]:
    """The inverse Gram matrix of each group's rows times its gate, and their weights to predict
    the last row."""
    terms = np.concatenate([*(numbers for numbers, _ in groups), [-1]])
    ends = np.cumsum([len(numbers) for numbers, _ in groups]).tolist()
    gram = np.zeros((len(terms), len(terms)))
    for start in range(0, len(trust), _BLOCK):
        some = slice(start, start + _BLOCK)
        block = rows[terms, some]
        for part, (_, gate) in zip(np.split(block, ends), groups, strict=False):
            part *= gate[some] * trust[some]
        block[-1] *= trust[some]
        gram += block @ block.T
    inverse = np.linalg.inv(gram[:-1, :-1] + np.diag(_RIDGE * np.diag(gram)[:-1] + 1e-3))
    return inverse, inverse @ gram[-1, :-1]


def _trust(errors: np.ndarray, live: np.ndarray) -> np.ndarray:
    """One over each error's likely size, from its run and itself."""
    sizes, live = np.abs(errors * live).reshape(-1, RUN), live.reshape(-1, RUN)
    ones = np.ones(RUN, np.float32)
    usual = (sizes @ ones / np.maximum(live @ ones, 1))[:, None] + np.float32(0.15)
    return (live / np.sqrt(usual * usual + sizes * sizes / 8)).reshape(-1)


def _worthwhile(inverse: np.ndarray, weights: np.ndarray, cost: float) -> np.ndarray:
    """Drops the weight that saves least, while that is under `cost`, and corrects the others."""
    kept = np.ones(len(weights), bool)
    while True:
        savings = np.where(kept, weights**2 / np.maximum(inverse.diagonal(), 1e-300), np.inf)
        savings[:_ALWAYS] = np.inf
        if savings[worst := savings.argmin()] >= cost:
            return np.flatnonzero(kept)
        column = inverse[worst] / inverse[worst, worst]
        weights -= column * weights[worst]
        inverse -= np.outer(column, inverse[worst])
        kept[worst] = False
