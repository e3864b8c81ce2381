"""Between the source's pixels and the model's coarser ones.

The model has half the source's width at 320x240, a quarter at 720p and 1080p, and an eighth at 4K.
Masks go back to full size along the source's own edges.
"""

import cv2
import numpy as np

from bgsub.model.filters import Corners, bilinear, corners
from bgsub.model.kernels import f32, inlined, kernel
from bgsub.planes import FULL_SIZE_PIXELS, Planes

LEAST_SIDE = 8  # OpenCV takes a tiny array for a scalar, so a tiny frame is padded
EDGE_PULL = 0.43  # how much of a pixel's cover its own contrast can add or take away
FAINT_EDGE = 24.0  # levels; the outline of a fainter object is only interpolated


def as_image(sample: np.ndarray) -> np.ndarray:
    image = sample.astype(np.float32)
    image[1:] -= 128
    return image


class Grid:
    """The model's pixels, each a square of `step` source pixels."""

    def __init__(self, source: tuple[int, ...], detail: str = "normal") -> None:
        self.source = source
        self.step = 1
        # Each doubling of the step serves frames of 8 times as many pixels.
        while source[0] * source[1] > FULL_SIZE_PIXELS * self.step**3:
            self.step *= 2
        if detail == "fine":
            self.step = max(1, self.step // 2)
        self.shape = tuple(max(-(-length // self.step), LEAST_SIDE) for length in source)
        # Shares of the source's height and width by which the model's pixels overhang it.
        self._below, self._right = (
            cells * self.step / length - 1 for cells, length in zip(self.shape, source, strict=True)
        )

    def shrink(self, planes: Planes) -> np.ndarray:
        """A frame as a sample."""
        luma, cb, cr = planes
        present = [luma] if cb is None or cr is None else [luma, cb, cr]
        return np.array([self.shrink_plane(plane) for plane in present])

    def shrink_plane(self, plane: np.ndarray) -> np.ndarray:
        """A plane that covers the frame, at any subsampling, averaged down to the model's size."""
        below, right = round(plane.shape[0] * self._below), round(plane.shape[1] * self._right)
        if below or right:
            plane = cv2.copyMakeBorder(plane, 0, below, 0, right, cv2.BORDER_REPLICATE)
        height, width = self.shape
        # Halving is OpenCV's fastest way to average, by far.
        while plane.shape != self.shape:
            half = (max(plane.shape[1] // 2, width), max(plane.shape[0] // 2, height))
            plane = cv2.resize(plane, half)
        return plane

    def enlarge_plane(self, plane: np.ndarray) -> np.ndarray:
        return cv2.resize(plane, None, fx=self.step, fy=self.step)[
            : self.source[0], : self.source[1]
        ]

    def enlarge_mask(
        self, mask: np.ndarray, behind: np.ndarray, small_luma: np.ndarray, luma: np.ndarray
    ) -> np.ndarray:
        """A 0/255 mask of the source's size.

        Along outlines, a pixel of the source's `luma` goes with the object if it differs from
        the background `behind` by over half as much as the object does.
        """
        if self.step == 1:
            return mask[: self.source[0], : self.source[1]] * np.uint8(255)
        large = np.zeros(self.source, np.uint8)
        luma = np.ascontiguousarray(luma).view()
        luma.flags.writeable = False  # some are, and Numba would compile for both kinds
        _enlarge(mask, behind, small_luma, luma, self.step, large)
        return large


@kernel
def _enlarge(
    mask: np.ndarray,
    behind: np.ndarray,
    small_luma: np.ndarray,
    luma: np.ndarray,
    step: int,
    large: np.ndarray,
) -> None:
    """Draw the squares that lie between the centres of each four of the model's pixels."""
    height, width = mask.shape
    for y in range(height + 1):
        up, down = max(y - 1, 0), min(y, height - 1)
        occupied = False
        for x in range(width):
            occupied |= (mask[up, x] | mask[down, x]) != 0
        if not occupied:
            continue
        top = y * step - step // 2
        rows = range(max(top, 0), min(top + step, large.shape[0]))
        covered = mask[up, 0] + mask[down, 0]
        for x in range(width + 1):
            right = min(x, width - 1)
            before, covered = covered, mask[up, right] + mask[down, right]
            if before + covered == 0:
                continue
            left, start = max(x - 1, 0), x * step - step // 2
            columns = range(max(start, 0), min(start + step, large.shape[1]))
            if before + covered == 4:
                for row in rows:
                    for column in columns:
                        large[row, column] = 255
                continue
            covers = corners(mask, up, down, left, right)
            levels = corners(behind, up, down, left, right)
            peak = _peak(corners(small_luma, up, down, left, right), levels)
            for row in rows:
                for column in columns:
                    below = (f32(row - top) + f32(0.5)) / f32(step)
                    across = (f32(column - start) + f32(0.5)) / f32(step)
                    contrast = abs(f32(luma[row, column]) - bilinear(levels, below, across))
                    pull = f32(EDGE_PULL) * (min(f32(2) * contrast / peak, f32(2)) - f32(1))
                    large[row, column] = 255 * (bilinear(covers, below, across) + pull > f32(0.5))


@inlined
def _peak(now: Corners, behind: Corners) -> float:
    """The object's contrast with the background."""
    peak = f32(FAINT_EDGE)
    for corner in range(4):
        peak = max(peak, abs(now[corner] - behind[corner]))
    return peak
