"""Predicts a batch of coefficients, and how far off each prediction is likely to be.

One small network reads the magnitudes around a coefficient and weighs the stencils. A second reads
the same, and the size of the prediction, and gives the context level.
`eval/mri/training/bands.py` made their weights, which are part of the format.
"""

import math
from pathlib import Path
from typing import NamedTuple

import numpy as np

from _appkit.jit import as_int, inner
from mri.codec.arrays.lanes import aligned_zeros
from mri.codec.arrays.layers import load_layers
from mri.codec.arrays.products import NO_FLOOR, mix, whole_lanes
from mri.codec.bands.contexts import BATCH, INPUTS, TRAITS
from mri.codec.bands.stencils import GATES, GROUP_OF, STENCILS
from mri.codec.entropy.rangecoder import LEVELS

WEIGHTS_FILE = Path(__file__).with_name("weights.npz")
HIDDEN = 16
LIMIT = np.float32(1 << 22)  # of a prediction, so that damaged parts cannot run away
GRAIN = np.float32(16)  # predictions are rounded to this part of a step, and so never denormal

# Rows of BATCH floats in the work array, after those of the inputs.
ROW_SIZE = INPUTS  # the root of the prediction's magnitude
ROW_DOUBT = ROW_SIZE + 1  # the same for what the gates hold back
ROW_ONES = ROW_DOUBT + 1
ROW_HIDDEN = ROW_ONES + 1
ROW_OUTPUT = ROW_HIDDEN + HIDDEN
ROW_STENCILS = ROW_OUTPUT + STENCILS
ROW_GROUPS = ROW_STENCILS + STENCILS
ROW_LEANING = ROW_GROUPS + GATES + 1
ROW_MEAN = ROW_LEANING + GATES
ROWS = ROW_MEAN + 1


class Network(NamedTuple):
    hidden: np.ndarray  # (HIDDEN, inputs and then ones, whose weight is set for each pass)
    by_trait: np.ndarray  # (HIDDEN, TRAITS)
    output: np.ndarray  # (outputs, ones and then HIDDEN)
    inputs: np.ndarray  # where those rows start


class Forecaster(NamedTuple):
    weigher: Network
    sizer: Network
    gate_weights: np.ndarray
    rows: np.ndarray
    work: np.ndarray


def forecaster() -> Forecaster:
    weights, rows = load_layers(WEIGHTS_FILE, np.float32), np.arange(ROWS, dtype=np.intp) * BATCH

    def network(name: str) -> Network:
        hidden = weights[f"{name}_hidden"]
        count = hidden.shape[1] - TRAITS
        inputs = np.append(rows[:count], rows[ROW_ONES])
        by_trait = hidden[:, count:].copy()
        return Network(hidden[:, : count + 1].copy(), by_trait, weights[f"{name}_output"], inputs)

    work = aligned_zeros(ROWS * BATCH)
    work[:] = 1
    return Forecaster(network("weigher"), network("sizer"), weights["gates"], rows, work)


@inner
def _run(net: Network, traits: np.ndarray, rows: np.ndarray, work: np.ndarray, count: int) -> None:
    for unit in range(HIDDEN):
        bias = np.float32(0)
        for j in range(TRAITS):
            bias += net.by_trait[unit, j] * traits[j]
        net.hidden[unit, len(net.inputs) - 1] = bias
    mix(work, net.inputs, net.hidden, work, rows[ROW_HIDDEN:ROW_OUTPUT], count, np.float32(0))
    outputs = rows[ROW_OUTPUT : ROW_OUTPUT + len(net.output)]
    mix(work, rows[ROW_ONES:ROW_OUTPUT], net.output, work, outputs, count, NO_FLOOR)


@inner
def predict(
    model: Forecaster,
    traits: np.ndarray,
    leanings: np.ndarray,
    strides: np.ndarray,
    cells: np.ndarray,
) -> None:
    """Fill ROW_MEAN, ROW_SIZE and ROW_DOUBT from the rows of the inputs and the stencils."""
    work, count = model.work, whole_lanes(len(cells))
    _run(model.weigher, traits, model.rows, work, count)
    for group in range(GATES + 1):
        total = work[(ROW_GROUPS + group) * BATCH :]
        for i in range(count):
            total[i] = 0
    for k in range(STENCILS):
        total = work[(ROW_GROUPS + GROUP_OF[k]) * BATCH :]
        weights, stencil = work[(ROW_OUTPUT + k) * BATCH :], work[(ROW_STENCILS + k) * BATCH :]
        for i in range(count):
            total[i] += weights[i] * stencil[i]

    mean = work[ROW_MEAN * BATCH :]
    size, doubt = work[ROW_SIZE * BATCH :], work[ROW_DOUBT * BATCH :]
    for i in range(count):
        mean[i] = work[ROW_GROUPS * BATCH + i]
        doubt[i] = 0
    dz, dx = strides[0], strides[2]
    for i in range(len(cells)):
        cell = as_int(cells[i])
        here, front, back = leanings[cell], leanings[cell - 1], leanings[cell + 1]
        left, right = leanings[cell - dx], leanings[cell + dx]
        up, down = leanings[cell - dz], leanings[cell + dz]
        for gate in range(GATES):
            around = front[gate] + back[gate] + left[gate] + right[gate] + up[gate] + down[gate]
            work[(ROW_LEANING + gate) * BATCH + i] = here[gate] + np.float32(0.25) * around
    for gate in range(GATES):
        leans, total = work[(ROW_LEANING + gate) * BATCH :], work[(ROW_GROUPS + 1 + gate) * BATCH :]
        weight = model.gate_weights[gate]
        for i in range(count):
            leaning = weight * leans[i]
            closed = total[i] / (np.float32(1) + abs(leaning))
            mean[i] += closed * leaning
            doubt[i] += abs(closed)
    for i in range(count):
        mean[i] = np.rint(min(max(mean[i], -LIMIT), LIMIT) * GRAIN) * (np.float32(1) / GRAIN)
        size[i], doubt[i] = math.sqrt(abs(mean[i])), math.sqrt(doubt[i])


@inner
def predict_zero(work: np.ndarray, count: int) -> None:
    for row in (ROW_MEAN, ROW_SIZE, ROW_DOUBT):
        values = work[row * BATCH :]
        for i in range(whole_lanes(count)):
            values[i] = 0


@inner
def choose_levels(model: Forecaster, traits: np.ndarray, levels: np.ndarray) -> None:
    _run(model.sizer, traits, model.rows, model.work, whole_lanes(len(levels)))
    output = model.work[ROW_OUTPUT * BATCH :]
    for i in range(len(levels)):
        levels[i] = np.int32(min(np.float32(LEVELS - 1), max(np.float32(0), output[i])))


@inner
def learn(work: np.ndarray, values: np.ndarray, cells: np.ndarray, leanings: np.ndarray) -> None:
    """Lean each tile's gates the way that would have predicted its `values`."""
    even = work[ROW_GROUPS * BATCH :]
    for gate in range(GATES):
        total = work[(ROW_GROUPS + 1 + gate) * BATCH :]
        for i in range(whole_lanes(len(cells))):
            rest = values[i] - even[i]
            total[i] *= rest / (np.float32(2) + rest * rest + total[i] * total[i])
        for i in range(len(cells)):
            leanings[cells[i], gate] += total[i]
