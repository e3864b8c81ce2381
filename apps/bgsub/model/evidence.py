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
    "before",  # whether the last frame's mask held the pixel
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
SURE = 2.0  # the size of "before"
EVEN = 128  # the level of 0 in a plane, and of even odds in what the network gives
LEVELS = 42  # for each unit of a plane
ODDS_LEVELS = 10  # for each unit of the odds' logarithm

STILL = np.empty((0, 0), np.uint8)  # in place of `unaligned`,
NO_HINT = np.empty((0, 0), np.float32)  # and of `hint`

_NEAR_LEVELS = cv2.getGaussianKernel(33, 6).reshape(1, -1)

Box = tuple[int, int, int, int]  # top, left, height, width; it may overhang below and to the right


class Comparison(NamedTuple):
    """A frame beside its past, all in the background's view."""

    sample: np.ndarray
    last_luma: np.ndarray
    last_odds: np.ndarray
    explained: np.ndarray  # of luma, by the subspace
    unaligned: np.ndarray = STILL  # if the camera moves, the change of luma in the frame's own view
    hint: np.ndarray = NO_HINT


def rarities(luma: np.ndarray) -> np.ndarray:
    """For each level, how seldom the frame comes near it."""
    some = luma[::5]
    shares = cv2.calcHist([some], [0], None, [256], [0, 256]) / some.size
    near = cv2.filter2D(shares.reshape(1, 256), -1, _NEAR_LEVELS)[0]
    return np.minimum(-0.5 * np.log(20 * near + 0.003), LIMIT)


def planes_of(frame: Comparison, b: Background, rarity: np.ndarray, box: Box) -> np.ndarray:
    """(height, width, planes) for a box, as uint8."""
    planes = np.empty((*box[2:], len(PLANES)), np.uint8)
    line, words = np.zeros((len(PLANES), box[3]), np.float32), planes.view(np.uint32)
    _lay_out(*frame, b.expected, b.mean, b.planes, rarity, box, line, words.reshape(len(words), -1))
    return planes


@kernel
def _lay_out(
    sample: np.ndarray,
    last_luma: np.ndarray,
    last_odds: np.ndarray,
    explained: np.ndarray,
    unaligned: np.ndarray,
    hint: np.ndarray,
    expected: np.ndarray,
    mean: np.ndarray,
    past: np.ndarray,
    rarity: np.ndarray,
    box: Box,
    line: np.ndarray,
    words: np.ndarray,
) -> None:
    """Work out one `line` of every plane at a time, and store it four planes to a word."""
    top, left, height, width = box
    noise, activity, arrival, recent, age = past[0], past[1], past[2], past[3], past[4]
    rows, columns = min(height, len(age) - top), min(width, age.shape[1] - left)
    for row in range(top, top + rows):
        _levels(sample, expected, mean, age, row, left, columns, line)
        _slopes(sample, expected, row, left, columns, line)
        now, was, fit = sample[0, row, left:], expected[0, row, left:], explained[row, left:]
        level, odds, residual, before = noise[row, left:], last_odds[row, left:], line[5], line[6]
        for x in range(columns):
            residual[x] = _squashed(f32(now[x]) - was[x] - fit[x], f32(6) * level[x] + f32(3))
            before[x] = f32(SURE) * min(max(f32(odds[x]) - f32(EVEN), f32(-1)), f32(1))
        last, lately, motion, trail = last_luma[row, left:], recent[row, left:], line[8], line[9]
        for x in range(columns):
            motion[x] = _squashed(f32(now[x]) - f32(last[x]), f32(16))
            trail[x] = _squashed(f32(now[x]) - lately[x], f32(24))
        sudden, usual, arrived, active = arrival[row, left:], activity[row, left:], line[3], line[7]
        for x in range(columns):
            arrived[x] = _squashed(sudden[x], f32(24))
            active[x] = _squashed(usual[x], f32(6))
        rare, travel, hinted = line[12], line[14], line[15]
        for x in range(columns):
            rare[x] = rarity[now[x]]
        for x in range(columns if unaligned.size else 0):
            change = _squashed(f32(unaligned[row, left + x]), f32(16))
            travel[x] = abs(motion[x]) - change
        for x in range(columns if hint.size else 0):
            hinted[x] = hint[row, left + x]
        packed = words[row - top]
        for x in range(width):
            packed[4 * x], packed[4 * x + 1] = _word(line, 0, x), _word(line, 4, x)
            packed[4 * x + 2], packed[4 * x + 3] = _word(line, 8, x), _word(line, 12, x)
    words[rows:] = EVEN * 0x01010101


@inlined
def _word(line: np.ndarray, first: int, x: int) -> int:
    word = np.int32(0)
    for plane in range(4):
        level = np.int32(line[first + plane, x] * f32(LEVELS) + f32(EVEN + 0.5))
        word = np.int32(word | level << np.int32(8 * plane))
    return word  # type: ignore[return-value]


@inlined
def _squashed(value: float, half: float) -> float:
    return f32(LIMIT) * value / (abs(value) + half)


@inlined
def _gain(luma: float, expected: float) -> float:
    return min((luma + f32(8)) / (expected + f32(8)), f32(4))


@inlined
def _levels(
    sample: np.ndarray,
    expected: np.ndarray,
    mean: np.ndarray,
    age: np.ndarray,
    row: int,
    left: int,
    columns: int,
    line: np.ndarray,
) -> None:
    luma, cb, cr = sample[0, row, left:], sample[1, row, left:], sample[2, row, left:]
    was, blue, red = expected[0, row, left:], expected[1, row, left:], expected[2, row, left:]
    level, difference, ratio, tint = line[0], line[1], line[2], line[4]
    for x in range(columns):
        now = f32(luma[x])
        level[x] = (now - f32(128)) / f32(64)
        difference[x] = _squashed(now - was[x], f32(24))
        ratio[x] = f32(LIMIT) * (now - was[x]) / (now + was[x] + f32(16))
    for x in range(columns):
        u, v = f32(cb[x]) - f32(NEUTRAL), f32(cr[x]) - f32(NEUTRAL)
        gain = _gain(f32(luma[x]), was[x])
        tint[x] = _squashed(abs(u - gain * blue[x]) + abs(v - gain * red[x]), f32(16))
    was, blue, red = mean[0, row, left:], mean[1, row, left:], mean[2, row, left:]
    updates, young = age[row, left:], line[13]
    for x in range(columns):
        u, v = f32(cb[x]) - f32(NEUTRAL), f32(cr[x]) - f32(NEUTRAL)
        clipped = _is_clipped(f32(luma[x]), u, v) + f32(2) * _is_clipped(was[x], blue[x], red[x])
        young[x] = -clipped if clipped else f32(16) / (updates[x] + f32(8))


@inlined
def _is_clipped(luma: float, cb: float, cr: float) -> float:
    green = f32(-0.344) * cb - f32(0.714) * cr
    return f32(luma + max(f32(1.772) * cb, max(f32(1.402) * cr, green)) > f32(WHITE))


@inlined
def _slopes(
    sample: np.ndarray, expected: np.ndarray, row: int, left: int, columns: int, line: np.ndarray
) -> None:
    height, width = sample.shape[1:]
    first = max(left, 1)  # the frame's outer columns have no slope
    count = min(left + columns, width - 1) - first
    up, down = max(row - 1, 0), min(row + 1, height - 1)
    edges, texture = line[10, first - left :], line[11, first - left :]
    edges[:count] = 0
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
