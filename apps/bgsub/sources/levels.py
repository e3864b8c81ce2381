"""How stored levels map to 0..255, so that a thermal camera's narrow band keeps its contrast."""

from __future__ import annotations

from collections.abc import Iterable
from itertools import pairwise
from typing import NamedTuple

import cv2
import numpy as np

FILLED_LEVELS = 208  # of 255 that a narrow band is stretched over; the rest is headroom
NOISE_LEVELS = 4.0  # the most that stretching may make of the noise's standard deviation
DRIFT_LEVELS = 0.25  # per frame: slow enough to pass for a slow change of light
OUTLIER_WIDTHS = 8  # of the band that most pixels fill; what lies further out just saturates
SAMPLE_SIDE = 128  # pixels along the shorter side from which statistics are taken


class Window(NamedTuple):
    """The map (stored - black) * gain."""

    black: float
    gain: float

    def apply(self, plane: np.ndarray) -> np.ndarray:
        """An 8-bit plane, rounded and clipped."""
        if self == (0, 1) and plane.dtype == np.uint8:
            return plane
        return cv2.addWeighted(plane, self.gain, plane, 0, -self.black * self.gain, dtype=cv2.CV_8U)


def thin(plane: np.ndarray) -> np.ndarray:
    """Enough of a plane for statistics."""
    step = max(1, min(plane.shape) // SAMPLE_SIDE)
    return plane[::step, ::step].astype(np.float32)


def band(samples: Iterable[np.ndarray]) -> tuple[float, float]:
    """The range of levels in thinned planes, without dead pixels, captions and flames."""
    cleaned = np.array([cv2.medianBlur(sample, 3) for sample in samples])
    least, low, high, most = np.percentile(cleaned, (0, 3, 97, 100)).tolist()
    reach = OUTLIER_WIDTHS * max(high - low, 64)
    return least if least > low - reach else low, most if most < high + reach else high


def stretch(samples: list[np.ndarray], native: Window) -> Window:
    """The window that centres and spreads the band of some thinned planes."""
    low, high = band(samples)
    # Texture inflates the steps between pixels, and motion those between frames: take the least.
    steps = [np.diff(samples[0]), *(later - earlier for earlier, later in pairwise(samples))]
    noise = min((_noise(step) for step in steps if step.any()), default=0)
    gain = min(1.0, FILLED_LEVELS / max(high - low, 1), NOISE_LEVELS / max(noise, 1))
    if gain <= native.gain:
        return native
    return Window((low + high) / 2 - 128 / gain, gain)


def _noise(steps: np.ndarray) -> float:
    """The deviation of Gaussian noise from its differences; if most are 0, from their tail."""
    median, ninth_decile = np.percentile(np.abs(steps - np.median(steps)), (50, 90)).tolist()
    return median / 0.954 or ninth_decile / 2.326


def follow(window: Window, plane: np.ndarray, native: Window) -> Window:
    """The window for the next plane: the same, unless the scene is drifting out of it."""
    sample = thin(plane)
    low, middle, high = (np.percentile(sample, (10, 50, 90)) - window.black) * window.gain
    if not -64 < middle < 320:  # a jump, as when the sensor recalibrates
        return stretch([sample], native)
    if low < 0 and high > 255:
        return Window(window.black, max(native.gain, window.gain * (1 - DRIFT_LEVELS / 255)))
    shift = DRIFT_LEVELS * (int(high > 255) - int(low < 0))
    return Window(window.black + shift / window.gain, window.gain)
