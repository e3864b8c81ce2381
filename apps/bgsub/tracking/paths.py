"""What a track has done: how far it went, which lines it crossed, and which zones it was in."""

from __future__ import annotations

import math
from dataclasses import dataclass, field
from typing import NamedTuple

import cv2
import numpy as np

from bgsub.tracking.linking import Sighting
from bgsub.tracking.marks import Marks, Shape

JITTER, LEAST_MOVE = 0.1, 1.0  # of a track's size, and pixels: the shortest stride
STRIDE, TRAIL_SECONDS = 0.7, 0.6  # or this share of the way gone in about this time, if longer
CLEARANCE, LEAST_CLEARANCE = 0.15, 2.0  # sizes, and pixels, past a line or out of a zone
RETURN_SECONDS = 0.6  # to cross back sooner is a fault of the mask


class Crossing(NamedTuple):
    line: str
    track: int
    frame: int  # the first on the far side
    seconds: float
    direction: str


@dataclass(slots=True)
class Tally:
    """A track's totals in one clip."""

    start_frame: int
    end_frame: int
    start_seconds: float
    end_seconds: float
    start_x: float
    start_y: float
    x: float  # where its last whole stride ended
    y: float
    trail_x: float  # the running mean of its position
    trail_y: float
    frames: int = 0
    distance: float = 0.0
    stride: float = 0.0  # pixels from there, which `distance` includes
    peak_area: int = 0
    zones: dict[str, list[float]] = field(default_factory=dict)  # entries, seconds, first seconds


@dataclass(slots=True)
class Whereabouts:
    """Where a track is, in terms of the lines and zones."""

    x: float
    y: float
    sides: dict[str, bool] = field(default_factory=dict)  # of each line, when last clear of it
    passed: dict[str, Crossing | None] = field(default_factory=dict)  # since then, if on balance
    inside: list[str] = field(default_factory=list)  # the zones that it has not clearly left


def add_step(tally: Tally, sighting: Sighting, frame: int) -> float:
    """Bring the totals up to this frame. Returns the change in the distance.

    What travels is measured in longer strides than what potters, so that its sway adds little.
    """
    track = sighting.track
    tally.end_frame, tally.end_seconds, tally.frames = frame, track.last, tally.frames + 1
    tally.peak_area = max(tally.peak_area, int(track.area))
    step = math.hypot(track.x - tally.x, track.y - tally.y)
    dx, dy = track.x - tally.trail_x, track.y - tally.trail_y
    gain = 1 - math.exp(-sighting.elapsed / TRAIL_SECONDS)
    tally.trail_x, tally.trail_y = tally.trail_x + gain * dx, tally.trail_y + gain * dy
    added, tally.stride = step - tally.stride, step
    if step >= max(LEAST_MOVE, JITTER * track.size, min(STRIDE * math.hypot(dx, dy), track.size)):
        tally.x, tally.y, tally.stride = track.x, track.y, 0.0
    tally.distance += added
    return added


def hold(held: list[Crossing], crossing: Crossing) -> None:
    """Add a crossing to those of a track that are not yet reported. Straight back undoes one."""
    last = next((one for one in reversed(held) if one.line == crossing.line), None)
    is_back = last is not None and last.direction != crossing.direction
    if last is not None and is_back and crossing.seconds - last.seconds < RETURN_SECONDS:
        held.remove(last)
    else:
        held.append(crossing)


class Tripwires:
    """Follows tracks over the lines and through the zones."""

    def __init__(self, marks: Marks) -> None:
        self._lines = marks.lines
        # Marks run between pixels, and positions are those of pixels' centres.
        self._zones = [(name, np.array(points, np.float32) - 0.5) for name, points in marks.zones]

    def follow(
        self, place: Whereabouts, tally: Tally, sighting: Sighting, frame: int, period: float
    ) -> list[Crossing]:
        """Move `place` to this sighting. Returns the crossings that are now certain."""
        track, crossings = sighting.track, []
        clearance = max(LEAST_CLEARANCE, CLEARANCE * track.size)
        for name, ends in self._lines:
            (before, was_along), (now, along) = (
                _locate(ends, place.x, place.y),
                _locate(ends, track.x, track.y),
            )
            if (before > 0) != (now > 0) and 0 <= was_along + (along - was_along) * before / (
                before - now
            ) <= 1:
                crossing = Crossing(
                    name, track.number, frame, track.last, _direction(ends, now > 0)
                )
                place.passed[name] = None if place.passed.get(name) else crossing
            if abs(now) >= clearance:
                passed = place.passed.pop(name, None)
                if passed and place.sides.get(name, now > 0) != (now > 0):
                    crossings.append(passed._replace(direction=_direction(ends, now > 0)))
                place.sides[name] = now > 0
        for name, polygon in self._zones:
            depth = cv2.pointPolygonTest(polygon, (track.x, track.y), True)
            if depth >= 0:
                visits = tally.zones.setdefault(name, [0, 0.0, track.last])
                if name in place.inside:
                    visits[1] += sighting.elapsed
                else:
                    place.inside.append(name)
                    visits[0] += 1
                    visits[1] += period
            elif depth < -clearance and name in place.inside:
                place.inside.remove(name)
        place.x, place.y = track.x, track.y
        return crossings


def _locate(ends: Shape, x: float, y: float) -> tuple[float, float]:
    """A point's signed distance from a line, and how far along it lies, from 0 to 1."""
    (x0, y0), (x1, y1) = ends
    dx, dy, x, y = x1 - x0, y1 - y0, x + 0.5 - x0, y + 0.5 - y0
    length = math.hypot(dx, dy)
    return (dx * y - dy * x) / length, (dx * x + dy * y) / length**2


def _direction(ends: Shape, is_positive: bool) -> str:
    """The way on the screen to one side of a line, whichever end was given first."""
    (x0, y0), (x1, y1) = ends
    if abs(x1 - x0) >= abs(y1 - y0):
        return "down" if is_positive == (x1 > x0) else "up"
    return "left" if is_positive == (y1 > y0) else "right"
