"""Moving planes between the model's view and a frame's.

A *view* is a 3x3 affine matrix that takes the model's pixels to a frame's. A camera that has not
moved has the view `IDENTITY`, the very object, so that `is` tells when no warp is needed.
"""

import cv2
import numpy as np

DRIFT = 0.08  # share of the frame's side

IDENTITY = np.eye(3)


def inverse(view: np.ndarray) -> np.ndarray:
    return cv2.invert(view)[1]


def displacement(view: np.ndarray, shape: tuple[int, ...]) -> float:
    """The furthest that a view moves any pixel, along either axis."""
    height, width = shape[-2:]
    (xx, xy, x), (yx, yy, y), _ = view.tolist()
    axes = ((xx - 1) * width / 2, xy * height / 2, x), (yx * width / 2, (yy - 1) * height / 2, y)
    return max(abs(across + down + shift) + abs(across) + abs(down) for across, down, shift in axes)


def has_drifted(view: np.ndarray, shape: tuple[int, ...]) -> bool:
    """Whether the camera has turned so far that the reference should follow it."""
    return view is not IDENTITY and displacement(view, shape) > DRIFT * max(shape[-2:])


def warp(plane: np.ndarray, view: np.ndarray, outside: float | None = None) -> np.ndarray:
    """Move each pixel p to `view @ p`. What enters is `outside`, or else a copy of the border."""
    border = cv2.BORDER_REPLICATE if outside is None else cv2.BORDER_CONSTANT
    return cv2.warpAffine(
        plane, view[:2], plane.shape[::-1], borderMode=border, borderValue=[outside or 0]
    )


def warp_image(image: np.ndarray, view: np.ndarray) -> np.ndarray:
    return np.array([warp(plane, view) for plane in image])


def entering(view: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """The mask of the pixels that `warp` has no source for."""
    return (warp(np.zeros(shape[-2:], np.uint8), view, 255) > 40).view(np.uint8)
