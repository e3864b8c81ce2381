"""What is known of each pixel, and the frame that it leads one to expect."""

from __future__ import annotations

import cv2
import numpy as np

from bgsub.model import align
from bgsub.model.grid import NEUTRAL, as_image
from bgsub.model.kernels import f32, kernel, pixelwise
from bgsub.model.light import fit_light, plain_light
from bgsub.model.storage import NOWHERE, Arrays, take
from bgsub.model.tuning import LEAST_CHANGE, NOISE_GATE, SURE_CHANGE, TURNED_AGE
from bgsub.settings import TILE

# The kernels of `evidence` and `upkeep` take these by their places.
PLANES = ("noise", "activity", "arrival", "recent", "age", "rested", "covered")


def noise_of(luma: np.ndarray) -> float:
    """A first guess at the noise, from the finest detail of a picture's smoother parts."""
    rows = luma[::4].astype(np.float32)
    return 1 + float(np.quantile(np.abs(np.diff(rows, 2)), 0.3))


class Background:
    """Statistics per pixel, in levels unless stated.

    Attributes:
        mean: An image.
        light: Of the last frame, relative to the mean's.
        expected: The mean in that light.
        former: The mean when an object came to cover it, or `NOWHERE`.
        planes: The next seven, as one array. They are views of it, so change them in place.
        noise: The mean distance of background luma from its prediction.
        activity: The usual distance of luma from `recent`, whatever is in view.
        arrival: The greatest such distance since the pixel last was as expected.
        recent: The luma of the last few updates.
        age: How many updates the pixel has been learnt from.
        rested: Seconds spent as foreground since the last movement.
        covered: Seconds spent as foreground, less three times those spent as background.
        differing: Per tile, the mask of where the last frame is not as expected.
        unlike: The share of that frame's pixels that differ,
        stirred: and of its tiles.
    """

    def __init__(self, image: np.ndarray, noise: float | None = None) -> None:
        self.mean, self.expected = image.copy(), image.copy()
        self.light = plain_light()
        self.former = np.full_like(image, NOWHERE)
        self.planes = np.zeros((len(PLANES), *image.shape[1:]), np.float32)
        self.noise, self.activity, self.arrival, self.recent, self.age = self.planes[:5]
        self.rested, self.covered = self.planes[5:]
        self.noise[:] = self.activity[:] = noise or noise_of(image[0])
        self.recent[:] = image[0]
        self.differing = np.zeros([-(-length // TILE) for length in image.shape[1:]], np.uint8)
        self.unlike = self.stirred = 0.0
        self._changed = np.empty(image.shape[1:], np.uint8)

    @classmethod
    def from_arrays(cls, arrays: Arrays, shape: tuple[int, ...]) -> Background:
        background = cls(take(arrays, "mean", np.empty((3, *shape), np.float32)))
        background.former = take(arrays, "former", background.mean)
        background.planes[:] = np.abs([take(arrays, name, background.noise) for name in PLANES])
        return background

    def arrays(self) -> Arrays:
        planes = dict(zip(PLANES, self.planes, strict=True))
        return {"mean": self.expected, "former": self._former_in(self.light)} | planes

    @property
    def is_young(self) -> bool:
        """Whether it has only just begun, or keeps turning with the camera."""
        return bool(self.age[::4, ::4].mean() < 2 * TURNED_AGE)

    def compare(self, sample: np.ndarray, hidden: np.ndarray) -> None:
        """Take a frame's light, judged outside the `hidden` pixels, and find where it differs."""
        fit_light(self.mean, sample, hidden, self.light)
        self._mark(self._relight(sample) / hidden.size)

    def fill_in(self, sample: np.ndarray, seen: np.ndarray, hidden: np.ndarray) -> None:
        """As `compare`, for a sample that shows only `seen`. The rest becomes as expected."""
        fit_light(self.mean, sample, hidden | (seen ^ 1), self.light)
        self._relight(sample)
        for plane, expected, centre in zip(
            sample, self.expected, (0, NEUTRAL, NEUTRAL), strict=True
        ):
            cv2.copyTo(cv2.convertScaleAbs(expected, beta=centre), seen ^ 1, plane)
        self._changed &= seen
        self._mark(cv2.countNonZero(self._changed) / max(cv2.countNonZero(seen), 1))

    def excuse_warp(self, sample: np.ndarray) -> None:
        """Keep only the tiles that differ by more than a pixel's shift or blur could make them."""
        beyond = np.zeros_like(self._changed)
        for now, was in zip(as_image(sample), self.expected, strict=True):
            beyond |= np.minimum(_outside(now, was), _outside(was, now)) > LEAST_CHANGE
        self._changed &= beyond
        self._mark(self.unlike)

    def adopt_light(self, share: float) -> None:
        """Move the mean towards the frame's light, without changing what is expected. Otherwise
        the gain could sink and the mean's contrast rise, for as long as a camera runs."""
        part = plain_light() + np.float32(share) * (self.light - plain_light())
        self.mean = self.mean * part[:, :1, None] + part[:, 1:, None]
        self.former = self._former_in(part)
        self.light[:, 0] /= part[:, 0]
        self.light[:, 1] -= self.light[:, 0] * part[:, 1]

    def turn(self, view: np.ndarray, sample: np.ndarray) -> None:
        """Move to the view of `sample`, which alone shows what has come into it."""
        fresh = align.covered(view, sample.shape) == 0
        self.mean = align.warp(self.expected, view, cv2.INTER_CUBIC)
        self.light = plain_light()
        self.former.fill(NOWHERE)
        self.planes[:] = align.warp(self.planes, view)
        np.minimum(self.age, TURNED_AGE, out=self.age)
        np.copyto(self.mean, as_image(sample), where=fresh)
        np.copyto(self.recent, sample[0], where=fresh)
        self.age[fresh] = self.rested[fresh] = self.covered[fresh] = 0

    def _mark(self, unlike: float) -> None:
        self.differing.fill(0)
        _mark_tiles(self._changed, np.empty_like(self._changed[0]), self.differing)
        self.unlike, self.stirred = unlike, np.count_nonzero(self.differing) / self.differing.size

    def _former_in(self, light: np.ndarray) -> np.ndarray:
        former = self.former * light[:, :1, None] + light[:, 1:, None]
        former[self.former == NOWHERE] = NOWHERE
        return former

    def _relight(self, sample: np.ndarray) -> int:
        return _expect(self.mean, self.light, sample, self.noise, self.expected, self._changed)


def _outside(plane: np.ndarray, other: np.ndarray) -> np.ndarray:
    """How far each pixel lies outside the range of the other plane's 3x3 around it."""
    around = np.ones((3, 3), np.uint8)
    return np.maximum(plane - cv2.dilate(other, around), cv2.erode(other, around) - plane)


@pixelwise
def _expect(
    mean: np.ndarray,
    light: np.ndarray,
    sample: np.ndarray,
    noise: np.ndarray,
    expected: np.ndarray,
    changed: np.ndarray,
) -> int:
    """Fill in what is expected and which pixels differ from it. Counts those that do."""
    for plane in range(3):
        gain, offset = light[2 * plane], light[2 * plane + 1]
        least = f32(-NEUTRAL * (plane > 0))
        source, target = mean[plane], expected[plane]
        for i in range(len(noise)):
            target[i] = min(max(gain * source[i] + offset, least), least + f32(255))
    count = np.int32(0)
    for i in range(len(noise)):
        blue = abs(f32(sample[1, i]) - f32(NEUTRAL) - expected[1, i])
        red = abs(f32(sample[2, i]) - f32(NEUTRAL) - expected[2, i])
        change = max(abs(f32(sample[0, i]) - expected[0, i]), (blue + red) / f32(2))
        differs = change > min(f32(NOISE_GATE) * noise[i] + f32(LEAST_CHANGE), f32(SURE_CHANGE))
        changed[i] = differs
        count += np.int32(differs)
    return int(count)


@kernel
def _mark_tiles(changed: np.ndarray, found: np.ndarray, tiles: np.ndarray) -> None:
    """Mark the tiles that hold a 2x2 square of changed pixels. `found` is a row to work in."""
    height, width = changed.shape
    for top in range(0, height - 1, TILE):
        found[:] = 0
        for y in range(top, min(top + TILE, height - 1)):
            upper, lower = changed[y], changed[y + 1]
            for x in range(width - 1):
                found[x] |= upper[x] & upper[x + 1] & lower[x] & lower[x + 1]
        for x in range(width - 1):
            tiles[top // TILE, x // TILE] |= found[x]
