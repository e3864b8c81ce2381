"""Removes some of the ringing and blur that quantised tiles leave around edges.

A small network reads each voxel's neighbours, in steps. Its two hidden layers are part of the
format, and `eval/mri/training/postfilter.py` made them. The encoder fits its output layer to each
volume, and leaves the filter out where that gains little, since it is a third of decoding's time.
"""

import itertools
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np

from _appkit.jit import outer
from mri.codec.arrays.lanes import LANES, aligned_zeros, larger, load, positives, smaller, store
from mri.codec.arrays.layers import AT_ONCE, keep_units, load_layers, pair, paired, weigher
from mri.codec.entropy.stream import Stream

WEIGHTS_FILE = Path(__file__).with_name("weights.npz")
REACH = 6
_STEPS = itertools.product((-1, 0, 1), *[range(-REACH, REACH + 1)] * 2)  # along (z, y, x)
_SQUARES = {0: (1, 2, 4, 5, 8, 16, 18, 36), 1: (0, 1)}  # by slices away, the taps' y² + x²
TAPS = np.array([(z, y, x) for z, y, x in _STEPS if y * y + x * x in _SQUARES[abs(z)]])
UNITS = 32  # in each hidden layer
ONE = 1024  # inputs and hidden units are cut to whole multiples of 1 / ONE
_OUTPUT_ONE = 256  # and the output layer's weights are those of 1 / _OUTPUT_ONE
_INPUTS = len(TAPS)
_ACTIVITY = np.array([(0, 0, 2), (0, 0, -2), (0, 2, 0), (0, -2, 0)])

_GROUPS = 2500  # of 16 voxels, that the output layer is fitted to
_RIDGE = 2e-4  # of the mean of the Gram matrix's diagonal
_LEAST_SHARE = 0.04  # of the squared error, that the filter must remove to be worth its time
_LEAST_GAIN = 80  # squared steps, for its weights to be worth their bytes

_weigh_taps, _weigh_units = weigher(AT_ONCE, _INPUTS // 2), weigher(AT_ONCE, UNITS // 2)
_weigh_output = weigher(1, UNITS // 2)


class _Padded(NamedTuple):
    """A volume with its edges repeated, flat, and where its groups of 16 along x start."""

    values: np.ndarray
    starts: np.ndarray
    offsets: np.ndarray  # of the taps, and then of _ACTIVITY


def _padded(volume: np.ndarray) -> _Padded:
    nz, ny, nx = volume.shape
    values = np.pad(volume, ((1, 1), (REACH, REACH), (REACH, REACH + -nx % LANES)), "edge")
    strides = np.array([values[0].size, values.shape[2], 1])
    z, y, x = np.ogrid[1 : nz + 1, REACH : ny + REACH, REACH : nx + REACH : LANES]
    starts = (z * strides[0] + y * strides[1] + x).reshape(-1)
    return _Padded(values.reshape(-1), starts, np.vstack([TAPS, _ACTIVITY]) @ strides)


@cache
def _hidden_layers() -> tuple[np.ndarray, ...]:
    return tuple(paired(ONE * each[0], each[1:]) for each in load_layers(WEIGHTS_FILE).values())


@outer
def _run(
    volume: _Padded,
    layers: tuple[np.ndarray, ...],
    work: np.ndarray,
    results: np.ndarray,
    units: np.ndarray,
) -> None:
    """Each group's corrections or, if there are `units` to fill for each, its gates."""
    values, offsets = volume.values, volume.offsets
    inputs, middle, last = work[0], work[1], work[2]
    for group, at in enumerate(volume.starts):
        across = load(values, at + offsets[_INPUTS]) - load(values, at + offsets[_INPUTS + 1])
        down = load(values, at + offsets[_INPUTS + 2]) - load(values, at + offsets[_INPUTS + 3])
        gate = smaller(larger((abs(across) + abs(down)) * 8 - 2, 0), 1)
        if not positives(gate):
            continue
        centre = load(values, at)
        for j in range(_INPUTS // 2):
            a = load(values, at + offsets[2 * j]) - centre
            b = load(values, at + offsets[2 * j + 1]) - centre
            store(
                inputs, j * LANES, pair(a / (abs(a) + 2) * (2 * ONE), b / (abs(b) + 2) * (2 * ONE))
            )
        target = units[group] if len(units) else last
        for first in range(0, UNITS, AT_ONCE):
            keep_units(_weigh_taps(layers[0], first, inputs), middle, first)
        for first in range(0, UNITS, AT_ONCE):
            keep_units(_weigh_units(layers[1], first, middle), target, first)
        if not len(units):
            gate = _weigh_output(layers[2], 0, target)[0] * (1 / (ONE * _OUTPUT_ONE)) * gate
        store(results, group * LANES, gate)


def _results(volume: _Padded, weights: np.ndarray, units: np.ndarray) -> np.ndarray:
    layers = (*_hidden_layers(), paired(np.zeros(1, np.int64), weights[:, None]))
    results = np.zeros(len(volume.starts) * LANES, np.float32)
    _run(volume, layers, aligned_zeros(3 * _INPUTS * LANES).reshape(3, -1), results, units)
    return results


def code_filter(stream: Stream, volume: np.ndarray, weights: np.ndarray | None) -> None:
    """Code the output layer, if there is one, and correct a `volume` of steps with it."""
    if stream.number(weights is not None, 0, 1):
        weights = stream.numbers(np.zeros(UNITS) if weights is None else weights, 16)
        corrections = _results(_padded(volume), weights, np.zeros((0, 0), np.float32))
        volume += corrections.reshape(*volume.shape[:2], -1)[..., : volume.shape[2]]


class Filter:
    """Fits the output layer for one volume, of which it keeps a sample."""

    def __init__(self, volume: np.ndarray) -> None:
        groups = (*volume.shape[:2], -(-volume.shape[2] // LANES))
        self._count = int(np.prod(groups))
        rng = np.random.default_rng(0)
        self._picks = np.sort(rng.choice(self._count, min(self._count, _GROUPS), replace=False))
        z, y, group = (each[:, None] for each in np.unravel_index(self._picks, groups))
        x = group * LANES + np.arange(LANES)
        self._inside = (x < volume.shape[2]).reshape(-1)
        self._exact = volume[z, y, np.minimum(x, volume.shape[2] - 1)].reshape(-1)
        self._is_used: bool | None = None  # decided once, so that the error is smooth in the step

    def fit(self, volume: np.ndarray, step: float) -> np.ndarray | None:
        """The weights for what the volume decodes to, in steps, or None if it needs no filter."""
        if self._is_used is False:
            return None
        padded = _padded(volume)
        padded = padded._replace(starts=padded.starts[self._picks])
        units = np.zeros((len(self._picks), UNITS // 2 * LANES), np.float32)
        gates = _results(padded, np.zeros(UNITS, np.int64), units) * self._inside
        terms = units.view(np.int16).reshape(-1, UNITS // 2, LANES, 2).transpose(0, 2, 1, 3)
        terms = terms.reshape(-1, UNITS) * (gates[:, None] / np.float32(ONE * _OUTPUT_ONE))
        found = padded.values[padded.starts[:, None] + np.arange(LANES)].reshape(-1)
        errors = (self._exact / np.float32(step) - found) * self._inside
        gram, wanted = (terms.T @ terms).astype(np.float64), terms.T @ errors
        ridge = _RIDGE * gram.diagonal().mean() + 1e-9
        weights = np.rint(np.linalg.solve(gram + ridge * np.eye(UNITS), wanted)).clip(-4096, 4096)
        gain = weights @ (2 * wanted - gram @ weights)
        if self._is_used is None:
            least = _LEAST_GAIN * len(self._picks) / self._count
            self._is_used = bool(gain > max(_LEAST_SHARE * (errors @ errors), least))
        return weights.astype(np.int64) if self._is_used else None
