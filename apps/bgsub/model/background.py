"""Each pixel's running mean and noise, and the light that they are seen in."""

from __future__ import annotations

import cv2
import numpy as np

from bgsub.model import camera
from bgsub.model.filters import as_mask, grow, middle
from bgsub.model.kernels import f32, pixelwise
from bgsub.model.light import Light, blown
from bgsub.model.scoring import LUMA_FLOOR, Scorer
from bgsub.model.storage import Arrays, take

MEAN_MEMORY = 10.0  # lessons
NOISE_MEMORY = 20.0
FIRST_NOISE = 3.0  # levels, before any is measured
TURNED_LESSONS = 2.0  # moving blurs the mean, so after it new frames count for more
FRESH_NOISE = 3.0  # times the typical variance, added where the camera has only just looked
MEAN_CLIP = 3.0  # noises; no lesson counts for more, so that a missed object teaches little
NOISE_CLIP = 2.0
DIMMER = 6.0  # levels by which white must fall before clipped highlights are looked at again


class Background:
    """Statistics per pixel.

    Attributes:
        mean: An image.
        noise: Variances of luma and, if there is any, of chroma.
        lessons: How many frames each pixel has been learnt from.
        light: The light now, relative to the mean's.
        expected: The mean in that light.
        scorer: The thresholds that follow from all these.
    """

    def __init__(self, mean: np.ndarray, noise: np.ndarray, lessons: np.ndarray) -> None:
        self.mean, self.noise, self.lessons = mean, noise, lessons
        self._brightest = Light()  # since the highlights were last looked at
        self._relight(Light())
        self.scorer = Scorer(self.expected[0], self.noise)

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

    def learn(
        self, image: np.ndarray, powers: np.ndarray, clear: np.ndarray, unsure: np.ndarray
    ) -> np.ndarray:
        """Move the mean where `clear`, and the noise where `unsure`. Returns the luma's lesson."""
        self.lessons += 1
        lesson = image - self.expected
        _learn_mean(lesson, clear, self.noise[0], self.lessons, self.light.gain, self.mean)
        _learn_noise(powers, unsure, self.lessons, self.noise)
        self._relight(self.light)
        self.scorer = Scorer(self.expected[0], self.noise)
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
        self.scorer = Scorer(self.expected[0], self.noise)

    def _relight(self, light: Light) -> None:
        self.light, self.expected = light, light.on(self.mean)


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
