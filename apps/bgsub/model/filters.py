"""Neighbourhood operations on planes and masks."""

from functools import cache

import cv2
import numpy as np

from bgsub.model.kernels import f32, inlined

Corners = tuple[float, float, float, float]


@cache
def _square(side: int) -> np.ndarray:
    return np.ones((side, side), np.uint8)


def grow(plane: np.ndarray, radius: int) -> np.ndarray:
    """The largest value within `radius` pixels."""
    return cv2.dilate(plane, _square(2 * radius + 1))


def thin(plane: np.ndarray, radius: int) -> np.ndarray:
    """The smallest value within `radius` pixels."""
    return cv2.erode(plane, _square(2 * radius + 1))


def smooth(plane: np.ndarray, radius: int) -> np.ndarray:
    """The mean within `radius` pixels."""
    return cv2.blur(plane, (2 * radius + 1, 2 * radius + 1))


def lattice(plane: np.ndarray) -> np.ndarray:
    """A few hundred pixels, evenly spread."""
    return cv2.resize(plane, (16, 16), interpolation=cv2.INTER_NEAREST)


def as_mask(condition: np.ndarray) -> np.ndarray:
    return condition.view(np.uint8)


def middle(values: np.ndarray, share: float = 0.5) -> float:
    """The median or another quantile, at a fraction of the cost of `np.median`."""
    index, values = int(share * values.size), values.flatten()
    values.partition(index)
    return values.item(index)


@inlined
def corners(plane: np.ndarray, top: int, bottom: int, left: int, right: int) -> Corners:
    upper, lower = plane[top], plane[bottom]
    return f32(upper[left]), f32(upper[right]), f32(lower[left]), f32(lower[right])


@inlined
def bilinear(values: Corners, down: float, across: float) -> float:
    upper = values[0] + (values[1] - values[0]) * across
    lower = values[2] + (values[3] - values[2]) * across
    return upper + (lower - upper) * down
