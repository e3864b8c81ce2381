"""Between the source's pixels and the model's coarser ones.

The model has half the source's width at 320x240, a quarter at 720p and 1080p, and an eighth at 4K.
With fine detail it has twice that.
"""

import cv2
import numpy as np

from bgsub.planes import FULL_SIZE_PIXELS, Planes

LEAST_SIDE = 8  # OpenCV takes a tiny array for a scalar, so a tiny frame is padded
NEUTRAL = 128  # the chroma of grey


def as_image(sample: np.ndarray) -> np.ndarray:
    image = sample.astype(np.float32)
    image[1:] -= NEUTRAL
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
        present = planes[:1] if planes.cb is None or planes.cr is None else planes
        small = type(planes)(*map(self.shrink_plane, present)).full_range()  # type: ignore[arg-type]
        sample = np.empty((3, *self.shape), np.uint8)
        for target, plane in zip(sample, small, strict=True):
            target[:] = NEUTRAL if plane is None else plane
        return sample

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

    def enlarge_mask(self, cover: np.ndarray) -> np.ndarray:
        """A 0/255 mask of the source's size, from how much of each pixel is covered, out of 255."""
        large = np.zeros(self.source, np.uint8)
        left, top, width, height = cv2.boundingRect(cover)
        if width:
            top, left = max(top - 1, 0), max(left - 1, 0)
            part = cover[top : top + height + 2, left : left + width + 2]
            part = cv2.resize(part, None, fx=self.step, fy=self.step)
            target = large[top * self.step :, left * self.step :][: len(part), : part.shape[1]]
            if target.size:
                part = part[: len(target), : target.shape[1]]
                cv2.threshold(part, 127, 255, cv2.THRESH_BINARY, target)
        return large
