"""For how long each pixel has been foreground, and still."""

import numpy as np

from bgsub.model import camera
from bgsub.model.filters import as_mask, smooth
from bgsub.model.kernels import f32, pixelwise
from bgsub.model.storage import Arrays, take

STIR = 16.0  # levels; a smaller change does not count as movement
FLUTTER_RATE = 0.06  # weight of each look in the running share
FLUTTER = 0.25  # share of the looks at which a fluttering pixel has changed sides


class Flutter:
    """Finds background that has yet to be learnt, such as leaves in a rising wind.

    It keeps swinging through its mean. An object takes a pixel to one side, and stays or passes.
    """

    def __init__(self, shape: tuple[int, ...]) -> None:
        self._side, self._share = np.zeros((2, *shape), np.float32)

    def look(self, residual: np.ndarray, score: np.ndarray) -> None:
        _count_swings(residual, score, self._side, self._share)

    def mask(self) -> np.ndarray:
        return as_mask(smooth(self._share, 3) > FLUTTER)


class Clocks:
    """Seconds per pixel.

    Attributes:
        rested: Spent as foreground since the last movement.
        covered: Spent as foreground, less three times those spent as background.
    """

    def __init__(self, luma: np.ndarray) -> None:
        self.last_seen = luma.copy()
        self.rested = np.zeros_like(luma)
        self.covered = np.zeros_like(luma)

    def arrays(self) -> Arrays:
        return {"last_seen": self.last_seen, "rested": self.rested, "covered": self.covered}

    def restore(self, arrays: Arrays) -> None:
        for name, plane in self.arrays().items():
            plane[:] = take(arrays, name, plane)

    def advance(self, luma: np.ndarray, mask: np.ndarray, seconds: float) -> None:
        _advance(luma, mask, seconds, self.last_seen, self.rested, self.covered)

    def turn(self, view: np.ndarray) -> None:
        self.last_seen = camera.warp(self.last_seen, view)
        self.rested = camera.warp(self.rested, view, 0)
        self.covered = camera.warp(self.covered, view, 0)


@pixelwise
def _count_swings(
    residual: np.ndarray, score: np.ndarray, sides: np.ndarray, share: np.ndarray
) -> None:
    for i in range(len(score)):
        side = f32(score[i] > f32(1)) * (f32(residual[i] > f32(0)) - f32(residual[i] < f32(0)))
        # A share that sank to subnormal numbers would be slow to work with.
        share[i] += f32(FLUTTER_RATE) * (max(f32(side != sides[i]), f32(1e-6)) - share[i])
        sides[i] = side


@pixelwise
def _advance(
    luma: np.ndarray,
    mask: np.ndarray,
    seconds: float,
    last_seen: np.ndarray,
    rested: np.ndarray,
    covered: np.ndarray,
) -> None:
    for i in range(len(mask)):
        now, before = luma[i], last_seen[i]
        resting = (mask[i] != 0) & (abs(now - before) <= f32(STIR))
        last_seen[i] = before if resting else now
        rested[i] = (rested[i] + f32(seconds)) * f32(resting)
        covered[i] = max(covered[i] + f32(seconds) * (f32(4) * f32(mask[i]) - f32(3)), f32(0))
