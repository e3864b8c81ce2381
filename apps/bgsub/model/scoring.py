"""How far a frame is from the background, in units of what the background can do by itself.

A pixel's *score* is its residual, in luma and chroma, over what noise, flicker and a trembling
camera could cause: around 1 where it may be foreground, and well above where it surely is. Its
*strength* is the mean score around it, discounted near lively parts of the background. Chroma
counts for less while a codec blotches the whole frame.
"""

from typing import NamedTuple

import cv2
import numpy as np

from bgsub.model.filters import grow, smooth, thin
from bgsub.model.kernels import f32, pixelwise

# A difference scores 1 when it equals the root of the sum of the squares of these.
NOISES = 3.0
LUMA_FLOOR = 7.0  # levels
CHROMA_FLOOR = 4.5
FLICKER = 0.05  # share of the luma
SLIP = 0.04  # share of the contrast within a pixel's reach, for a camera that trembles
CONTRAST = 50.0  # levels; the floors shrink in a scene whose standard deviation is less,
FAINTEST = 0.35  # down to this share

CAP = 6.0  # no pixel's score counts for more in a strength,
BROAD_CAP = 2.0  # or in the mean over a broad region
ROUGH, FINE = 4, 40  # steps of a byte in a score of 1
CLUTTER = 5.0  # noises of its neighbourhood that can be thrown onto a pixel
CLUTTER_RADIUS = 6
SHADOW = 0.18  # share of the luma that a soft shadow takes
CALM = 0.75  # mean of |residual| / noise in a frame like the last ones
MOST_UNREST = 4.0  # noises; no pixel counts for more
FINEST = 0.1  # levels squared; a smaller gain in chroma's variance is not a codec's
BLOTCHES = 4.5  # a codec's worst errors, in units of its typical one


class Scores(NamedTuple):
    """The planes of bytes are four times as quick to filter as floats would be."""

    score: np.ndarray
    rough: np.ndarray  # the score in bytes, `ROUGH` to the unit
    strength: np.ndarray  # in bytes, `FINE` to the unit
    capped: np.ndarray  # likewise: the score, up to `BROAD_CAP`
    differing: float  # share of the frame that scores over 1, whatever the sensitivity


class Scorer:
    """What each pixel of a background is allowed, given its `luma` and its `noise`.

    Attributes:
        contrast: The range of luma within a pixel's reach.
        noisiness: From 0 to 1: how much of the neighbourhood's threshold is due to its noise.
        shadow_score: What the deepest soft shadow would score.
    """

    def __init__(self, luma: np.ndarray, noise: np.ndarray) -> None:
        self._noise = noise
        self.contrast = grow(luma, 1) - thin(luma, 1)
        # In fog, at night or in a thermal picture, objects are as faint as the scene.
        self._faintness = min(max(cv2.meanStdDev(luma)[1].item() / CONTRAST, FAINTEST), 1.0) ** 2
        # Variances of luma that are allowed for: always, and in proportion to the unrest.
        self._floor, self._sway, self._per_noise = (np.empty_like(luma) for _ in range(3))
        sway = _allow(luma, noise[0], self.contrast, self._faintness, self._floor, self._sway)
        _weigh_unrest(self._sway, sway, self._per_noise)
        self._trust, self.noisiness, self.shadow_score = (np.empty_like(luma) for _ in range(3))
        around = smooth(noise[0], CLUTTER_RADIUS)
        _judge(
            luma, around, self._floor, self._sway, self._trust, self.noisiness, self.shadow_score
        )

    def unrest(self, residual: np.ndarray, clear: np.ndarray) -> float:
        """How much more than usual the edges and lively parts differ: about 1 or less when calm."""
        return _unrest(residual, self._per_noise, clear) / CALM

    def scores(
        self, powers: np.ndarray, unrest: float, coarseness: float, sensitivity: float
    ) -> Scores:
        """An `unrest` above 1 is a gust, or a frame blurred by shaking, and raises the bar."""
        score, levels = np.empty_like(self._floor), np.empty((3, *self._floor.shape), np.uint8)
        swing = max(unrest, 1.0) ** 2
        chroma_floor = CHROMA_FLOOR**2 * self._faintness
        chroma_floor += BLOTCHES**2 * coarseness if coarseness > FINEST else 0
        _weigh(powers, self._floor, self._sway, chroma_floor, self._noise, swing, score)
        differing = _finish_scores(score, float(sensitivity), self._trust, *levels)
        rough, trusted, capped = levels
        return Scores(score, rough, smooth(trusted, 2), capped, differing / score.size)


@pixelwise
def _allow(
    luma: np.ndarray,
    noise: np.ndarray,
    contrast: np.ndarray,
    faintness: float,
    floor: np.ndarray,
    sway: np.ndarray,
) -> float:
    """Fill in the floor and the sway, and return the mean sway."""
    total = f32(0)
    for i in range(len(luma)):
        floor[i] = f32(faintness) * (f32(FLICKER**2) * luma[i] * luma[i] + f32(LUMA_FLOOR**2))
        sway[i] = f32(NOISES**2) * (noise[i] + f32(SLIP**2) * contrast[i] * contrast[i])
        total += sway[i]
    return total / len(luma)


@pixelwise
def _weigh_unrest(sway: np.ndarray, least: float, per_noise: np.ndarray) -> None:
    """1 / noise where the sway is `least` or more, and 0 elsewhere."""
    for i in range(len(sway)):
        per_noise[i] = f32(sway[i] >= f32(least)) * f32(NOISES) / np.sqrt(sway[i] + f32(NOISES**2))


@pixelwise
def _judge(
    luma: np.ndarray,
    noise_around: np.ndarray,
    floor: np.ndarray,
    sway: np.ndarray,
    trust: np.ndarray,
    noisiness: np.ndarray,
    shadow_score: np.ndarray,
) -> None:
    for i in range(len(luma)):
        allowed, clutter = floor[i] + sway[i], floor[i] + f32(CLUTTER**2) * noise_around[i]
        trust[i] = np.sqrt(min(allowed / clutter, f32(1)))
        noisiness[i] = f32(1) - floor[i] / clutter
        shadow_score[i] = f32(SHADOW) * luma[i] / np.sqrt(allowed)


@pixelwise
def _unrest(residual: np.ndarray, per_noise: np.ndarray, clear: np.ndarray) -> float:
    total = count = f32(0)
    for i in range(len(residual)):
        counts = f32(clear[i]) * f32(per_noise[i] > f32(0))
        total += counts * min(abs(residual[i]) * per_noise[i], f32(MOST_UNREST))
        count += counts
    return total / max(count, f32(1))


@pixelwise
def _weigh(
    powers: np.ndarray,
    floor: np.ndarray,
    sway: np.ndarray,
    chroma_floor: float,
    noise: np.ndarray,
    swing: float,
    squares: np.ndarray,
) -> None:
    """Each pixel's powers over the variances that are allowed, summed."""
    for i in range(len(squares)):
        squares[i] = powers[0, i] / (floor[i] + f32(swing) * sway[i])
    if len(powers) > 1:
        for i in range(len(squares)):
            squares[i] += powers[1, i] / (f32(chroma_floor) + f32(swing * NOISES**2) * noise[1, i])


@pixelwise
def _finish_scores(
    squares: np.ndarray,
    sensitivity: float,
    trust: np.ndarray,
    rough: np.ndarray,
    trusted: np.ndarray,
    capped: np.ndarray,
) -> float:
    """Turn the squares into scores, in place, and count those that were over 1."""
    count = f32(0)
    for i in range(len(squares)):
        count += f32(squares[i] > f32(1))
        squares[i] = score = f32(sensitivity) * np.sqrt(squares[i])
        rough[i] = np.int32(min(f32(ROUGH) * score + f32(0.5), f32(255)))
        trusted[i] = np.int32(f32(FINE) * min(score * trust[i], f32(CAP)) + f32(0.5))
        capped[i] = np.int32(f32(FINE) * min(score, f32(BROAD_CAP)) + f32(0.5))
    return count
