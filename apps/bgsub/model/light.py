"""Changes of light or exposure over the whole frame, as a gain and an offset.

A line is fitted through a few hundred patches of the background and the frame, leaving out those
that disagree with it. Red, green and blue clip one by one, as a camera's do.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from bgsub.model.kernels import f32, inlined, kernel, pixelwise

SAMPLES = 600
PATCH = 5  # pixels along a sample's side
TRIALS = 48
GAINS = (0.3, 3.0)
TOLERANCE = 5.0  # levels
CONTENT = 0.7  # share of the samples that, if they follow the last light, spare a search
LEAST_SHOWN = 0.15  # share of the frame that a fit needs
SUPPORT = 0.45  # share of the samples that must follow a new light,
MAJORITY = 1.2  # and how many times more than follow the last one
FLAT = 5.0  # levels; where the scene has less contrast, the slope tends to that of a pure gain
BRIGHTER = 1.05  # a smaller gain clips too little to change a colour
WHITE = 255.0
BLOWN = 245.0  # levels; noise and codecs leave what was clipped a little below white

_PICKS = np.random.default_rng(0).random((2, TRIALS))


class Light(NamedTuple):
    gain: float = 1.0
    offset: float = 0.0

    @property
    def white(self) -> float:
        """The level that white has in this light, were it not clipped."""
        return self.gain * WHITE + self.offset

    def distance(self, other: Light) -> float:
        """The most, in levels, by which a pixel differs between the two lights."""
        return max(abs(self.offset - other.offset), abs(self.white - other.white))

    def on(self, image: np.ndarray) -> np.ndarray:
        """A new image: this one as it looks in this light."""
        lit = np.empty_like(image)
        _light(image, self.gain, self.offset, lit)
        return lit

    def off(self, image: np.ndarray) -> np.ndarray:
        """A new image: this one with this light undone. It may be brighter than white."""
        unlit = image / np.float32(self.gain)
        unlit[0] -= np.float32(self.offset / self.gain)
        return unlit


def blown(image: np.ndarray) -> np.ndarray:
    """The mask of the pixels whose red, green or blue may have been clipped."""
    mask = np.empty(image.shape[1:], np.uint8)
    _mark_blown(image, mask)
    return mask


def fit_light(reference: np.ndarray, image: np.ndarray, last: Light, hidden: np.ndarray) -> Light:
    """The light under which most of `reference` looks like `image`, or else `last`."""
    stride = max(1, round((hidden.size / SAMPLES) ** 0.5))
    count = -(-hidden.shape[0] // stride) * -(-hidden.shape[1] // stride)
    samples = np.empty((2, count), np.float32)
    # Clipped highlights would flatten the line, so they count only where there is little else.
    shown = _sample(reference, image, hidden, stride, BLOWN, samples)
    if shown <= 2 * LEAST_SHOWN * count:
        shown = _sample(reference, image, hidden, stride, 10 * WHITE, samples)
    if shown < LEAST_SHOWN * count:
        return last
    x, y = samples[0, :shown], samples[1, :shown]
    support, gain, offset = _refit(x, y, *last)
    if support < CONTENT:
        best = max(_refit(x, y, *trial) for trial in _trials(x, y))
        if best[0] >= max(SUPPORT, MAJORITY * support):
            _, gain, offset = best
    return Light(gain, offset) if GAINS[0] <= gain <= GAINS[1] else last


def _trials(x: np.ndarray, y: np.ndarray) -> list[tuple[float, float]]:
    """Lines through two samples each; every other one is a pure gain, through the origin."""
    first, second = (_PICKS * len(x)).astype(int)
    x0, y0 = x[second], y[second]
    x0[::2] = y0[::2] = 0
    gains = np.clip((abs(y[first] - y0) + 1) / (abs(x[first] - x0) + 1), *GAINS)
    return list(zip(gains.tolist(), (y[first] - gains * x[first]).tolist(), strict=True))


@kernel
def _refit(x: np.ndarray, y: np.ndarray, gain: float, offset: float) -> tuple[float, float, float]:
    """The share of the samples near a line, and their own gain and offset; a gain of 0 if few."""
    near = used = sum_x = sum_y = sum_xx = sum_xy = 0.0
    for i in range(len(x)):
        agrees = abs(min(gain * x[i] + offset, WHITE) - y[i]) < TOLERANCE
        weight = 1.0 if agrees & (y[i] > 1) & (y[i] < WHITE - 1) else 0.0
        near += agrees
        used += weight
        sum_x += weight * x[i]
        sum_y += weight * y[i]
        sum_xx += weight * x[i] * x[i]
        sum_xy += weight * x[i] * y[i]
    if used < LEAST_SHOWN * len(x):
        return near / len(x), 0.0, 0.0
    mean_x, mean_y = sum_x / used, sum_y / used
    covariance = sum_xy / used - mean_x * mean_y + FLAT**2 * mean_y / max(mean_x, 1e-3)
    gain = covariance / (sum_xx / used - mean_x * mean_x + FLAT**2)
    return near / len(x), gain, mean_y - gain * mean_x


@kernel
def _sample(
    reference: np.ndarray,
    image: np.ndarray,
    hidden: np.ndarray,
    stride: int,
    brightest: float,
    samples: np.ndarray,
) -> int:
    """List both lumas of the patches that are neither hidden nor too bright; return how many."""
    height, width = hidden.shape
    count = 0
    for y in range(0, height, stride):
        for x in range(0, width, stride):
            if hidden[y, x] or max(_peak(reference, y, x), _peak(image, y, x)) > brightest:
                continue
            top = np.uint32(min(max(y - PATCH // 2, 0), height - PATCH))
            left = np.uint32(min(max(x - PATCH // 2, 0), width - PATCH))
            before = now = f32(0)
            for down in range(PATCH):
                for across in range(PATCH):
                    before += reference[0, top + down, left + across]
                    now += image[0, top + down, left + across]
            samples[0, count], samples[1, count] = before / PATCH**2, now / PATCH**2
            count += 1
    return count


@kernel
def _mark_blown(image: np.ndarray, mask: np.ndarray) -> None:
    for y in range(mask.shape[0]):
        for x in range(mask.shape[1]):
            mask[y, x] = _peak(image, y, x) > BLOWN


@pixelwise
def _light(image: np.ndarray, gain: float, offset: float, lit: np.ndarray) -> None:
    gain, offset, white = f32(gain), f32(offset), f32(WHITE)
    glaring = False
    for i in range(image.shape[1]):
        luma = gain * image[0, i] + offset
        glaring |= luma > f32(BRIGHTER * WHITE)
        lit[0, i] = min(max(luma, f32(0)), white)
    if len(image) == 1:
        return
    if gain <= BRIGHTER and not glaring:
        for i in range(image.shape[1]):
            lit[1, i], lit[2, i] = gain * image[1, i], gain * image[2, i]
        return
    for i in range(image.shape[1]):
        red, green, blue = _rgb(gain * image[0, i] + offset, gain * image[1, i], gain * image[2, i])
        red, green, blue = min(red, white), min(green, white), min(blue, white)
        luma = f32(0.299) * red + f32(0.587) * green + f32(0.114) * blue
        lit[0, i] = max(luma, f32(0))
        lit[1, i], lit[2, i] = (blue - luma) / f32(1.772), (red - luma) / f32(1.402)


@inlined
def _peak(image: np.ndarray, y: int, x: int) -> float:
    """The brightest of a pixel's primaries."""
    if len(image) == 1:
        return image[0, y, x]
    red, green, blue = _rgb(image[0, y, x], image[1, y, x], image[2, y, x])
    return max(red, green, blue)


@inlined
def _rgb(luma: float, cb: float, cr: float) -> tuple[float, float, float]:
    """By BT.601."""
    return luma + f32(1.402) * cr, luma - f32(0.344) * cb - f32(0.714) * cr, luma + f32(1.772) * cb
