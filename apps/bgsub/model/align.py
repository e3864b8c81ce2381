"""Following a camera that shakes, pans or zooms.

A *view* is a 3x3 affine matrix that takes the background's pixels to a frame's. A camera that has
not moved has the view `IDENTITY`, the very object, so that `is` tells when no warp is needed.

Both pictures are reduced to their detail, which a change of light leaves alone. Landmarks of the
background are followed by Lucas-Kanade flow, and the view that most of them agree on is kept if it
fits the whole picture better than no motion does.
"""

from functools import cached_property

import cv2
import numpy as np

from bgsub.model import tuning

IDENTITY = np.eye(3)
_WINDOW = (11, 11)  # around a landmark
_LEAST_LANDMARKS = 8


def inverse(view: np.ndarray) -> np.ndarray:
    return view if view is IDENTITY else cv2.invert(view)[1]


def displacement(view: np.ndarray, shape: tuple[int, ...]) -> float:
    """The furthest that a view moves any pixel, as a length along either axis."""
    height, width = shape[-2:]
    corners = [[0, width, 0, width], [0, 0, height, height], [1, 1, 1, 1]]
    return float(np.abs((view - IDENTITY) @ corners).max())


def has_turned(view: np.ndarray, shape: tuple[int, ...], share: float) -> bool:
    """Whether a view moves some pixel by more than this share of the frame's side."""
    return view is not IDENTITY and displacement(view, shape) > share * max(shape[-2:])


def warp(planes: np.ndarray, view: np.ndarray, method: int = cv2.INTER_LINEAR) -> np.ndarray:
    """Move each pixel p, of a plane or a stack, to `view @ p`. What enters copies the border."""
    if view is IDENTITY:
        return planes
    if planes.ndim == 3:
        return np.stack([warp(plane, view, method) for plane in planes])
    return cv2.warpAffine(planes, view[:2], planes.shape[::-1], None, method, cv2.BORDER_REPLICATE)


def covered(view: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """The mask of the pixels that `warp` has a source for."""
    inside = np.ones(shape[-2:], np.uint8)
    if view is IDENTITY:
        return inside
    moved = cv2.warpAffine(inside, view[:2], inside.shape[::-1], flags=cv2.INTER_NEAREST)
    return cv2.erode(moved, inside[:3, :3])  # interpolation reaches a pixel further


class Aligner:
    """Finds the views of frames, against the luma of a background."""

    def __init__(self, luma: np.ndarray) -> None:
        self._luma = luma
        self._at_rest = 0.0  # the misfit when the landmarks were last seen to stay
        halvings = 0
        while luma.size > tuning.ALIGNED_PIXELS * 4**halvings:
            halvings += 1
        self._halvings = halvings
        self._shrink = np.diag([0.5**halvings, 0.5**halvings, 1])

    def find(self, luma: np.ndarray, guess: np.ndarray) -> tuple[np.ndarray, float]:
        """A frame's view, and its misfit: 0 if all detail is the same, about 1 if none is."""
        detail = self._detail_of(luma)
        chance = max(cv2.norm(self._detail[3:, 5:], detail[:-3, :-5], cv2.NORM_L1), 1)
        chance /= max(detail[3:, 5:].size, 1)
        view, still = IDENTITY, self._misfit(detail, IDENTITY) / chance
        if (still * tuning.BETTER < self._at_rest and guess is IDENTITY) or self._landmarks is None:
            return view, still
        misfit = still
        start = self._shrink @ guess @ inverse(self._shrink)
        for afar in (False, True):
            found = self._follow(detail, self._slide(detail) if afar else start, guess is IDENTITY)
            if found is IDENTITY:
                self._at_rest = still
                return IDENTITY, still
            if found is not None and (cost := self._misfit(detail, found) / chance) < misfit:
                view, misfit = found, cost
            if misfit < (tuning.MATCHED + tuning.LOST) / 2:
                break
        if misfit > min(tuning.BETTER * still, tuning.LOST):
            return IDENTITY, still
        return inverse(self._shrink) @ view @ self._shrink, misfit

    @cached_property
    def _detail(self) -> np.ndarray:
        return self._detail_of(self._luma)

    @cached_property
    def _landmarks(self) -> np.ndarray | None:
        """The best corner of each cell, if there are enough. Stripes, as of a swell, have none."""
        side = max(4, round((self._detail.size / tuning.LANDMARKS) ** 0.5))
        down, across = (length // side for length in self._detail.shape)
        if min(self._detail.shape) < 2 * _WINDOW[0]:
            return None
        corner = cv2.cornerMinEigenVal(self._detail, 7)
        corner[:4] = corner[-4:] = corner[:, :4] = corner[:, -4:] = 0
        cells = corner[: down * side, : across * side].reshape(down, side, across, side)
        y, x = np.divmod(cells.swapaxes(1, 2).reshape(down, across, -1).argmax(axis=2), side)
        y, x = y + side * np.arange(down)[:, None], x + side * np.arange(across)
        points = np.stack([x, y], axis=2)[corner[y, x] > (tuning.FAINT / 64) ** 2]
        return points.astype(np.float32) if len(points) >= 2 * _LEAST_LANDMARKS else None

    def _detail_of(self, luma: np.ndarray) -> np.ndarray:
        """Local contrast as uint8 about 128, stretched alike everywhere."""
        for _ in range(self._halvings):
            luma = cv2.pyrDown(luma)
        luma = luma.astype(np.float32)
        detail = cv2.GaussianBlur(luma, (3, 3), 0) - cv2.blur(luma, (13, 13))
        return cv2.convertScaleAbs(detail / (np.abs(detail) + 4 * tuning.FAINT), None, 127, 128)

    def _misfit(self, detail: np.ndarray, view: np.ndarray) -> float:
        if view is IDENTITY:
            return cv2.norm(self._detail, detail, cv2.NORM_L1) / detail.size
        back = inverse(view)
        seen = covered(back, detail.shape)
        if 2 * cv2.countNonZero(seen) < seen.size:
            return np.inf
        return cv2.mean(cv2.absdiff(self._detail, warp(detail, back)), seen)[0]

    def _follow(self, detail: np.ndarray, start: np.ndarray, was_still: bool) -> np.ndarray | None:
        """The view that the landmarks agree on, from a start near it."""
        points = self._landmarks
        assert points is not None
        moved, found, _ = cv2.calcOpticalFlowPyrLK(
            self._detail,
            detail,
            points,
            cv2.transform(points[None], start[:2])[0],
            winSize=_WINDOW,
            maxLevel=2,
            criteria=(cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 10, 0.02),
            flags=cv2.OPTFLOW_USE_INITIAL_FLOW,
        )
        points, moved = points[found.ravel() > 0], moved[found.ravel() > 0]
        if len(points) < _LEAST_LANDMARKS:
            return None
        stayed = np.abs(moved - points).max(axis=1) < tuning.SLIGHT
        matrix, agreed = cv2.estimateAffine2D(
            points, moved, ransacReprojThreshold=3 * tuning.SLIGHT, maxIters=100, refineIters=5
        )
        if matrix is None or agreed.sum() < _LEAST_LANDMARKS:
            return None
        view = np.vstack([matrix, IDENTITY[2]])
        # Part of the scene stays put, as a shore does while the water flows.
        pinned = was_still and np.mean(stayed & (agreed.ravel() == 0)) > tuning.PINNED
        if pinned or displacement(view, detail.shape) < tuning.SLIGHT:
            return IDENTITY
        return view if np.abs(matrix[:, :2] - IDENTITY[:2, :2]).max() < 0.25 else None

    def _slide(self, detail: np.ndarray) -> np.ndarray:
        """The best of all shifts by up to a quarter of the frame."""
        before, now = (cv2.pyrDown(plane) - np.float32(128) for plane in (self._detail, detail))
        dy, dx = (length // 4 for length in now.shape)
        x, y = cv2.minMaxLoc(cv2.matchTemplate(now, before[dy:-dy, dx:-dx], cv2.TM_CCORR))[3]
        return np.array([[1.0, 0, 2 * (x - dx)], [0, 1, 2 * (y - dy)], [0, 0, 1]])
