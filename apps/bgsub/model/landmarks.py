"""Finding a frame's view: how the camera has shaken, panned or zoomed.

Both pictures are reduced to their *relief*, which a change of light leaves alone. The view is then
fitted by robust Gauss-Newton steps on a few hundred edge pixels. Where those fail, the search
starts again from the coarsest level of a pyramid.
"""

from __future__ import annotations

from functools import partial

import cv2
import numpy as np

from bgsub.model.camera import IDENTITY, displacement
from bgsub.model.filters import bilinear, corners, smooth
from bgsub.model.kernels import f32, inlined, kernel, pixelwise

FINEST_PIXELS = 45_000  # larger planes are halved before they are tracked
COARSEST_SIDE = 20  # pixels
POINTS = 500  # per level, one from each cell of a grid
FAINT = 3.0  # levels; less contrast than this is not stretched
EDGE = 0.06  # least slope of the relief at a useful point
LEAST_COVER = 0.25  # share of the cells that must hold an edge
STRIPED = 0.06  # share of the slopes' energy, roughly, that lies across their main direction
STEEP = 40.0  # Sobel units; no slope counts for more
OUTLIER = 0.4  # a difference of relief that costs half the most
OVERSHOOT = 1.5  # robust weights make every step too short
STEPS = 5  # per level
SETTLED = 0.06  # pixels
SLIGHT = 0.5  # pixels; a smaller motion is left to the thresholds and the subspace
BETTER = 0.9  # a motion must cut the cost to this share
PINNED = 0.15  # if a motion would unseat this share of the points, the camera has not moved

# Costs, as shares of a wrong view's.
EXACT = 0.33  # below this no wider search is made, even if the steps have not settled
MATCHED = 0.45
STILL = 0.6  # below this, a camera that seems still is taken to be
CREDIBLE = 0.7  # above this, a still camera is not believed to have moved
LOST = 0.8

_ASTRAY = np.array([[0.0, 0, 13], [0, 0, 11], [0, 0, 0]])  # added to a view, to make a wrong one


class Landmarks:
    """The edges of a reference plane, to be found again in later frames."""

    def __init__(self, luma: np.ndarray) -> None:
        self._levels: list[_Level] = []
        plane, scale = _pyramid_base(luma)
        if min(plane.shape) < COARSEST_SIDE or _is_striped(plane):
            return
        while min(plane.shape) >= COARSEST_SIDE:
            level = _Level(plane, scale)
            # Edges in a few places only may as well be an object's.
            if level.cover < LEAST_COVER:
                break
            self._levels.append(level)
            plane, scale = cv2.pyrDown(plane), 2 * scale

    def match(self, luma: np.ndarray, guess: np.ndarray) -> tuple[np.ndarray, float]:
        """The view of `luma`, which is `IDENTITY` itself if nothing moved, and how well it fits.

        The fit is 1 or more for a good match, and 0 or less if nothing matches.
        """
        if len(self._levels) < 2:  # edges at one scale alone are noise
            return IDENTITY, 1.0
        view, cost = self._search(luma, guess)
        return view, (LOST - cost) / (LOST - MATCHED)

    def _search(self, luma: np.ndarray, guess: np.ndarray) -> tuple[np.ndarray, float]:
        finest, plane = self._levels[0], _pyramid_base(luma)[0]
        relief = _relief(plane)
        chance = finest.chance(relief, guess)
        still = finest.cost(relief, IDENTITY) / chance
        moving = guess is not IDENTITY
        start = guess if moving and finest.cost(relief, guess) / chance < still else IDENTITY
        view, settled = finest.refine(relief, start, 1)
        # A repeating pattern half matches itself in many places, so a moving camera needs more.
        fitting = still < (EXACT if moving else STILL)
        if settled and fitting and displacement(view, luma.shape) <= SLIGHT:
            return IDENTITY, still
        view, settled = finest.refine(relief, view, STEPS)
        cost = finest.cost(relief, view) / chance
        if cost > (MATCHED if settled and not moving else EXACT):
            # Motion blur leaves the next level's edges, so that level has a say in the cost.
            far, (second, coarse) = self._from_afar(plane, guess)
            far = finest.refine(relief, far, STEPS)[0]
            coarse_chance = second.chance(coarse, guess)
            cost, far_cost, still = (
                (finest.cost(relief, each) / chance + second.cost(coarse, each) / coarse_chance) / 2
                for each in (view, far, IDENTITY)
            )
            if far_cost < cost:
                view, cost = far, far_cost
        moved = cost < BETTER * still and displacement(view, luma.shape) > SLIGHT
        if moved and (moving or cost < CREDIBLE) and not finest.is_pinned(relief, view):
            return view, cost
        return IDENTITY, still

    def _from_afar(
        self, plane: np.ndarray, guess: np.ndarray
    ) -> tuple[np.ndarray, tuple[_Level, np.ndarray]]:
        """The best view at the second level, and that level with the frame's relief there."""
        stages = []
        for level in self._levels[1:]:
            plane = cv2.pyrDown(plane)
            stages.append((level, _relief(plane)))
        level, relief = stages[-1]
        starts = (guess, IDENTITY, level.slide(relief))
        view = min(starts, key=partial(level.cost, relief))
        for level, relief in reversed(stages):
            view = level.refine(relief, view, STEPS)[0]
        return view, stages[0]


class _Level:
    """The reference's edge pixels at one scale. Methods take a frame's relief at that scale."""

    def __init__(self, plane: np.ndarray, scale: int) -> None:
        self._relief, self._scale = _relief(plane), scale
        dx, dy = (cv2.Sobel(self._relief, -1, *order, scale=1 / 8) for order in ((1, 0), (0, 1)))
        slope = cv2.magnitude(dx, dy)
        y, x = _peaks(slope)
        useful = slope[y, x] > EDGE
        self.cover = np.count_nonzero(useful) / len(useful)
        y, x = y[useful], x[useful]
        self._points = np.array([x, y, self._relief[y, x]], np.float32)
        # Steps are solved about the centre, in units of pixels at the frame's edge.
        radius = max(plane.shape) / 2
        middle_x, middle_y = plane.shape[1] / 2, plane.shape[0] / 2
        centring = np.array([[1, 0, -middle_x], [0, 1, -middle_y], [0, 0, radius]]) / radius
        self._step_to_view = OVERSHOOT * centring * [1, 1, scale]
        centred = (centring @ [x, y, np.ones_like(x)]).astype(np.float32)
        self._slopes = np.concatenate([dx[y, x] * centred, dy[y, x] * centred])
        self._damping = 1e-3 * float(np.square(self._slopes).sum()) + 1e-6
        self._errors = np.empty(len(x), np.float32)

    def cost(self, relief: np.ndarray, view: np.ndarray) -> float:
        """From 0, if every point is found, towards 1. It leaves each point's error behind."""
        return _compare(relief, view, self._scale, self._points, self._errors)

    def chance(self, relief: np.ndarray, view: np.ndarray) -> float:
        """The cost of a wrong view."""
        return self.cost(relief, view + _ASTRAY) + 1e-6

    def slide(self, relief: np.ndarray) -> np.ndarray:
        """The best of all shifts by up to a fifth of the frame."""
        dy, dx = (length // 5 for length in relief.shape)
        fits = cv2.matchTemplate(relief, self._relief[dy:-dy, dx:-dx], cv2.TM_CCORR)
        x, y = cv2.minMaxLoc(fits)[3]
        view = IDENTITY.copy()
        view[:2, 2] = (x - dx) * self._scale, (y - dy) * self._scale
        return view

    def is_pinned(self, relief: np.ndarray, view: np.ndarray) -> bool:
        """Whether part of the scene stays put, as a shore does while the water flows."""
        self.cost(relief, IDENTITY)
        seated = np.abs(self._errors) < OUTLIER / 4
        self.cost(relief, view)
        unseated = seated & (np.abs(self._errors) > OUTLIER * 3 / 4)
        return int(np.count_nonzero(unseated)) > PINNED * len(seated)

    def refine(self, relief: np.ndarray, view: np.ndarray, steps: int) -> tuple[np.ndarray, bool]:
        """A better view, and whether it has settled."""
        view, system = view.copy(), np.empty((6, 7))
        for _ in range(steps):
            self.cost(relief, view)
            _normal_equations(self._slopes, self._errors, self._damping, system)
            if _take_step(system, self._step_to_view, view) < SETTLED:
                return view, True
        return view, False


@kernel
def _compare(
    relief: np.ndarray, view: np.ndarray, scale: int, points: np.ndarray, errors: np.ndarray
) -> float:
    """Fill in how the relief differs where the (x, y, value) points land; return the mean cost."""
    height, width = relief.shape
    xx, xy, x0 = f32(view[0, 0]), f32(view[0, 1]), f32(view[0, 2] / scale)
    yx, yy, y0 = f32(view[1, 0]), f32(view[1, 1]), f32(view[1, 2] / scale)
    cost = f32(0)
    for i in range(len(errors)):
        x = xx * points[0, i] + xy * points[1, i] + x0
        y = yx * points[0, i] + yy * points[1, i] + y0
        x, y = min(max(x, f32(0)), f32(width - 1)), min(max(y, f32(0)), f32(height - 1))
        # The bounds are taken again in whole numbers, which even a NaN cannot pass.
        left, top = min(max(int(x), 0), width - 2), min(max(int(y), 0), height - 2)
        found = bilinear(corners(relief, top, top + 1, left, left + 1), y - f32(top), x - f32(left))
        errors[i] = error = found - points[2, i]
        cost += error * error / (error * error + f32(OUTLIER**2))
    return cost / len(errors)


@kernel
def _normal_equations(
    slopes: np.ndarray, errors: np.ndarray, damping: float, system: np.ndarray
) -> None:
    """Fill the upper triangle of [J W Jᵀ + damping | J W e]. The errors become their weights."""
    for row in range(6):
        total = f32(0)
        for i in range(len(errors)):
            total += slopes[row, i] * errors[i] * _weight(errors[i])
        system[row, 6] = total
    for i in range(len(errors)):
        errors[i] = _weight(errors[i])
    for row in range(6):
        for column in range(row, 6):
            total = f32(0)
            for i in range(len(errors)):
                total += slopes[row, i] * slopes[column, i] * errors[i]
            system[row, column] = total
        system[row, row] += damping


@inlined
def _weight(error: float) -> float:
    root = f32(OUTLIER**2) / (f32(OUTLIER**2) + error * error)
    return root * root


@kernel
def _take_step(system: np.ndarray, step_to_view: np.ndarray, view: np.ndarray) -> float:
    """Solve the symmetric system in place, move the view, and return the step's largest part."""
    for pivot in range(6):
        for row in range(pivot + 1, 6):
            for column in range(row, 7):
                system[row, column] -= (
                    system[pivot, row] / system[pivot, pivot] * system[pivot, column]
                )
    step, largest = system[:, 6], 0.0
    for row in range(5, -1, -1):
        for column in range(row + 1, 6):
            step[row] -= system[row, column] * step[column]
        step[row] /= system[row, row]
        largest = max(largest, abs(step[row]))
    for row in range(2):
        across, down = view[row, 0], view[row, 1]
        for column in range(3):
            for k in range(3):
                view[row, column] -= (across * step[k] + down * step[3 + k]) * step_to_view[
                    k, column
                ]
    return largest


def _relief(plane: np.ndarray) -> np.ndarray:
    """Detail, stretched to about ±1 everywhere."""
    relief = cv2.GaussianBlur(plane, (3, 3), 0)
    _stretch(relief, smooth(plane, 3))
    return relief


@pixelwise
def _stretch(plane: np.ndarray, surroundings: np.ndarray) -> None:
    for i in range(len(plane)):
        detail = plane[i] - surroundings[i]
        plane[i] = detail / (abs(detail) + f32(FAINT))


def _pyramid_base(luma: np.ndarray) -> tuple[np.ndarray, int]:
    scale = 1
    while luma.size > FINEST_PIXELS:
        luma, scale = cv2.pyrDown(luma), 2 * scale
    return luma, scale


def _is_striped(plane: np.ndarray) -> bool:
    """Whether edges all run one way, as a swell's do, which leaves motion along them unknown."""
    plane = cv2.GaussianBlur(plane, (5, 5), 0)
    dx, dy = (cv2.Sobel(plane, -1, *order)[3:-3:2, 3:-3:2].ravel() for order in ((1, 0), (0, 1)))
    weight = 1 / (1 + (np.abs(dx) + np.abs(dy)) / STEEP)
    dx, dy = dx * weight, dy * weight
    xx, xy, yy = float(dx @ dx), float(dx @ dy), float(dy @ dy)
    return xx * yy - xy * xy < STRIPED * (xx + yy) ** 2


def _peaks(plane: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Rows and columns of the highest pixel in each cell, away from the border."""
    side = max(1, round((plane.size / POINTS) ** 0.5))
    down, across = ((length - 4) // side for length in plane.shape)
    cells = plane[2 : 2 + down * side, 2 : 2 + across * side].reshape(down, side, across, side)
    y, x = np.divmod(cells.swapaxes(1, 2).reshape(down, across, -1).argmax(axis=2), side)
    y += 2 + side * np.arange(down)[:, None]
    x += 2 + side * np.arange(across)
    return y.ravel(), x.ravel()
