"""Learning from a frame: the mean and noise of its background, and for how long objects rest."""

import cv2
import numpy as np

from bgsub.model.background import Background
from bgsub.model.evidence import Comparison
from bgsub.model.grid import NEUTRAL, as_image
from bgsub.model.kernels import f32, pixelwise
from bgsub.model.storage import NOWHERE
from bgsub.model.tuning import (
    FLUTTER,
    LIGHT_RANGE,
    MEAN_MEMORY,
    NOISE_MEMORY,
    OUTLIER,
    RECENT_MEMORY,
    STIR,
    SURE_CHANGE,
    UPDATE_SECONDS,
)


def learn(
    b: Background,
    frame: Comparison,
    clear: np.ndarray,
    stale: np.ndarray,
    rate: float | None,
    stale_rate: float,
) -> np.ndarray:
    """Move the statistics of the `clear` pixels, and the mean of the `stale` ones quickly.

    A `rate` replaces the mean's own. Returns the luma's residual, for the subspace to learn.
    """
    residual, rates, reach = found = np.empty_like(b.mean)
    _follow(
        frame.sample[0], b.expected[0], frame.explained, clear, stale, stale_rate, b.planes, found
    )
    if rate is not None:
        rates[:], reach[:] = np.maximum(clear, stale) * rate, 255
    _move(frame.sample, b.expected, b.light, rates, reach, b.mean)
    return residual


def time_objects(
    background: Background, frame: Comparison, mask: np.ndarray, seconds: float, hold: float
) -> np.ndarray:
    """Absorb what has rested for `hold`, and restore what it hid once that shows again.

    Returns the mask of what must not be learnt: the foreground, and where it has lately stood,
    so that a few missed frames do not lose it. What only swings about the mean, as leaves do, is
    learnt all the same, and so in the end is what never rests and never leaves, such as a screen.
    """
    b, sample, held = background, frame.sample, np.empty_like(mask)
    _remember(
        sample, b.light, cv2.dilate(mask, np.ones((5, 5), np.uint8)), b.mean, b.former, b.expected
    )
    limits = min(hold + 2 * UPDATE_SECONDS, 1e30), min(2 * hold + 10, 1e30)
    if _tick(sample[0], frame.last_luma, mask, seconds, *limits, b.rested, b.covered, held):
        overdue = cv2.dilate((b.rested > limits[0]).view(np.uint8), np.ones((5, 5), np.uint8)) > 0
        image, (gains, offsets) = as_image(sample)[:, overdue], b.light.T[..., None]
        b.expected[:, overdue] = image
        b.mean[:, overdue] = (image - offsets) / np.maximum(gains, 1 / LIGHT_RANGE)
    if cv2.countNonZero(held):
        beyond_swing = cv2.scaleAdd(b.activity, -FLUTTER, cv2.absdiff(b.recent, b.expected[0]))
        held &= cv2.blur(beyond_swing, (7, 7)) > 0
    return held


@pixelwise
def _follow(
    luma: np.ndarray,
    expected: np.ndarray,
    explained: np.ndarray,
    clear: np.ndarray,
    stale: np.ndarray,
    quick: float,
    planes: np.ndarray,
    found: np.ndarray,
) -> None:
    """In three loops, since one over so many arrays would not be vectorised."""
    noise, activity, arrival, recent, age = planes[0], planes[1], planes[2], planes[3], planes[4]
    residual, rates, reach = found[0], found[1], found[2]
    for i in range(len(luma)):
        # The small number keeps a still picture's from sinking to subnormals, which are slow.
        step = f32(luma[i]) + f32(1e-3) - recent[i]
        recent[i] += step / f32(RECENT_MEMORY)
        arrival[i] = min(max(arrival[i], abs(step)), f32(2) * abs(f32(luma[i]) - expected[i]))
        change = min(abs(step), f32(OUTLIER) * (activity[i] + f32(1))) + f32(1e-3)
        activity[i] += (change - activity[i]) / min(age[i] + f32(2), f32(2 * NOISE_MEMORY))
    for i in range(len(luma)):
        usable, bound = f32(clear[i] > stale[i]), f32(OUTLIER) * (noise[i] + f32(1))
        left = min(max(f32(luma[i]) - expected[i] - explained[i], -bound), bound)
        residual[i] = (explained[i] + usable * left) * f32(stale[i] == 0)
        rate = usable / min(age[i] + f32(2), f32(NOISE_MEMORY))
        noise[i] += rate * (abs(left) + f32(1e-3) - noise[i])
    for i in range(len(clear)):
        usual = f32(clear[i]) / min(age[i] + f32(2), f32(MEAN_MEMORY))
        rates[i] = f32(quick) if stale[i] else usual
        reach[i] = f32(255) if stale[i] else f32(OUTLIER) * (noise[i] + f32(1))
        age[i] = min(age[i] + f32(1), f32(1000))


@pixelwise
def _move(
    sample: np.ndarray,
    expected: np.ndarray,
    light: np.ndarray,
    rates: np.ndarray,
    reach: np.ndarray,
    mean: np.ndarray,
) -> None:
    for plane in range(3):
        centre, gain = (
            f32(NEUTRAL * (plane > 0)),
            max(light[2 * plane], light[0], f32(1 / LIGHT_RANGE)),
        )
        now, was, target = sample[plane], expected[plane], mean[plane]
        for i in range(len(rates)):
            step = min(max(f32(now[i]) - centre - was[i] + f32(1e-3), -reach[i]), reach[i])
            target[i] += rates[i] * step / gain


@pixelwise
def _tick(
    luma: np.ndarray,
    last_luma: np.ndarray,
    mask: np.ndarray,
    seconds: float,
    hold: float,
    endless: float,
    rested: np.ndarray,
    covered: np.ndarray,
    held: np.ndarray,
) -> bool:
    """Advance the clocks, and say whether any has passed `hold`."""
    overdue = False
    for i in range(len(mask)):
        resting = (mask[i] != 0) & (abs(f32(luma[i]) - f32(last_luma[i])) <= f32(STIR))
        rested[i] = (rested[i] + f32(seconds)) * f32(resting)
        covered[i] = max(covered[i] + f32(seconds) * (f32(4) * f32(mask[i]) - f32(3)), f32(0))
        held[i] = ((mask[i] != 0) | (covered[i] > f32(0))) & (covered[i] <= f32(endless))
        overdue |= rested[i] > f32(hold)
    return overdue


@pixelwise
def _remember(
    sample: np.ndarray,
    light: np.ndarray,
    mask: np.ndarray,
    mean: np.ndarray,
    former: np.ndarray,
    expected: np.ndarray,
) -> None:
    """Note the mean that an object covers, and put it back once the frame shows it again."""
    for i in range(len(mask)):
        if former[0, i] == NOWHERE:
            for plane in range(3 if mask[i] else 0):
                former[plane, i] = mean[plane, i]
            continue
        from_former = from_mean = f32(0)
        for plane in range(3):
            now = f32(sample[plane, i]) - f32(NEUTRAL * (plane > 0))
            from_former += abs(now - light[2 * plane] * former[plane, i] - light[2 * plane + 1])
            from_mean += abs(now - expected[plane, i])
        for plane in range(3 if from_former < SURE_CHANGE else 0):
            if from_mean > 2 * SURE_CHANGE:
                mean[plane, i] = former[plane, i]
                expected[plane, i] = light[2 * plane] * mean[plane, i] + light[2 * plane + 1]
            former[plane, i] = NOWHERE
