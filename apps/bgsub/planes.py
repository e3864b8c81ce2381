"""A frame as a decoder leaves it: luma and chroma planes."""

from __future__ import annotations

from typing import Any, NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

FULL_SIZE_PIXELS = 60_000  # the model halves larger frames, so their chroma may be halved too

Plane = NDArray[np.uint8]


class Planes(NamedTuple):
    """Upright 8-bit planes, to be read and never written. Rows may be padded.

    Chroma is at any subsampling, or None for grey. Levels span the full range, 0 to 255.
    """

    luma: Plane
    cb: Plane | None = None
    cr: Plane | None = None

    @classmethod
    def from_image(cls, image: NDArray[np.generic]) -> Planes:
        """Convert an 8-bit image as OpenCV holds it: grey, BGR or BGRA."""
        channels = image.shape[2] if image.ndim == 3 else 1
        if image.dtype != np.uint8 or image.ndim not in (2, 3) or channels not in (1, 3, 4):
            raise ValueError(
                "a frame must be uint8, and grey, BGR or BGRA; "
                f"got {image.dtype} of shape {image.shape}"
            )
        if image.size == 0:
            raise ValueError(f"a frame must have pixels; got shape {image.shape}")
        pixels: NDArray[Any] = image.view(np.uint8)
        if channels == 1:
            return cls(np.ascontiguousarray(pixels.reshape(image.shape[:2])))
        luma: NDArray[Any] = cv2.cvtColor(pixels, cv2.COLOR_BGR2GRAY)
        if luma.size > FULL_SIZE_PIXELS:
            pixels = cv2.resize(pixels, [-(-length // 2) for length in luma.shape[::-1]])
        _, cr, cb = cv2.split(cv2.cvtColor(pixels, cv2.COLOR_BGR2YCrCb))
        return cls(luma, cb.view(np.uint8), cr.view(np.uint8))

    def full_range(self) -> Planes:
        return self


class VideoPlanes(Planes):
    """Planes as most video stores them: luma from 16 to 235, and chroma from 16 to 240."""

    __slots__ = ()

    def full_range(self) -> Planes:
        luma, cb, cr = self
        chroma = [_stretched(plane, 128, 128, 224) for plane in (cb, cr) if plane is not None]
        return Planes(_stretched(luma, 16, 0, 219), *chroma)


def _stretched(plane: Plane, level: int, becomes: int, span: int) -> Any:
    gain = 255 / span
    return cv2.addWeighted(plane, gain, plane, 0, becomes - gain * level)
