"""Foreground where the background has too short a history to be trusted.

That is so at the start of a stream, and while the camera pans. What stands out then has changed,
is moving, and is unlike both its surroundings and the frame at large. Salience is the geometric
mean of those four, and is judged against its own peak.
"""

from typing import NamedTuple

import cv2
import numpy as np

from bgsub.model.filters import as_mask, middle

MOST_PIXELS = 55_000  # larger planes are halved first
COARSE_SIDE = 45  # pixels; change, motion and surroundings are taken at about this size
SPREAD = 1.6  # coarse pixels over which change and motion are pooled
SURROUND = 23  # coarse pixels
FINE_SIDE = 130  # pixels; contrast and rarity are blurred by one pixel of a plane of this size
LEVEL_BAND = 8.0  # levels that count as alike, for rarity
MOTION_WEIGHT = 0.5
CARRY = 0.25  # share of a frame's salience that is the last frame's
PEAK_RATE = 0.1
EXTENT = 0.58  # an object reaches as far as its salience is this share of the peak
SEED = 0.74
WIDEST = 0.4  # share of the frame; what reaches further does not stand out
STANDS_OUT = 1.5  # the peak of change must be this many times its upper quartile,
LEAST_CHANGE = 2.0  # and this many levels more, or nothing is in view


class Salient(NamedTuple):
    pixels: np.ndarray
    seeds: np.ndarray


class Salience:
    def __init__(self) -> None:
        self._last: np.ndarray | None = None
        self._usual_peak = 0.0

    def find(self, luma: np.ndarray, change: np.ndarray, motion: np.ndarray) -> Salient | None:
        """`change` is the distance from the background, and `motion` that from the last frame."""
        shape = luma.shape
        while luma.size > MOST_PIXELS:
            luma, change, motion = (
                cv2.resize(p, None, fx=0.5, fy=0.5) for p in (luma, change, motion)
            )
        change = _pooled(change)
        least = STANDS_OUT * middle(change, 0.75) + LEAST_CHANGE
        if change.max() < least:
            return None
        moving = cv2.log(change + 1.5) + MOTION_WEIGHT * cv2.log(_pooled(motion) + 1.5)
        blur = max(0.6, luma.size**0.5 / FINE_SIDE)
        value = cv2.resize(moving, luma.shape[::-1]) + cv2.log(_unlikeness(luma, blur))
        value /= 3 + MOTION_WEIGHT
        if self._last is None:
            self._usual_peak = float(value.max())
        else:
            value += CARRY * (_blurred(self._last, 2 * blur) - value)
        self._last = value
        peak = float(value.max())
        self._usual_peak += PEAK_RATE * (peak - self._usual_peak)
        peak = (peak + self._usual_peak) / 2
        value = cv2.resize(value, shape[::-1])
        pixels, seeds = (as_mask(value > peak + float(np.log(share))) for share in (EXTENT, SEED))
        if cv2.countNonZero(pixels) > WIDEST * pixels.size:
            return None
        return Salient(pixels, seeds & (cv2.resize(change, shape[::-1]) >= least))


def _blurred(plane: np.ndarray, sigma: float) -> np.ndarray:
    side = 2 * round(2.5 * sigma) + 1  # OpenCV would reach four sigmas
    return cv2.GaussianBlur(plane, (side, side), sigma)


def _coarse(plane: np.ndarray) -> np.ndarray:
    stride = max(1, round(plane.size**0.5 / COARSE_SIDE))
    size = [max(1, length // stride) for length in plane.shape[::-1]]
    return cv2.resize(cv2.blur(plane, (stride, stride)), size)


def _pooled(plane: np.ndarray) -> np.ndarray:
    return _blurred(_coarse(plane), SPREAD)


def _unlikeness(luma: np.ndarray, blur: float) -> np.ndarray:
    """Contrast with the surroundings, times the rarity of the level in the whole frame."""
    levels = cv2.convertScaleAbs(luma)
    surround = cv2.resize(cv2.medianBlur(_coarse(levels), SURROUND), luma.shape[::-1])
    contrast: np.ndarray = cv2.absdiff(levels, surround).astype(np.float32)
    shares = cv2.calcHist([levels], [0], None, [256], [0, 256]).reshape(1, 256) / luma.size
    alike = 2.5 * LEVEL_BAND * cv2.GaussianBlur(shares, (49, 1), LEVEL_BAND)
    rarity = cv2.LUT(levels, -np.log(0.003 + np.minimum(alike, 0.98)))
    contrast, rarity = (_blurred(plane, blur) for plane in (contrast, rarity))
    return (contrast + 1.5) * (rarity + 0.3)
