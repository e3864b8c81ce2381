"""Lanes of traffic that run to a vanishing point, and are hardly ever empty.

A place at depth z lies 1/z of the way from that point to where its lane passes the camera.
"""

from typing import NamedTuple

import cv2
import numpy as np
from numpy.random import Generator

from data.scenes import figures
from data.scenes.figures import Figure
from data.scenes.textures import Size, between, colour

NEAREST = 0.6  # depth
SPRITE = 24  # pixels
LEAST = 2.5  # pixels; a vehicle that looks smaller is left out


class Road(NamedTuple):
    horizon: np.ndarray  # x and y of the vanishing point
    edges: np.ndarray  # (lanes + 1, 2): of the lanes, at depth 1
    extent: float  # of a car at depth 1

    def at(self, near: np.ndarray, depths: np.ndarray) -> np.ndarray:
        return self.horizon + (near - self.horizon) / depths[:, None]


def on(ground: np.ndarray, rng: Generator, frames: int, *, vivid: bool) -> list[Figure]:
    """Lay out a road, which is mostly paved, on the `ground`. Returns its vehicles."""
    way = _road(rng, ground.shape[1::-1])
    if rng.random() < 0.8:
        _pave(rng, way, ground)
    return _vehicles(rng, way, ground, frames, vivid=vivid)


def _road(rng: Generator, size: Size) -> Road:
    extent, lanes = between(rng, 20, 56), rng.integers(2, 7)
    horizon = rng.uniform((-0.1, -0.25), (1.1, 0.45)) * size
    near = np.array([rng.uniform(-0.1, 1.1), 1]) * size
    across = (np.arange(lanes + 1) - lanes / 2) * extent * rng.uniform(1.1, 2.4)
    return Road(horizon, near + np.outer(across, (1, 0)), extent)


def _pave(rng: Generator, way: Road, ground: np.ndarray) -> None:
    """Lay asphalt and dashed lines on the ground."""
    sides = way.at(way.edges[[0, -1]], np.full(2, NEAREST))
    paved = np.zeros(ground.shape[:2], np.uint8)
    cv2.fillPoly(paved, [np.rint([way.horizon, *sides]).astype(np.int32)], (255,), cv2.LINE_AA)
    asphalt = rng.uniform(30, 130) + 0.15 * colour(rng)
    ground += paved[..., None] * (rng.uniform(0.85, 1) / 255) * (asphalt - ground)
    paint = (float(asphalt.mean()) + rng.uniform(10, 100),) * 3
    for edge in way.edges:
        for depth in np.arange(NEAREST, 8, 0.5):
            ends = np.rint(way.at(edge, np.array([depth, depth + 0.15]))).astype(int).tolist()
            cv2.line(ground, ends[0], ends[1], paint)


def _vehicles(
    rng: Generator, way: Road, ground: np.ndarray, frames: int, *, vivid: bool
) -> list[Figure]:
    """All that use the road in so many frames, the furthest first."""
    level = ground[::8, ::8].mean(axis=(0, 1))
    poses = [figures.looks(rng, SPRITE, level, vivid, figures.VEHICLES) for _ in range(16)]
    time, furthest, found = np.arange(frames), way.extent / LEAST, []
    pace, gap, away = between(rng, 0.02, 0.25), between(rng, 0.4, 1.8), rng.integers(len(way.edges))
    for lane, middle in enumerate((way.edges[:-1] + way.edges[1:]) / 2):
        driven = pace * rng.uniform(0.6, 1.4) * (1 if lane < away else -1) * (time - frames / 2)
        start = NEAREST - abs(driven[0])
        while (start := start + gap * between(rng, 0.5, 2)) < furthest + abs(driven[0]):
            depths = start + driven
            extent = way.extent * rng.choice([1, 1, 1, 1.6]) * rng.uniform(0.8, 1.15)
            near = middle + np.array([rng.normal(0, 0.1), -0.4]) * extent
            shown = (depths > NEAREST) & (depths < furthest)
            depths = depths.clip(NEAREST)
            spots = np.where(shown[:, None], way.at(near, depths), -1e4)
            places = np.column_stack([spots, extent / SPRITE / depths, time > 0])
            found.append(
                (start, Figure(poses[rng.integers(16)], places, 0, bool(lane < away), False))
            )
    return [figure for _, figure in sorted(found, key=lambda each: -each[0])]
