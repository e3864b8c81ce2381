"""The light of a whole frame, relative to the background's: a gain and an offset for each plane."""

import numpy as np

from bgsub.model.grid import NEUTRAL
from bgsub.model.kernels import f32, kernel
from bgsub.model.tuning import HIDDEN_WEIGHT, WHITE

_POINTS = 400  # that are fitted to


def plain_light() -> np.ndarray:
    """(plane, 2): a pixel shows as gain * mean + offset."""
    return np.array([[1, 0]] * 3, np.float32)


def fit_light(mean: np.ndarray, sample: np.ndarray, hidden: np.ndarray, light: np.ndarray) -> None:
    """Move `light`, by reweighted least squares, to that in which `sample` shows `mean`."""
    stride = max(1, round((hidden.size / _POINTS) ** 0.5))
    count = hidden[1:-1:stride, 1:-1:stride].size
    _fit(mean, sample, hidden, stride, np.empty((8, count), np.float32), light)


@kernel
def _fit(
    mean: np.ndarray,
    sample: np.ndarray,
    hidden: np.ndarray,
    stride: int,
    points: np.ndarray,
    light: np.ndarray,
) -> None:
    before, now, trust, weights = points[:3], points[3:6], points[6], points[7]
    count = 0
    for y in range(1, hidden.shape[0] - 1, stride):
        for x in range(1, hidden.shape[1] - 1, stride):
            # Means of 3x3, since noise in the background would flatten the line.
            for plane in range(3):
                was, level = f32(0), np.int32(0)
                for row in range(y - 1, y + 2):
                    for column in range(x - 1, x + 2):
                        at = plane, np.uintp(row), np.uintp(column)
                        was, level = was + mean[at], np.int32(level + sample[at])
                before[plane, count] = was / f32(9)
                now[plane, count] = f32(level) / f32(9) - f32(NEUTRAL * (plane > 0))
            doubtful = hidden[y, x] or max(now[0, count], before[0, count]) > WHITE
            trust[count] = HIDDEN_WEIGHT if doubtful else 1.0
            count += 1
    for _ in range(5):
        roots = total = f32(1e-6)
        for i in range(count):
            weights[i] = abs(now[0, i] - light[0, 0] * before[0, i] - light[0, 1])
            roots, total = roots + trust[i] * np.sqrt(weights[i]), total + trust[i]
        scale = f32(1.5) * (roots / total) ** 2 + f32(1)  # near the median error
        for i in range(count):
            weights[i] = trust[i] / (f32(1) + (weights[i] / scale) ** 2) ** 2
        _regress(before[0], now[0], weights, -1.0, light[0])
    for plane in range(1, 3):
        _regress(before[plane], now[plane], weights, np.float64(light[0, 0]), light[plane])


@kernel
def _regress(
    before: np.ndarray, now: np.ndarray, weights: np.ndarray, usual: float, line: np.ndarray
) -> None:
    """A weighted line. Where the levels vary too little to tell, its slope is the `usual` one,
    or with a negative `usual`, that of a line through 0."""
    total, x, y, xx, xy = 1e-9, 0.0, 0.0, 0.0, 0.0
    for i in range(len(weights)):
        weight = np.float64(weights[i])
        total, x, y = total + weight, x + weight * before[i], y + weight * now[i]
        xx, xy = xx + weight * before[i] * before[i], xy + weight * before[i] * now[i]
    x, y = x / total, y / total
    if usual < 0:
        usual = (y + 16) / (max(x, 0) + 16)
    prior = 25.0  # levels squared
    spread = xx / total - x * x
    prior *= prior / (prior + spread)
    line[0] = max((xy / total - x * y + prior * usual) / (spread + prior), 0.0)
    line[1] = y - line[0] * x
