"""Things that move: how they look, where they go, and what they cast."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache

import cv2
import numpy as np
from numpy.random import Generator

from data.scenes.textures import Size, between, colour, noise, rough, surface

POSES = 6
PARTS = 5

Pose = Callable[[int], np.ndarray]  # square, float32: BGR times cover, and cover
Draw = Callable[[np.ndarray, float], None]  # numbers the parts on a square canvas, at a phase


def _points(canvas: np.ndarray, points: object) -> np.ndarray:
    return np.rint(np.asarray(points) * len(canvas)).astype(np.int32)


def _limb(canvas: np.ndarray, start: object, end: object, width: float, part: int) -> None:
    ends = _points(canvas, [start, end]).tolist()
    cv2.line(canvas, ends[0], ends[1], (part,), max(1, round(width * len(canvas))))


def _walker(rng: Generator) -> Draw:
    girth, stride, hip = rng.uniform(0.16, 0.32), rng.uniform(0.02, 0.2), rng.uniform(0.5, 0.65)

    def draw(canvas: np.ndarray, phase: float) -> None:
        swing = stride * np.sin(phase)
        for side in (-1, 1):
            x = 0.5 + side * girth / 4
            _limb(canvas, (x, hip), (x + side * swing, 0.94), girth / 2.3, 1)
            _limb(
                canvas,
                (x + side * girth / 4, 0.25),
                (x + side * (girth / 3 - swing), 0.54),
                0.06,
                3,
            )
        _limb(canvas, (0.5, 0.17 + girth / 2), (0.5, hip - girth / 3), girth, 2)
        _limb(canvas, (0.5, 0.09), (0.5, 0.12), 0.13, 4)
        _limb(canvas, (0.49, 0.07), (0.5, 0.07), 0.11, 5)

    return draw


def _vehicle(rng: Generator) -> Draw:
    height, roof, slope = rng.uniform(0.3, 0.85), rng.uniform(0.05, 0.3), rng.uniform(0, 0.15)
    top = 0.94 - height
    belt, pane = top + height * rng.uniform(0.15, 0.5), rng.uniform(0.1, 0.8)

    def draw(canvas: np.ndarray, phase: float) -> None:
        cabin = [(roof, belt), (roof + slope, top), (1 - roof - slope, top), (1 - roof, belt)]
        body = [(0.02, 0.88), (0.04, belt + 0.03), *cabin, (0.96, belt + 0.03), (0.98, 0.88)]
        cv2.fillPoly(canvas, [_points(canvas, body)], (1,))
        window = (np.array(cabin) - (0.5, belt)) * (0.85, pane) + (0.5, belt)
        cv2.fillPoly(canvas, [_points(canvas, window)], (2,))
        _limb(canvas, (0.05, 0.86), (0.95, 0.86), 0.05, 3)
        for x in (0.2, 0.8):
            _limb(canvas, (x, 0.89), (x, 0.9), 0.15, 4)
            _limb(canvas, (x - 0.04, belt + 0.1), (x + 0.04, belt + 0.1), 0.05, 5)

    return draw


def _creature(rng: Generator) -> Draw:
    """A body of a few lumps, some of which swing, and perhaps legs or a tail."""
    count, flat = rng.integers(1, 7), rng.uniform(0.3, 1)
    ends = 0.5 + rng.uniform(-0.25, 0.25, (count + 4, 2, 2)) * (1, flat)
    widths = np.append(rng.uniform(0.15, 0.45, count) * flat, rng.uniform(0.02, 0.09, 4))
    ends[count:, 1] = 0.5 + (ends[count:, 1] - 0.5) * 1.7
    swings, parts = (
        rng.normal(0, between(rng, 0.002, 0.04), ends.shape),
        rng.integers(1, 6, len(ends)),
    )
    shown = count + rng.integers(5)

    def draw(canvas: np.ndarray, phase: float) -> None:
        for index in range(shown):
            start, end = ends[index] + swings[index] * np.sin(phase + index)
            _limb(canvas, start, end, widths[index], int(parts[index]))

    return draw


def _sprig(rng: Generator) -> Draw:
    """Something ragged, with gaps: a branch that is carried, a bicycle, a flock."""
    count, leaf = int(between(rng, 8, 120)), between(rng, 0.3, 1)
    starts = 0.5 + np.clip(rng.normal(0, 0.17, (count, 2)), -0.38, 0.38)
    ends, parts = starts + rng.normal(0, 0.04, (count, 2)), rng.integers(1, 4, count)

    def draw(canvas: np.ndarray, phase: float) -> None:
        for index, (start, end) in enumerate(zip(starts, ends, strict=True)):
            end = end + 0.01 * np.sin(phase + index)
            _limb(canvas, start, end, leaf * 0.7 / count**0.5, int(parts[index]))

    return draw


def _car(rng: Generator) -> Draw:
    """As a camera above a road sees one: bonnet, windscreen, roof and a flank."""
    half, taper, flank = rng.uniform(0.25, 0.42), rng.uniform(0.7, 1), rng.uniform(-0.12, 0.12)
    edges = np.sort(rng.uniform(0.15, 0.8, 3))

    def slab(canvas: np.ndarray, top: float, bottom: float, inset: float, part: int) -> None:
        sides = ((-1, top), (1, top), (1, bottom), (-1, bottom))
        corners = [(0.5 + s * (half - inset) * (taper + (1 - taper) * y), y) for s, y in sides]
        corners = np.array(corners) + np.outer([y - 0.5 for _, y in sides], (flank, 0))
        cv2.fillPoly(canvas, [_points(canvas, corners)], (part,))

    def draw(canvas: np.ndarray, phase: float) -> None:
        slab(canvas, 0.12, 0.9, 0, 1)
        slab(canvas, 0.07, 0.94, 0.04, 1)
        slab(canvas, edges[0], edges[0] + 0.05, 0.06, 2)
        slab(canvas, edges[1], max(edges[2], edges[1] + 0.1), 0.04, 2)
        slab(canvas, 0.85, 0.94, 0.1, 3)
        for side in (-1, 1):
            x = 0.5 + side * (half - 0.07) + 0.3 * flank
            _limb(canvas, (x - 0.02, 0.83), (x + 0.02, 0.83), 0.05, 5)

    return draw


def _parcel(rng: Generator) -> Draw:
    half = rng.uniform(0.25, 0.48, 2)
    corners = 0.5 + half * [(-1, -1), (1, -1), (1, 1), (-1, 1)]
    return lambda canvas, _: cv2.fillPoly(canvas, [_points(canvas, corners)], (1,))  # type: ignore[return-value]


Shapes = dict[Callable[[Generator], Draw], float]  # with their shares
ANY: Shapes = {
    _walker: 0.33,
    _vehicle: 0.16,
    _car: 0.16,
    _creature: 0.19,
    _parcel: 0.1,
    _sprig: 0.06,
}
VEHICLES: Shapes = {_car: 0.55, _vehicle: 0.3, _parcel: 0.15}


def looks(
    rng: Generator, extent: float, ground: np.ndarray, vivid: bool, shapes: Shapes = ANY
) -> Pose:
    """A thing of `extent` pixels. Unless `vivid`, its colours may be near those of the `ground`."""
    side = int(np.clip(2 * extent, 16, 200))
    draw = list(shapes)[rng.choice(len(shapes), p=list(shapes.values()))](rng)
    main = colour(rng)
    palette = np.array(
        [main + rng.choice([0.1, 1]) * (colour(rng) - main) for _ in range(PARTS + 1)]
    )
    if rng.random() < 0.15:  # a silhouette, which only its shape tells from a shadow
        palette[:] = ground * rng.uniform(0.1, 0.8)
        palette *= np.exp(rng.normal(0, between(rng, 0.03, 0.5), (PARTS + 1, 1)))
    if vivid:
        palette += np.where(np.abs(palette - ground).max(axis=1, keepdims=True) < 50, 128, 0)
        palette %= 256
    elif rng.random() < 0.3:
        palette = ground + (palette - ground) * rng.uniform(0.15, 0.6)
    grain = np.exp(between(rng, 0.005, 0.35) * rough(rng, (side, side), side / between(rng, 2, 16)))
    grain *= np.exp(between(rng, 0.02, 0.4) * noise(rng, (side, side), side / 2))  # shading
    pattern = surface(rng, (side, side)) if rng.random() < 0.25 else None
    patterned = rng.integers(1, 3)

    @cache
    def pose(index: int) -> np.ndarray:
        parts = np.zeros((side, side), np.uint8)
        draw(parts, 2 * np.pi * index / POSES)
        paint = palette.astype(np.float32)[parts] * grain[..., None]
        if pattern is not None:
            paint[parts == patterned] = pattern[parts == patterned]
        cover = (parts > 0).astype(np.float32)[..., None]
        sprite = np.dstack([np.minimum(paint, 300) * cover, cover])
        return cv2.resize(sprite, (max(2, round(extent)),) * 2, interpolation=cv2.INTER_AREA)

    return pose


def defocused(pose: Pose, spread: float) -> Pose:
    return cache(lambda index: cv2.GaussianBlur(pose(index), (0, 0), spread))


def flat_box(rng: Generator, extent: float, ground: np.ndarray) -> Pose:
    paints = (
        rng.uniform(20, 230, 3),
        rng.uniform(20, 230, 3),
        np.full(3, rng.choice([rng.uniform(20, 70), rng.uniform(150, 255)])),
        ground + rng.choice([-1, 1]) * between(rng, 8, 50),
    )
    sprite = np.ones((max(2, round(extent)),) * 2 + (4,), np.float32)
    sprite[..., :3] = paints[rng.integers(len(paints))]
    return lambda _: sprite


@dataclass(frozen=True)
class Figure:
    """Per frame, `places` holds x, y, magnification and the distance travelled so far."""

    pose: Pose
    places: np.ndarray
    tilt: float  # degrees
    mirrored: bool
    followed: bool  # whether the places are in the frame's coordinates, and not the scene's

    def sprite(self, index: int) -> np.ndarray:
        side = len(self.pose(0))
        return self.pose(int(self.places[index, 3] / side * 8) % POSES)

    def matrix(self, index: int) -> np.ndarray:
        """From the sprite's pixels to the scene's."""
        x, y, scale, _ = self.places[index]
        half = len(self.pose(0)) / 2
        matrix = cv2.getRotationMatrix2D((0, 0), self.tilt, scale) * (1 - 2 * self.mirrored, 1, 1)
        matrix[:, 2] = (x, y) - matrix[:, :2] @ (half, half)
        return np.vstack([matrix, (0, 0, 1)])


def route(rng: Generator, habit: str, size: Size, extent: float, frames: int) -> np.ndarray:
    """The places of a figure that passes, stops, leaves, appears, lingers, sweeps or is
    followed."""
    time, spot = np.arange(frames, dtype=float), rng.uniform(0.1, 0.9, 2) * size
    angle = rng.choice([0, np.pi, rng.uniform(0, 2 * np.pi)]) + rng.normal(0, 0.15)
    heading = np.array([np.cos(angle), np.sin(angle)])
    speed = between(rng, 0.015, 0.5) * (extent + 8)
    moment = rng.uniform(0.1, 0.6) * frames
    exit_speed = (max(size) + extent) / moment
    if habit == "passes":
        along = speed * (time - rng.uniform(0, frames))
    elif habit == "stops":
        along = max(speed, exit_speed) * np.minimum(time - moment, 0)
    elif habit == "leaves":
        along = max(speed, 4 * extent / frames) * np.maximum(
            time - rng.choice([0.2, 1]) * moment, 0
        )
    elif habit == "appears":
        along = np.where(time < moment, 10.0 * max(size), rng.choice([0, speed]) * (time - moment))
    elif habit == "sweeps":
        along = extent * rng.uniform(0.4, 0.9) * np.sin(time * between(rng, 0.1, 0.6) + moment)
    else:
        spot = rng.uniform(0.25, 0.75, 2) * size
        swing = (extent + 8) * between(rng, *((0.1, 1) if habit == "followed" else (0.6, 2)))
        along = swing * np.sin(time * between(rng, 2, 8) / frames + rng.uniform(0, 7))
    aside = extent * between(rng, 0.01, 0.2) * np.sin(along / (extent + 8) * rng.uniform(0.5, 3))
    places = spot + along[:, None] * heading + aside[:, None] * heading[::-1] * (1, -1)
    scale = np.exp(np.clip(rng.choice([0, 1]) * (places[:, 1] - spot[1]) / size[1], -1, 1))
    travelled = np.cumsum(np.abs(np.diff(along, prepend=along[0])))
    if habit == "followed":
        travelled += time * speed * rng.integers(2)
    return np.column_stack([places, scale, travelled])


def placed(
    sprite: np.ndarray, matrix: np.ndarray, size: Size, margin: int = 1
) -> tuple[tuple[slice, slice], np.ndarray] | None:
    """The part of a frame that a warped sprite touches, and its pixels there."""
    side = len(sprite)
    corners = matrix[:2] @ [[0, side, 0, side], [0, 0, side, side], [1, 1, 1, 1]]
    left, top = np.maximum(corners.min(axis=1) - margin, 0).astype(int)
    right, bottom = np.minimum(corners.max(axis=1) + margin + 1, size).astype(int)
    if right <= left or bottom <= top:
        return None
    local = matrix[:2] - [[0, 0, left], [0, 0, top]]
    if (scale := np.hypot(*matrix[0, :2])) < 1 / 3:  # warping alone would make it sparkle
        sprite = cv2.blur(sprite, (int(1 / scale) | 1,) * 2, borderType=cv2.BORDER_CONSTANT)
    pixels = cv2.warpAffine(sprite, local, (int(right - left), int(bottom - top)))
    return (slice(top, bottom), slice(left, right)), pixels
