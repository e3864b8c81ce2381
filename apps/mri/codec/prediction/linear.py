"""A voxel's change as a weighted sum of its neighbours, with weights that follow the picture.

Each tap has four weights. The first counts as it is, and the others are multiplied by gates: how
busy the neighbourhood is, how bright, and which way its edges run.
"""

from typing import NamedTuple

import numpy as np

from _appkit.jit import inlined
from mri.codec.arrays.lanes import Lanes, load, octaves, spread
from mri.codec.prediction.planes import CHANGE, PRIOR, Fold, around, before

SUMS = 4
UNIT = 2.0**-14  # weights are whole multiples of this

_AHEAD = [(CHANGE, 0, 0, 0), (CHANGE, 0, 0, -1), (CHANGE, 0, -1, 0)]  # so of the volume before
SPACE_TAPS = [*before(CHANGE, 0, 36), *around(CHANGE, 1, 0, 9), (CHANGE, 2, 0, 0)]
TAPS = np.array(
    [*SPACE_TAPS, *_AHEAD, *around(PRIOR, 0, 0, 9), (PRIOR, 1, 0, 0), (PRIOR, -1, 0, 0)]
)
# What `gates` reads.
GATE_TAPS = np.array(
    [(CHANGE, 0, y, x) for y, x in [(0, 1), (0, 2), (1, 1), (1, 0), (1, -1), (2, 0), (2, -1)]]
    + [(PRIOR, 0, 0, 0)]
)


class Linear(NamedTuple):
    gate_offsets: np.ndarray
    offsets: np.ndarray
    weights: np.ndarray  # (a constant and then each tap, sum)

    @classmethod
    def of(cls, weights: np.ndarray, fold: Fold) -> "Linear":
        """From integers for a constant and all TAPS. Taps without weights are never read."""
        used = np.append(True, weights[1:].any(1))
        scaled = np.ascontiguousarray(weights[used] * UNIT, np.float32)
        return cls(fold.offsets(GATE_TAPS), fold.offsets(TAPS[used[1:]]), scaled)


@inlined
def gates(near: tuple[Lanes, ...]) -> tuple[Lanes, Lanes, Lanes, Lanes]:
    """The activity around a voxel, and the three gates. `near` has the values of GATE_TAPS."""
    w, ww, nw, n, ne, nn, nne, prior = near
    across = abs(w - ww) + abs(n - nw) + abs(n - ne)
    down = abs(w - nw) + abs(n - nn) + abs(ne - nne)
    activity = across + down + 2
    brightness = abs((w + n) * 0.5 + prior) + 1
    busy, bright = octaves(activity) * 0.25 - 1.5, octaves(brightness) * 0.25 - 1.5
    return activity, busy, bright, (across - down) / activity


@inlined
def predict(model: Linear, planes: np.ndarray, at: int) -> tuple[Lanes, Lanes, Lanes]:
    """The expected change, the activity and the brightness's gate."""
    o = model.gate_offsets
    w, ww, nw = load(planes, at + o[0]), load(planes, at + o[1]), load(planes, at + o[2])
    n, ne, nn = load(planes, at + o[3]), load(planes, at + o[4]), load(planes, at + o[5])
    near = w, ww, nw, n, ne, nn, load(planes, at + o[6]), load(planes, at + o[7])
    activity, busy, bright, slant = gates(near)
    row = model.weights[0]
    a, b, c, d = spread(row[0]), spread(row[1]), spread(row[2]), spread(row[3])
    for j in range(len(model.offsets)):
        values, row = load(planes, at + model.offsets[j]), model.weights[j + 1]
        a, b = a + row[0] * values, b + row[1] * values
        c, d = c + row[2] * values, d + row[3] * values
    return a + busy * b + bright * c + slant * d, activity, bright
