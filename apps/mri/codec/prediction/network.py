"""A small network that corrects the linear prediction, and says how sure it is.

Its inputs are in units of the errors nearby, so one set of weights serves scans of any contrast
and depth. `eval/mri/training/lossless.py` made them, and they are part of the format.
"""

import itertools
from pathlib import Path
from typing import NamedTuple

import numpy as np

from _appkit.jit import inlined
from mri.codec.arrays.lanes import LANES, Lanes, aligned_zeros, load, octaves, spread, store
from mri.codec.arrays.layers import (
    AT_ONCE,
    WEIGHT_ONE,
    keep_units,
    load_layers,
    pair,
    paired,
    pooler,
    weigher,
)
from mri.codec.prediction.planes import CHANGE, ERROR, LIVE, NOISE, Fold, around, before

WEIGHTS_FILE = Path(__file__).with_name("weights.npz")

# A pool is the mean magnitude of its taps.
_SIZE_POOLS = [
    before(ERROR, 0, 1),
    before(ERROR, 1, 2),
    before(ERROR, 2, 6),
    before(ERROR, 6, 18),
    around(ERROR, 1, 0, 1),
    around(ERROR, 1, 1, 9),
    around(NOISE, 0, 0, 1),
    around(NOISE, 0, 1, 5),
]
_LIVE_POOLS = [
    before(LIVE, 0, 1),
    before(LIVE, 1, 2),
    before(LIVE, 2, 3),
    before(LIVE, 3, 10),
    around(LIVE, 1, 0, 1),
    around(LIVE, 1, 1, 5),
    around(LIVE, 0, 0, 1),
]
_ERRORS = [*before(ERROR, 0, 5), *around(ERROR, 1, 0, 1)]
_CHANGES = [*before(CHANGE, 0, 5), *around(CHANGE, 1, 0, 1)]
_TAPS = np.array([*itertools.chain(*_SIZE_POOLS, *_LIVE_POOLS), *_ERRORS, *_CHANGES])
_FIRST_LIVE = sum(map(len, _SIZE_POOLS))
_FIRST_ERROR = _FIRST_LIVE + sum(map(len, _LIVE_POOLS))
INPUTS = 32
TRAITS = 4  # inputs that are the same for a whole volume, of which the first is 1
HIDDEN = 16
ONE = 256  # inputs and hidden units are cut to whole multiples of 1 / ONE

_pool_sizes, _pool_lives = (pooler([*map(len, pools)]) for pools in (_SIZE_POOLS, _LIVE_POOLS))
_weigh_inputs, _weigh_units = weigher(AT_ONCE, INPUTS // 2), weigher(3, HIDDEN // 2)


class Network(NamedTuple):
    offsets: np.ndarray
    hidden: np.ndarray  # as a `weigher` takes them
    output: np.ndarray
    inputs: np.ndarray  # in pairs
    units: np.ndarray

    @classmethod
    def of(cls, fold: Fold, traits: list[int]) -> "Network":
        hidden, output = map(load_layers(WEIGHTS_FILE).__getitem__, ("hidden", "output"))
        return cls(
            fold.offsets(_TAPS),
            paired(traits @ hidden[:TRAITS], hidden[TRAITS:]),
            paired(ONE * output[0], output[1:]),
            aligned_zeros(INPUTS // 2 * LANES),
            aligned_zeros(HIDDEN // 2 * LANES),
        )


@inlined
def _squash(value: Lanes, unit: Lanes) -> Lanes:
    """`value` in units, held smoothly below 4; times ONE."""
    return value / (unit * (1 / ONE) + abs(value) * (0.25 / ONE))


@inlined
def gather(
    net: Network,
    planes: np.ndarray,
    at: int,
    change: Lanes,
    activity: Lanes,
    bright: Lanes,
    above: Lanes,
) -> Lanes:
    """Fill in the inputs, given the linear prediction and how far that is `above` the background.

    Returns their unit.
    """
    sizes, inputs = _pool_sizes(planes, at, net.offsets), net.inputs
    west, north, near, far, _, below, noise, _ = sizes
    unit = ((west + north) * 0.5 + near + far + below + noise + activity * (1 / 64)) * 0.25 + 0.125
    wider, lives = unit * 2, _pool_lives(planes, at, net.offsets[_FIRST_LIVE:])
    for i in range(7):
        store(inputs, i * LANES, pair(_squash(sizes[i], unit), lives[i] * ONE))
    store(inputs, 7 * LANES, pair(_squash(sizes[7], unit), _squash(above, wider)))
    for i in range(6):
        error = load(planes, at + net.offsets[_FIRST_ERROR + i])
        other = load(planes, at + net.offsets[_FIRST_ERROR + 6 + i]) - change
        store(inputs, (8 + i) * LANES, pair(_squash(error, unit), _squash(other, wider)))
    store(inputs, 14 * LANES, pair(_squash(abs(above), spread(2)), _squash(unit, spread(2))))
    busy, clear = octaves(activity / unit), bright * 4 - octaves(unit)
    store(inputs, 15 * LANES, pair(busy * (ONE / 2), clear * (ONE / 2)))
    return unit


@inlined
def run(net: Network) -> tuple[Lanes, Lanes, Lanes]:
    """The correction in units, the octaves from a unit to the error, and those of the odds for
    the background."""
    for first in range(0, HIDDEN, AT_ONCE):
        keep_units(_weigh_inputs(net.hidden, first, net.inputs), net.units, first)
    a, b, c = _weigh_units(net.output, 0, net.units)
    scale = 1 / (ONE * WEIGHT_ONE)
    return a * scale, b * scale, c * scale
