"""Moving planes between the model's view and a frame's.

A *view* is a 3x3 affine matrix that takes the model's pixels to a frame's. A camera that has not
moved has the view `IDENTITY`, the very object, so that `is` tells when no warp is needed.
"""

import cv2
import numpy as np

from bgsub.model.kernels import f32, kernel

DRIFT = 0.08  # share of the frame's side
OVERHANG = 0.16  # pixels by which a source may lie outside the plane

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
    moved = np.empty_like(image)
    for plane, target in zip(image, moved, strict=True):
        cv2.warpAffine(plane, view[:2], plane.shape[::-1], target, borderMode=cv2.BORDER_REPLICATE)
    return moved


def entering(view: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """The mask of the pixels that `warp` has no source for."""
    mask = np.empty(shape[-2:], np.uint8)
    _mark_outside(inverse(view), mask)
    return mask


@kernel
def _mark_outside(view: np.ndarray, mask: np.ndarray) -> None:
    height, width = mask.shape
    middle_x, middle_y = (width - 1) / 2, (height - 1) / 2
    xx, yx = f32(view[0, 0]), f32(view[1, 0])
    for y in range(height):
        x0, y0 = (
            f32(view[0, 1] * y + view[0, 2] - middle_x),
            f32(view[1, 1] * y + view[1, 2] - middle_y),
        )
        for x in range(width):
            column = f32(np.int32(x))
            beside = abs(xx * column + x0) > f32(middle_x + OVERHANG)
            mask[y, x] = beside | (abs(yx * column + y0) > f32(middle_y + OVERHANG))
