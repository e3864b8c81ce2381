"""Lossless coding of integer arrays, by linear prediction fitted to each array."""

from typing import NamedTuple

import numpy as np

from _appkit.jit import as_int, inner, outer
from mri.codec.entropy.labels import steps_back
from mri.codec.entropy.rangecoder import (
    FRACTION,
    RESIDUALS,
    Coder,
    level_of,
    load,
    step_signed,
    store,
)
from mri.codec.entropy.stream import Stream

LARGEST = (1 << 30) - 1  # magnitude of a value

_CROSS = [(0, 0), (0, 1), (0, -1), (1, 0), (-1, 0)]
# Neighbours, as (t, z, y, x) steps back.
_PREDICTORS = np.array(
    [(0, 0, 0, 1), (0, 0, 0, 2), (0, 0, 0, 3)]
    + [(0, 0, y, x) for y in (1, 2) for x in (-2, -1, 0, 1, 2)]
    + [(0, 1, y, x) for y, x in [*_CROSS, (1, 1), (1, -1)]]
    + [(1, 0, y, x) for y, x in _CROSS]
    + [(0, 2, 0, 0), (1, 1, 0, 0), (2, 0, 0, 0), (3, 0, 0, 0), (4, 0, 0, 0)]
)
_CONTEXTS = np.array(
    [
        (0, 0, 0, 1),
        (0, 0, 1, 0),
        (0, 0, 1, -1),
        (0, 0, 1, 1),
        (0, 1, 0, 0),
        (0, 1, -1, 0),
        (1, 0, 0, 0),
        (1, 0, -1, 0),
    ]
)
_WEIGHT_BITS = 9
_SIZE_BITS = 10  # below the point in the running sizes of errors
_SAMPLES = 20_000
_NEAR = 3  # steps
_LONGEST_BLOCK = 256


class _Sum(NamedTuple):
    """Σ weight · array[i - step]. Far terms are added for a block of entries at once."""

    near: tuple[int, ...]  # the weights of steps 1 to _NEAR
    far: np.ndarray  # (step or weight, term), in fours
    totals: np.ndarray  # of the far terms, for a block


def _sum_of(steps: np.ndarray, weights: np.ndarray) -> _Sum:
    near = tuple(int(weights[steps == step].sum()) for step in range(1, _NEAR + 1))
    far = np.array([steps, weights])[:, (steps > _NEAR) & (weights != 0)]
    far = np.pad(far, ((0, 0), (0, -far.shape[1] % 4)))
    return _Sum(near, np.ascontiguousarray(far, np.int64), np.zeros(_LONGEST_BLOCK, np.int64))


@inner
def _add_far(terms: _Sum, array: np.ndarray, start: int, count: int) -> None:
    totals, steps, weights = terms.totals, terms.far[0], terms.far[1]
    for i in range(count):
        totals[i] = 0
    for j in range(0, len(steps), 4):
        a, b = array[start - steps[j] :], array[start - steps[j + 1] :]
        c, d = array[start - steps[j + 2] :], array[start - steps[j + 3] :]
        wa, wb = np.int32(weights[j]), np.int32(weights[j + 1])
        wc, wd = np.int32(weights[j + 2]), np.int32(weights[j + 3])
        for i in range(count):
            totals[i] += wa * a[i] + wb * b[i] + wc * c[i] + wd * d[i]


@outer
def _code_integers(
    coder: Coder,
    data: np.ndarray,
    values: np.ndarray,
    sizes: np.ndarray,
    margin: int,
    predictors: _Sum,
    contexts: _Sum,
    block: int,
    least: int,
    most: int,
) -> None:
    """No far step is shorter than `block`."""
    (p1, p2, p3), (w1, w2, w3), state = predictors.near, contexts.near, load(coder)
    v1 = v2 = v3 = s1 = s2 = s3 = as_int(0)  # the last three values and sizes
    for start in range(margin, len(values), block):
        count = min(block, len(values) - start)
        _add_far(predictors, values, start, count)
        _add_far(contexts, sizes, start, count)
        row, row_sizes = values[start:], sizes[start:]
        for i in range(count):
            total = predictors.totals[i] + (1 << _WEIGHT_BITS - 1) + p3 * v3 + p2 * v2 + p1 * v1
            guess = min(max(total >> _WEIGHT_BITS, least), most)
            usual = contexts.totals[i] + w3 * s3 + w2 * s2 + w1 * s1
            context = RESIDUALS + level_of(usual << (FRACTION - _SIZE_BITS) >> 3)
            state, error = step_signed(coder, state, data, row[i] - guess, context)
            size = (5 * usual + (min(abs(error), 1 << 20) * 24 << _SIZE_BITS)) >> 6
            v1, v2, v3, s1, s2, s3 = min(max(guess + error, least), most), v1, v2, size, s1, s2
            row[i], row_sizes[i] = v1, s1
    store(coder, state)


def _fit(flat: np.ndarray, margin: int, steps: np.ndarray) -> np.ndarray:
    """Weights for the least absolute error on a sample, or zeros if they would not pay."""
    count = len(flat) - margin
    picks = margin + np.sort(np.random.default_rng(0).integers(count, size=min(count, _SAMPLES)))
    known, wanted = flat[picks[:, None] - steps].astype(np.float64), flat[picks].astype(np.float64)
    # Against the voxel before, weights add up to one however they are rounded.
    base = known[:, 0].copy()
    known[:, 1:] -= base[:, None]
    spread = np.abs(known[:, 1:]).sum(1) / len(steps) + 1
    for _ in range(2):
        scaled = known / spread[:, None]
        gram = scaled.T @ scaled + 0.5 * np.eye(len(steps))
        weights = np.linalg.solve(
            gram + 1e-9 * np.diag(np.diag(gram)), scaled.T @ (wanted / spread)
        )
        errors = np.abs(wanted - known @ weights)
        spread = np.sqrt((errors + spread / 8) * spread)
    saved_bits = np.log2((np.abs(wanted) + 0.5) / (errors + 0.5)).mean() * count
    if saved_bits < 8 * len(steps) + 0.01 * count:
        return np.zeros(len(steps), np.int64)
    rounded = np.rint(weights.clip(-64, 64) * (1 << _WEIGHT_BITS)).astype(np.int64)
    rounded[0] -= rounded[1:].sum()
    return rounded


def code_integers(stream: Stream, values: np.ndarray) -> np.ndarray:
    """A (t, z, y, x) array of integers of magnitude at most LARGEST."""
    least = most = 0
    if not stream.reading:
        least, most = int(values.min()), int(values.max())
    least, most = stream.numbers([least, most], 256).clip(-LARGEST, LARGEST).tolist()
    if least >= most:
        return np.full(values.shape, least, np.int32)
    within = (np.abs(_PREDICTORS) < values.shape).all(1)
    within[0] = True
    steps = steps_back(_PREDICTORS[within], values.shape)
    contexts = steps_back(_CONTEXTS, values.shape)
    # A volume has no volume before it, nor a picture a slice; nearer voxels stand in for them.
    for pair in (2, 3):
        if values.shape[3 - pair] == 1:
            contexts[2 * pair : 2 * pair + 2] = contexts[:2]
    margin = int(max(steps.max(), contexts.max()))
    flat = np.zeros(margin + values.size, np.int32)
    weights = np.zeros(len(steps), np.int64)
    if not stream.reading:
        flat[margin:].reshape(values.shape)[...] = values
        weights = _fit(flat, margin, steps)
    weights = stream.numbers(weights, 64).clip(-(1 << 22), 1 << 22)
    block = min([_LONGEST_BLOCK, *(int(step) for step in (*steps, *contexts) if step > _NEAR)])
    _code_integers(
        stream.coder,
        stream.data,
        flat,
        np.zeros(len(flat), np.int32),
        margin,
        _sum_of(steps, weights),
        _sum_of(contexts, np.ones_like(contexts)),
        block,
        least,
        most,
    )
    return flat[margin:].reshape(values.shape)
