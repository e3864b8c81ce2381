"""Predicts each volume of a series from those before it, through the HOSVD's factor along time.

A voxel's course is taken to be a mixture of the factor's columns, plus noise. A Kalman filter keeps
each voxel's best mixture so far. Its gains, the same for all voxels, are sent with the factor.
"""

import numpy as np

from _appkit.jit import outer
from mri.codec.arrays.lanes import LANES, larger, load, smaller, spread, store
from mri.codec.prediction.linear import UNIT
from mri.codec.prediction.planes import LIMIT
from mri.codec.transform.fitting import Fitter

MOST_RANK = 8
_SAMPLES = 2048  # voxels
_VOXELS_PER_RANK = 2000  # of a volume, for a column to be worth its bytes
_WORTH_KEEPING = 1.6  # a column's variance over that of the noise


def fit_time(series: np.ndarray) -> np.ndarray:
    """For (volume, voxel) values, the integers (factor or gains, column, volume)."""
    count, voxels = series.shape
    samples = series[:, np.random.default_rng(0).integers(voxels, size=min(voxels, _SAMPLES))]
    samples = samples[:, samples.any(0)].astype(np.float64)
    rank = min(MOST_RANK, count - 1, voxels // _VOXELS_PER_RANK + 1, samples.shape[1])
    if rank < 1:
        return np.zeros((2, 0, count), np.int64)
    samples /= np.abs(np.diff(samples, axis=0)).mean(0) + 1  # so that all voxels are as noisy
    factor = Fitter("cpu").decompose(samples, (rank, rank)).factors[0]
    energies = np.square(factor.T @ samples).sum(1)
    noise = max(np.square(samples).sum() - energies.sum(), 1e-9 * energies.sum()) / (count - rank)
    kept = energies >= min(_WORTH_KEEPING * noise, energies.max())
    rows = np.rint(factor[:, kept] * np.sqrt(count) / UNIT) * UNIT
    doubt, gains = np.diag(np.maximum(energies[kept] / noise - 1, 0) / count), []
    for row in rows:
        spread = doubt @ row
        gains.append(spread / (row @ spread + 1))
        doubt -= np.outer(gains[-1], spread)
    return np.rint(np.array([rows.T, np.transpose(gains)]) / UNIT).astype(np.int64)


def priors_matrix(model: np.ndarray) -> np.ndarray:
    """Row t weighs the volumes to give the prediction of volume t."""
    count = model.shape[2]
    matrix, mixture = np.zeros((count, count), np.float32), np.zeros(model.shape[1:])
    for t, (row, gains) in enumerate(model.transpose(2, 0, 1) * UNIT):
        matrix[t] = row @ mixture
        mixture += np.outer(gains, (np.arange(count) == t) - matrix[t])
    return matrix


@outer
def advance(
    change: np.ndarray, gains: np.ndarray, mixtures: np.ndarray, row: np.ndarray, prior: np.ndarray
) -> None:
    """Take in one volume's `change`, and predict the next. A vector's mixtures lie together."""
    for start in range(0, len(change), LANES):
        surprise, total = load(change, start), spread(0)
        for k in range(len(gains)):
            place = start * len(gains) + k * LANES
            mixture = load(mixtures, place) + gains[k] * surprise
            store(mixtures, place, mixture)
            total = total + row[k] * mixture
        store(prior, start, smaller(larger(total, -LIMIT), LIMIT))
