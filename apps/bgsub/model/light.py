"""The light of a whole frame, relative to the background's: a gain and an offset for each plane."""

import numpy as np

from bgsub.model.grid import NEUTRAL
from bgsub.model.kernels import f32, inlined, kernel
from bgsub.model.tuning import CONTRAST_RANGE, HIDDEN_WEIGHT, OUTVOTED, SURE_CHANGE, WHITE

_POINTS = 400  # that are fitted to


def plain_light() -> np.ndarray:
    """(plane, 2): a pixel shows as gain * mean + offset."""
    return np.array([[1, 0]] * 3, np.float32)


def fit_light(mean: np.ndarray, sample: np.ndarray, hidden: np.ndarray, light: np.ndarray) -> None:
    """Move `light`, by reweighted least squares, to that in which `sample` shows `mean`.

    One line follows the points that still fit it, and another most of all points. That one must win
    by far, since a large object can fit a line too.
    """
    stride = max(1, round((hidden.size / _POINTS) ** 0.5))
    count = hidden[1:-1:stride, 1:-1:stride].size
    _fit(mean, sample, hidden, stride, np.empty((8, count), np.float32), light, light[0].copy())


@kernel
def _fit(
    mean: np.ndarray,
    sample: np.ndarray,
    hidden: np.ndarray,
    stride: int,
    points: np.ndarray,
    light: np.ndarray,
    rival: np.ndarray,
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
    own, x, y = light[0], before[0], now[0]
    for step in range(7):
        line = rival if step < 5 else own
        if step < 5:
            roots = total = f32(1e-6)
            for i in range(count):
                error = abs(y[i] - line[0] * x[i] - line[1])
                roots, total = roots + trust[i] * np.sqrt(error), total + trust[i]
            scale = f32(1.5) * (roots / total) ** 2 + f32(1)  # near the median error
        else:
            scale = min(scale, f32(SURE_CHANGE / 3))
        for i in range(count):
            weights[i] = trust[i] * _fitness(x[i], y[i], line, scale)
        _regress(x, y, weights, -1.0, line)
    lead = f32(0)
    for i in range(count):
        vote = trust[i] * (_fitness(x[i], y[i], rival, scale) - _fitness(x[i], y[i], own, scale))
        lead += min(vote, f32(OUTVOTED) * vote)
    if lead > 0:
        own[0], own[1] = rival[0], rival[1]
    for i in range(count):
        weights[i] = trust[i] * _fitness(x[i], y[i], own, scale)
    for plane in range(1, 3):
        _regress(before[plane], now[plane], weights, np.float64(own[0]), light[plane])


@inlined
def _fitness(before: float, now: float, line: np.ndarray, scale: float) -> float:
    return f32(1) / (f32(1) + ((now - line[0] * before - line[1]) / scale) ** 2) ** 2


@kernel
def _regress(
    before: np.ndarray, now: np.ndarray, weights: np.ndarray, usual: float, line: np.ndarray
) -> None:
    """A weighted line. Where the levels vary too little to tell, its slope is the `usual` one,
    or with a negative `usual`, that of a line through 0, from which it never strays far."""
    total, x, y, xx, xy = 1e-9, 0.0, 0.0, 0.0, 0.0
    for i in range(len(weights)):
        weight = np.float64(weights[i])
        total, x, y = total + weight, x + weight * before[i], y + weight * now[i]
        xx, xy = xx + weight * before[i] * before[i], xy + weight * before[i] * now[i]
    x, y = x / total, y / total
    least, most = 0.0, np.inf
    if usual < 0:
        usual = (y + 16) / (max(x, 0) + 16)
        least, most = min(usual, y / max(x, 1)) / CONTRAST_RANGE, usual * CONTRAST_RANGE
    prior = 25.0  # levels squared
    spread = xx / total - x * x
    prior *= prior / (prior + spread)
    line[0] = min(max((xy / total - x * y + prior * usual) / (spread + prior), least), most)
    line[1] = y - line[0] * x
