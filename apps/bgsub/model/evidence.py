"""How a frame differs from the background, as the planes that the network reads.

Every plane lies within ±3 and is 0 where it has nothing to say. Differences pass through
3x / (|x| + k), which is steep for faint ones and flat for plain ones.
"""

from typing import NamedTuple

import cv2
import numpy as np

from bgsub.model.background import Background
from bgsub.model.grid import NEUTRAL
from bgsub.model.kernels import f32, inlined, kernel
from bgsub.model.tuning import WHITE

PLANES = (
    "luma",
    "difference",  # from the expected luma
    "ratio",  # to it, which is even within a shadow
    "arrival",  # how suddenly the pixel came to differ
    "tint",  # the distance from the expected chroma, once the ratio is allowed for
    "residual",  # what the subspace leaves of the difference, over the noise
    "noise",
    "activity",
    "motion",  # the change since the last frame
    "trail",  # and since the last few updates
    "edges",  # the frame's less the background's: an object brings an outline, a ghost takes one
    "texture",  # the change of slopes, once the ratio is allowed for
    "rarity",  # of the level in the whole frame
    "age",  # high if the background is new, and negative where it or the frame is clipped
    "travel",  # how much less the pixel changes in the moving frame than in the scene
    "hint",  # from learned features
)
LIMIT = 3.0

Box = tuple[int, int, int, int]  # top, left, height, width; it may overhang below and to the right


class Comparison(NamedTuple):
    """A frame beside its past, all in the background's view."""

    sample: np.ndarray
    last_luma: np.ndarray
    explained: np.ndarray  # of luma, by the subspace
    unaligned: np.ndarray | None  # if the camera moves, the change of luma in the frame's own view
    hint: np.ndarray | None


def rarities(luma: np.ndarray) -> np.ndarray:
    """For each level, how seldom the frame comes near it."""
    some = luma[::3, ::3]
    shares = np.bincount(some.ravel(), minlength=256)[None].astype(np.float32) / some.size
    return np.minimum(-0.5 * cv2.log(20 * cv2.GaussianBlur(shares, (33, 1), 6)[0] + 0.003), LIMIT)


def planes_of(
    frame: Comparison, background: Background, rarity: np.ndarray, box: Box
) -> np.ndarray:
    """(planes, height, width) for a box."""
    top, left, height, width = box
    planes = np.empty((len(PLANES), height, width), np.float32)
    part = np.s_[top : top + height, left : left + width]
    rows, columns = frame.last_luma[part].shape
    planes[:, rows:] = planes[:, :, columns:] = planes[-2:] = 0
    inside = top, left, rows, columns
    _levels(frame.sample, background.expected, background.mean, background.age, inside, planes)
    _slopes(frame.sample, background.expected, inside, planes)
    past = background.noise, background.activity, background.arrival, background.recent
    now = frame.sample[0], frame.last_luma, background.expected[0], frame.explained
    _history(*now, *past, rarity.ravel(), inside, planes)
    if frame.unaligned is not None:
        change = frame.unaligned[part].astype(np.float32)
        planes[-2, :rows, :columns] = np.abs(planes[8, :rows, :columns]) - (
            LIMIT * change / (change + 16)
        )
    if frame.hint is not None:
        planes[-1, :rows, :columns] = frame.hint[part]
    return planes


@inlined
def _squashed(value: float, half: float) -> float:
    return f32(LIMIT) * value / (abs(value) + half)


@inlined
def _gain(luma: float, expected: float) -> float:
    return min((luma + f32(8)) / (expected + f32(8)), f32(4))


@kernel
def _levels(
    sample: np.ndarray,
    expected: np.ndarray,
    mean: np.ndarray,
    age: np.ndarray,
    box: Box,
    planes: np.ndarray,
) -> None:
    top, left, rows, columns = box
    for y in range(rows):
        row = top + y
        luma, cb, cr = sample[0, row, left:], sample[1, row, left:], sample[2, row, left:]
        was, blue, red = expected[0, row, left:], expected[1, row, left:], expected[2, row, left:]
        level, difference, ratio = planes[0, y], planes[1, y], planes[2, y]
        for x in range(columns):
            now = f32(luma[x])
            level[x] = (now - f32(128)) / f32(64)
            difference[x] = _squashed(now - was[x], f32(24))
            ratio[x] = f32(LIMIT) * (now - was[x]) / (now + was[x] + f32(16))
        tint = planes[4, y]
        for x in range(columns):
            u, v = f32(cb[x]) - f32(NEUTRAL), f32(cr[x]) - f32(NEUTRAL)
            gain = _gain(f32(luma[x]), was[x])
            tint[x] = _squashed(abs(u - gain * blue[x]) + abs(v - gain * red[x]), f32(16))
        was, blue, red = mean[0, row, left:], mean[1, row, left:], mean[2, row, left:]
        updates, young = age[row, left:], planes[13, y]
        for x in range(columns):
            u, v = f32(cb[x]) - f32(NEUTRAL), f32(cr[x]) - f32(NEUTRAL)
            clipped = _is_clipped(f32(luma[x]), u, v) + f32(2) * _is_clipped(
                was[x], blue[x], red[x]
            )
            young[x] = -clipped if clipped else f32(16) / (updates[x] + f32(8))


@inlined
def _is_clipped(luma: float, cb: float, cr: float) -> float:
    green = f32(-0.344) * cb - f32(0.714) * cr
    return f32(luma + max(f32(1.772) * cb, max(f32(1.402) * cr, green)) > f32(WHITE))


@kernel
def _slopes(sample: np.ndarray, expected: np.ndarray, box: Box, planes: np.ndarray) -> None:
    top, left, rows, columns = box
    height, width = sample.shape[1:]
    first = max(left, 1)  # the frame's outer columns have no slope
    count = min(left + columns, width - 1) - first
    for y in range(rows):
        row = top + y
        up, down = max(row - 1, 0), min(row + 1, height - 1)
        planes[10, y, :columns] = 0
        planes[11, y, :columns] = 0
        edges, texture = planes[10, y, first - left :], planes[11, y, first - left :]
        for plane in range(3):
            now, was = sample[plane, row, first - 1 :], expected[plane, row, first - 1 :]
            above, below = sample[plane, up, first:], sample[plane, down, first:]
            was_above, was_below = expected[plane, up, first:], expected[plane, down, first:]
            for x in range(count):
                slope = abs(f32(now[x + 2]) - f32(now[x])) + abs(f32(below[x]) - f32(above[x]))
                edges[x] += slope - abs(was[x + 2] - was[x]) - abs(was_below[x] - was_above[x])
            for x in range(count if plane == 0 else 0):
                gain = _gain(f32(now[x + 1]), was[x + 1])
                across = f32(now[x + 2]) - f32(now[x]) - gain * (was[x + 2] - was[x])
                along = f32(below[x]) - f32(above[x]) - gain * (was_below[x] - was_above[x])
                texture[x] = _squashed(abs(across) + abs(along), f32(24))
        for x in range(count):
            edges[x] = _squashed(edges[x], f32(32))


@kernel
def _history(
    luma: np.ndarray,
    last_luma: np.ndarray,
    expected: np.ndarray,
    explained: np.ndarray,
    noise: np.ndarray,
    activity: np.ndarray,
    arrival: np.ndarray,
    recent: np.ndarray,
    rarity: np.ndarray,
    box: Box,
    planes: np.ndarray,
) -> None:
    top, left, rows, columns = box
    for y in range(rows):
        row = top + y
        now, was, fit = luma[row, left:], expected[row, left:], explained[row, left:]
        level, residual, noisy = noise[row, left:], planes[5, y], planes[6, y]
        for x in range(columns):
            residual[x] = _squashed(f32(now[x]) - was[x] - fit[x], f32(6) * level[x] + f32(3))
            noisy[x] = _squashed(level[x], f32(6))
        last, lately = last_luma[row, left:], recent[row, left:]
        motion, trail = planes[8, y], planes[9, y]
        for x in range(columns):
            motion[x] = _squashed(f32(now[x]) - f32(last[x]), f32(16))
            trail[x] = _squashed(f32(now[x]) - lately[x], f32(24))
        sudden, usual = arrival[row, left:], activity[row, left:]
        arrived, active, rare = planes[3, y], planes[7, y], planes[12, y]
        for x in range(columns):
            arrived[x] = _squashed(sudden[x], f32(24))
            active[x] = _squashed(usual[x], f32(6))
        for x in range(columns):
            rare[x] = rarity[now[x]]
