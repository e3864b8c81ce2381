"""Generated clips whose foreground is known exactly."""

from functools import lru_cache

import cv2
import numpy as np

from bgsub.planes import Planes
from bgsub.settings import SCOUT_FRAMES, SCOUT_SECONDS
from bgsub.subtractor import Subtractor

SIZE = (120, 160)
RED = (40, 50, 200)


def scenery(seed=0, size=SIZE):
    """Coloured blotches at several scales, with some hard edges: float BGR, about 50 to 190."""
    rng = np.random.default_rng(seed)
    height, width = size
    image = np.full((height, width, 3), 120, np.float32)
    for cell, tone, tint in ((40, 18, 10), (12, 10, 4), (4, 6, 1)):
        shape = (height // cell + 2, width // cell + 2)
        layer = rng.normal(0, tone, (*shape, 1)) + rng.normal(0, tint, (*shape, 3))
        image += cv2.resize(
            layer.astype(np.float32), (width, height), interpolation=cv2.INTER_CUBIC
        )
    for top, left in rng.integers(0, size, (height * width // 1500, 2)):
        image[top : top + 12, left : left + 18] += rng.choice([-25, 25])
    return image


@lru_cache(maxsize=200)
def _grain(index, shape):
    return np.random.default_rng(index).standard_normal(shape, np.float32)


def shoot(image, index, boxes=(), *, noise=2.0, gain=1.0, colour=RED):
    """(frame, truth): the image with (left, top, side) boxes on it, lit, through a noisy sensor."""
    image, truth = image.copy(), np.zeros(image.shape[:2], bool)
    for left, top, side in boxes:
        box = np.s_[max(top, 0) : max(top + side, 0), max(left, 0) : max(left + side, 0)]
        image[box], truth[box] = colour, True
    grain = noise * _grain(index, image.shape) if noise else 0
    return np.clip(image * gain + grain + 0.5, 0, 255).astype(np.uint8), truth


def crossing(index, side=20):
    """A box that enters from the left at frame 5, and again every 100 frames."""
    return [((index - 5) % 100 * 2 - side, 50, side)]


def leg_before_floor():
    """From frame 80 to 99, something as dark as the furniture hides most of the floor within it."""
    image = scenery()
    image[35:85, 45:100], image[50:70, 60:82] = 40, 160
    legs = [[(56, 50, 20)] if 80 <= i < 100 else [] for i in range(130)]
    return [shoot(image, i, leg, colour=(45, 45, 45)) for i, leg in enumerate(legs)]


def masks_of(clip, *, scouted, fps=25, **options):
    """The masks of a list of (frame, truth), as booleans."""
    model = Subtractor(fps=fps, **options)
    if scouted:
        last = min(len(clip) - 1, int(SCOUT_SECONDS * fps))
        chosen = np.unique(np.linspace(0, last, SCOUT_FRAMES).astype(int))
        model.scout((index / fps, Planes.from_image(clip[index][0])) for index in chosen)
    return np.array([model.apply(frame) for frame, _ in clip]) > 0


def truths_of(clip):
    return np.array([truth for _, truth in clip])


def false_shares(masks, clip):
    """Per frame, the share of the background that is flagged."""
    truths = truths_of(clip)
    return (masks & ~truths).sum(axis=(1, 2)) / (~truths).sum(axis=(1, 2))


def recall(masks, clip):
    truths = truths_of(clip)
    return (masks & truths).sum() / truths.sum()


def f_measure(masks, clip):
    truths = truths_of(clip)
    return 2 * (masks & truths).sum() / (masks.sum() + truths.sum())
