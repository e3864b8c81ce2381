"""Each pixel's mean and noise, and how far a frame is from them.

A pixel's *score* is its residual, in luma and chroma, over what noise, flicker and a trembling
camera could cause: around 1 where it may be foreground, and well above where it surely is. Its
*strength* is the mean score around it, discounted near lively parts of the background. Chroma
counts for less while a codec blotches the whole frame.
"""

from __future__ import annotations

from typing import NamedTuple

import cv2
import numpy as np

from bgsub.model import camera
from bgsub.model.filters import as_mask, grow, middle, smooth, thin
from bgsub.model.kernels import f32, inlined, kernel, pixelwise
from bgsub.model.light import Light, blown
from bgsub.model.storage import Arrays, take

MEAN_MEMORY = 10.0  # lessons
NOISE_MEMORY = 20.0
FIRST_NOISE = 3.0  # levels, before any is measured
TURNED_LESSONS = 2.0  # moving blurs the mean, so after it new frames count for more
FRESH_NOISE = 3.0  # times the typical variance, added where the camera has only just looked
MEAN_CLIP = 3.0  # noises; no lesson counts for more, so that a missed object teaches little
NOISE_CLIP = 2.0
DIMMER = 6.0  # levels by which white must fall before clipped highlights are looked at again

# A difference scores 1 when it equals the root of the sum of the squares of these.
NOISES = 3.0
LUMA_FLOOR = 7.0  # levels
CHROMA_FLOOR = 4.5
FLICKER = 0.05  # share of the luma
SLIP = 0.04  # share of the contrast within a pixel's reach, for a camera that trembles
CONTRAST = 50.0  # levels; the floors shrink in a scene whose standard deviation is less,
FAINTEST = 0.35  # down to this share

RESAMPLED = 0.25  # share of the step to a neighbour by which a warp can change a pixel
CAP = 6.0  # no pixel's score counts for more in a strength,
BROAD_CAP = 2.0  # or in the mean over a broad region
ROUGH, FINE = 4, 40
CLUTTER = 5.0  # noises of its neighbourhood that can be thrown onto a pixel
CLUTTER_RADIUS = 6
SHADOW = 0.18  # share of the luma that a soft shadow takes
DARKER, LIGHTER = 0.4, 20.0  # share and levels of luma, within which chroma changes along with it
CALM = 0.75  # mean of |residual| / noise in a frame like the last ones
MOST_UNREST = 4.0  # noises; no pixel counts for more
FINEST, COARSEST = 0.1, 8.0  # levels squared: the least and most gain in chroma's variance
COARSE_SIDE = 16  # pixels along each side of the grid from which that gain is taken
BLOTCHES = 4.5  # a codec's worst errors, in units of its typical one


class Scores(NamedTuple):
    """The planes of bytes are four times as quick to filter as floats would be."""

    score: np.ndarray
    rough: np.ndarray  # the score in bytes, `ROUGH` to the unit
    strength: np.ndarray  # in bytes, `FINE` to the unit
    capped: np.ndarray  # likewise: the score, up to `BROAD_CAP`
    differing: float  # share of the frame that scores over 1, whatever the sensitivity


class Background:
    """Statistics per pixel.

    Attributes:
        mean: An image.
        noise: Variances of luma and, if there is any, of chroma.
        lessons: How many frames each pixel has been learnt from.
        light: The light now, relative to the mean's.
        expected: The mean in that light.
        noisiness: From 0 to 1: how much of the neighbourhood's threshold is due to its noise.
        shadow_score: What the deepest soft shadow would score.
    """

    def __init__(self, mean: np.ndarray, noise: np.ndarray, lessons: np.ndarray) -> None:
        self.mean, self.noise, self.lessons = mean, noise, lessons
        self._brightest = Light()  # since the highlights were last looked at
        # Variances of luma that are allowed for: always, and in proportion to the unrest.
        self._floor, self._sway = np.empty_like(mean[0]), np.empty_like(mean[0])
        self._trust, self.noisiness, self.shadow_score = np.empty((3, *lessons.shape), np.float32)
        self._relight(Light())
        self._derive()

    @classmethod
    def from_image(cls, image: np.ndarray) -> Background:
        noise = np.full_like(image[:2], FIRST_NOISE**2)
        return cls(image.copy(), noise, np.ones_like(image[0]))

    @classmethod
    def from_arrays(cls, arrays: Arrays) -> Background:
        mean = np.array(arrays["mean"], np.float32, order="C")
        if mean.ndim != 3 or len(mean) not in (1, 3):
            raise ValueError(f"the mean has the shape {mean.shape}")
        noise, lessons = take(arrays, "noise", mean[:2]), take(arrays, "lessons", mean[0])
        return cls(mean, np.abs(noise), np.maximum(lessons, 1))

    def arrays(self) -> Arrays:
        return {"mean": self.expected, "noise": self.noise, "lessons": self.lessons}

    def follow(self, light: Light, image: np.ndarray, hidden: np.ndarray) -> None:
        """Relight, and take from `image` the highlights that a fall of light shows at last."""
        self._relight(light)
        if light.white > self._brightest.white:
            self._brightest = light
        elif light.white < self._brightest.white - DIMMER:
            clipped = grow(blown(self._brightest.on(self.mean)), 1) > hidden
            self._brightest = light
            # A clipped mean is a lower bound, so what is darker than it is an object.
            self.absorb(image, as_mask(clipped & (image[0] > self.expected[0] - LUMA_FLOOR)))

    def excuse(self, image: np.ndarray) -> np.ndarray:
        """A frame, less what a warp of it or of the model could have done to fine lines."""
        excused = image.copy()
        _excuse(image, self.expected, excused)
        return excused

    def unrest(self, residual: np.ndarray, clear: np.ndarray) -> float:
        """How much more than usual the edges and lively parts differ: about 1 or less when calm."""
        return _unrest(residual, self._per_noise, clear) / CALM

    def powers(self, image: np.ndarray, residual: np.ndarray) -> np.ndarray:
        """Squares of the luma's `residual` and, if the image has any, of its chroma's."""
        powers = np.empty_like(self.noise)
        _square(image, self.expected, residual, powers)
        return powers

    def coarseness(self, powers: np.ndarray, clear: np.ndarray) -> float:
        """The variance that chroma has gained all over, as when a codec changes its quality."""
        if len(powers) == 1:
            return 0.0
        gains = np.empty((COARSE_SIDE, COARSE_SIDE), np.float32)
        _sample_gains(powers[1], self.noise[1], clear, gains)
        return min(middle(gains), COARSEST)

    def scores(
        self, powers: np.ndarray, unrest: float, coarseness: float, sensitivity: float
    ) -> Scores:
        """An `unrest` above 1 is a gust, or a frame blurred by shaking, and raises the bar."""
        score, levels = np.empty_like(self._floor), np.empty((3, *self._floor.shape), np.uint8)
        swing = max(unrest, 1.0) ** 2
        chroma_floor = CHROMA_FLOOR**2 * self._faintness
        chroma_floor += BLOTCHES**2 * coarseness if coarseness > FINEST else 0
        _weigh(powers, self._floor, self._sway, chroma_floor, self.noise, swing, score)
        differing = _finish_scores(score, float(sensitivity), self._trust, *levels)
        rough, trusted, capped = levels
        return Scores(score, rough, smooth(trusted, 2), capped, differing / score.size)

    def learn(
        self, image: np.ndarray, powers: np.ndarray, clear: np.ndarray, unsure: np.ndarray
    ) -> np.ndarray:
        """Move the mean where `clear`, and the noise where `unsure`. Returns the luma's lesson."""
        self.lessons += 1
        lesson = image - self.expected
        _learn_mean(lesson, clear, self.noise[0], self.lessons, self.light.gain, self.mean)
        _learn_noise(powers, unsure, self.lessons, self.noise)
        self._relight(self.light)
        self._derive()
        return lesson[0]

    def absorb(self, image: np.ndarray, where: np.ndarray) -> None:
        """Take these pixels of a frame for background, at once."""
        for plane, mean in zip(self.light.off(image), self.mean, strict=True):
            cv2.copyTo(plane, where, mean)
        self._relight(self.light)

    def turn(self, view: np.ndarray, image: np.ndarray, fresh: np.ndarray) -> None:
        """Move to the view of `image`, which alone shows the `fresh` pixels."""
        self.mean = camera.warp_image(self.mean, view)
        self.noise = camera.warp_image(self.noise, view)
        for plane in self.noise:
            plane += fresh * np.float32(FRESH_NOISE * middle(plane[::4, ::4]) + FIRST_NOISE**2)
        self.lessons = np.minimum(camera.warp(self.lessons, view, 1), TURNED_LESSONS)
        self.absorb(image, fresh)
        self._derive()

    def _relight(self, light: Light) -> None:
        self.light, self.expected = light, light.on(self.mean)

    def _derive(self) -> None:
        """Bring the thresholds up to date with the statistics."""
        luma, noise = self.expected[0], self.noise[0]
        # In fog, at night or in a thermal picture, objects are as faint as the scene.
        self._faintness = min(max(cv2.meanStdDev(luma)[1].item() / CONTRAST, FAINTEST), 1.0) ** 2
        contrast = grow(luma, 1) - thin(luma, 1)
        sway = _allow(luma, noise, contrast, self._faintness, self._floor, self._sway)
        self._per_noise = contrast  # its memory
        _weigh_unrest(self._sway, sway, self._per_noise)
        around = smooth(noise, CLUTTER_RADIUS)
        _judge(
            luma, around, self._floor, self._sway, self._trust, self.noisiness, self.shadow_score
        )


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


@kernel
def _excuse(image: np.ndarray, expected: np.ndarray, excused: np.ndarray) -> None:
    channels, height, width = image.shape
    for c in range(channels):
        for y in range(height - 2):
            for x in range(width - 2):
                bound = f32(RESAMPLED) * max(
                    _steepness(image[c], y, x), _steepness(expected[c], y, x)
                )
                difference = image[c, y + 1, x + 1] - expected[c, y + 1, x + 1]
                excused[c, y + 1, x + 1] -= min(max(difference, -bound), bound)


@inlined
def _steepness(plane: np.ndarray, top: int, left: int) -> float:
    """The largest step from the middle of a 3x3 square to a neighbour."""
    own = plane[top + 1, left + 1]
    across = max(abs(plane[top + 1, left] - own), abs(plane[top + 1, left + 2] - own))
    return max(across, abs(plane[top, left + 1] - own), abs(plane[top + 2, left + 1] - own))


@pixelwise
def _unrest(residual: np.ndarray, per_noise: np.ndarray, clear: np.ndarray) -> float:
    total = count = f32(0)
    for i in range(len(residual)):
        counts = f32(clear[i]) * f32(per_noise[i] > f32(0))
        total += counts * min(abs(residual[i]) * per_noise[i], f32(MOST_UNREST))
        count += counts
    return total / max(count, f32(1))


@pixelwise
def _square(
    image: np.ndarray, expected: np.ndarray, residual: np.ndarray, powers: np.ndarray
) -> None:
    for i in range(len(residual)):
        powers[0, i] = residual[i] * residual[i]
    if len(image) > 1:
        for i in range(len(residual)):
            luma = expected[0, i]
            lighter = min(max(image[0, i] - luma, f32(-DARKER) * luma), f32(LIGHTER))
            gain = f32(1) + lighter / (luma + f32(16))
            cb, cr = image[1, i] - gain * expected[1, i], image[2, i] - gain * expected[2, i]
            powers[1, i] = cb * cb + cr * cr


@kernel
def _sample_gains(
    power: np.ndarray, noise: np.ndarray, clear: np.ndarray, gains: np.ndarray
) -> None:
    height, width = clear.shape
    for row in range(COARSE_SIDE):
        for column in range(COARSE_SIDE):
            y, x = row * height // COARSE_SIDE, column * width // COARSE_SIDE
            gains[row, column] = (power[y, x] - noise[y, x]) * clear[y, x]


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


@pixelwise
def _learn_mean(
    lesson: np.ndarray,
    clear: np.ndarray,
    noise: np.ndarray,
    lessons: np.ndarray,
    gain: float,
    mean: np.ndarray,
) -> None:
    """Clip the lesson, in place, and add its share to the mean."""
    for channel in range(len(mean)):
        for i in range(len(clear)):
            bound = f32(clear[i]) * (f32(MEAN_CLIP) * np.sqrt(noise[i]) + f32(4))
            lesson[channel, i] = step = min(max(lesson[channel, i], -bound), bound)
            mean[channel, i] += step / (min(lessons[i], f32(MEAN_MEMORY)) * f32(gain))


@pixelwise
def _learn_noise(
    powers: np.ndarray, unsure: np.ndarray, lessons: np.ndarray, noise: np.ndarray
) -> None:
    for channel in range(len(noise)):
        for i in range(len(unsure)):
            old = noise[channel, i]
            new = min(powers[channel, i], f32(NOISE_CLIP**2) * (old + f32(1)))
            # Without a least value, a still picture's would sink to subnormals, which are slow.
            new = max(new, f32(1e-6))
            noise[channel, i] += f32(unsure[i]) * (new - old) / min(lessons[i], f32(NOISE_MEMORY))
