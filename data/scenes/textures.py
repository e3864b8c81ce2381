"""Random pictures: noise, heaps of shapes, and pieces of the photographs that scikit-image ships.

Pictures are float32 BGR, in levels. Sizes are (width, height).
"""

from functools import cache

import cv2
import numpy as np
from numpy.random import Generator
from skimage import data

Size = tuple[int, int]

PHOTOGRAPHS = ("astronaut", "brick", "camera", "coffee", "grass", "text", "rocket", "coins")


def between(rng: Generator, least: float, most: float) -> float:
    """A number whose logarithm is uniform."""
    return float(np.exp(rng.uniform(np.log(least), np.log(most))))


def noise(rng: Generator, size: Size, cell: float, stretch: float = 1.0) -> np.ndarray:
    """A smooth plane of about unit spread. Features are `cell` high, `stretch` times as wide."""
    shape = int(size[1] / cell) + 2, int(size[0] / (cell * stretch)) + 2
    return cv2.resize(rng.standard_normal(shape, np.float32), size, interpolation=cv2.INTER_CUBIC)


def rough(rng: Generator, size: Size, cell: float, stretch: float = 1.0) -> np.ndarray:
    """Noise at several scales, from `cell` down."""
    fall, total, weight, power = rng.uniform(0.4, 0.9), noise(rng, size, cell, stretch), 1.0, 1.0
    while (cell := cell / 2.3) > 1.2:
        weight *= fall
        total, power = total + weight * noise(rng, size, cell, stretch), power + weight**2
    return total / np.float32(power**0.5)


def patch(rng: Generator, size: Size, share: float, edge: float) -> np.ndarray:
    """From 0 to 1: an uneven region of about this `share`, with an `edge` in pixels."""
    field = rough(rng, size, max(size) * rng.uniform(0.15, 0.6))
    region = (field >= np.quantile(field[::4, ::4], 1 - share)).astype(np.float32)
    return cv2.GaussianBlur(region, (0, 0), edge)


def colour(rng: Generator, vividness: float = 1.0) -> np.ndarray:
    level = rng.choice([rng.uniform(5, 70), rng.uniform(40, 200), rng.uniform(60, 250)])
    tint = rng.normal(0, vividness * between(rng, 0.02, 0.5), 3)
    return np.clip(level * (1 + tint), 0, 255).astype(np.float32)


@cache
def _photograph(name: str) -> np.ndarray:
    return np.ascontiguousarray(np.atleast_3d(getattr(data, name)())[..., ::-1] * np.ones(3, "u1"))


def photograph(rng: Generator, size: Size) -> np.ndarray:
    source = _photograph(str(rng.choice(PHOTOGRAPHS)))
    angle = rng.choice([0, 90, 180, rng.uniform(0, 360)])
    view = cv2.getRotationMatrix2D((0, 0), float(angle), between(rng, 0.6, 2.0))
    view[:, 2] = rng.uniform(0, 500, 2)
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    picture = cv2.warpAffine(source, view, size, flags=flags, borderMode=cv2.BORDER_REFLECT)
    mix = np.eye(3)[rng.permutation(3)] * rng.uniform(0.8, 1.2, 3)
    return cv2.transform(picture.astype(np.float32), mix)


def heap(rng: Generator, size: Size, count: int, largest: float, leafy: bool = False) -> np.ndarray:
    """Shapes of all sizes laid over one another: boxes, slabs and rails, or else leaves."""
    base, variety = colour(rng), between(rng, 0.3, 1.0)
    picture = np.full((size[1], size[0], 3), base, np.uint8)
    lean = rng.choice([0, rng.uniform(0, 90)])
    for extent in np.sort(np.maximum(largest * rng.random(count) ** 3, 2))[::-1]:
        paint = (base + variety * (colour(rng, 0.3 if leafy else 1) - base)).tolist()
        sides = extent, max(1, extent * between(rng, 0.3 if leafy else 0.03, 1))
        angle = rng.uniform(0, 180) if leafy or rng.random() < 0.2 else lean + 90 * rng.integers(2)
        box = tuple(rng.uniform(0, size)), sides, float(angle)
        if leafy or rng.random() < 0.15:
            cv2.ellipse(picture, box, paint, -1, cv2.LINE_AA)
        else:
            cv2.fillConvexPoly(picture, cv2.boxPoints(box).astype(np.int32), paint, cv2.LINE_AA)
    return picture.astype(np.float32)


def foliage(rng: Generator, size: Size) -> np.ndarray:
    """Leaves, in clumps with the sky between them or as a closed canopy."""
    leaves = heap(rng, (size[0] // 2, size[1] // 2), 900, between(rng, 5, 25), leafy=True)
    leaves = np.tile(leaves, (2, 2, 1)) * np.exp(0.3 * rough(rng, size, 9))[..., None]
    gaps = rough(rng, size, between(rng, 4, 30)) - rng.choice([5, *rng.uniform(-1, 0.8, 2)])
    sky = rng.uniform(150, 255) * np.array([1, rng.uniform(0.85, 1), rng.uniform(0.7, 1)], "f4")
    return leaves + np.clip(4 * gaps, 0, 1)[..., None] * (sky - leaves)


def caption(rng: Generator, size: Size) -> np.ndarray:
    """The levels that a line of text adds."""
    text, ink = "".join(map(chr, rng.integers(48, 91, 12))), np.zeros(size[::-1], np.uint8)
    corner = (rng.uniform((0, 0.1), (0.5, 1)) * size).astype(int).tolist()
    scale, level = size[0] * between(rng, 0.001, 0.004), between(rng, 15, 200)
    cv2.putText(ink, text, corner, cv2.FONT_HERSHEY_SIMPLEX, scale, (level,), 2, cv2.LINE_AA)
    return cv2.merge([ink] * 3)


def surface(rng: Generator, size: Size) -> np.ndarray:
    """One material or view, from a bare wall to a cluttered room."""
    kind = rng.random()
    if kind < 0.3:
        picture = photograph(rng, size)
    elif kind < 0.75:
        picture = heap(rng, size, int(between(rng, 8, 250)), max(size) * rng.uniform(0.4, 1.2))
    else:
        picture = np.full((size[1], size[0], 3), 40 + 0.7 * colour(rng, 0.5), np.float32)
    shading = between(rng, 0.01, 0.2) * noise(rng, size, max(size) / 2)
    grain = between(rng, 0.003, 0.15) * rough(rng, size, between(rng, 1.5, 20))
    return picture * np.exp(shading + grain)[..., None]


def plain_backdrop(rng: Generator, size: Size) -> np.ndarray:
    """As in a drawing or a test rig: a bare wall, soft blotches or bricks, and pale panels."""
    level = rng.choice([0, rng.uniform(20, 230), *rng.uniform(90, 160, 6)])
    picture, kind = np.full((size[1], size[0], 3), level, np.float32), rng.random()
    if kind < 0.58:
        for cell, depth in ((between(rng, 25, 70), 20), (between(rng, 8, 18), 11), (4, 6)):
            tints = np.dstack([noise(rng, size, cell) for _ in range(3)]) * rng.uniform(0.1, 0.7)
            picture += rng.uniform(0.4, 1.4) * depth * (noise(rng, size, cell)[..., None] + tints)
        for corner in rng.integers(0, size, (size[0] * size[1] // 1500, 2)):
            (left, top), (right, bottom) = corner, corner + rng.integers(6, 26, 2)
            picture[top:bottom, left:right] += rng.normal(0, 25)
    elif kind < 0.82:
        (wide, high), paint = rng.integers((16, 8), (44, 20)), colour(rng, 2)
        for top in range(0, size[1], high):
            for left in range(-(top // high % 2) * wide // 2, size[0], wide):
                brick = np.s_[top : top + high - 2, max(left, 0) : left + wide - 2]
                picture[brick] = paint * rng.uniform(0.8, 1.2)
    for _ in range(rng.choice([0, 1, 2, 6])):
        (left, top), (wide, high) = rng.integers(0, size), rng.integers(14, 60, 2)
        picture[top : top + high, left : left + wide] = rng.uniform(150, 245, 3)
    return picture


def backdrop(rng: Generator, size: Size) -> np.ndarray:
    """A few surfaces side by side."""
    picture = surface(rng, size)
    for _ in range(rng.integers(3)):
        region = np.zeros(size[::-1], np.uint8)
        box = tuple(rng.uniform(0, size)), (3 * max(size), rng.uniform(0.2, 0.9) * size[1])
        corners = cv2.boxPoints((*box, float(rng.choice([0, rng.uniform(0, 180)]))))
        cv2.fillConvexPoly(region, corners.astype(np.int32), (1,))
        cv2.copyTo(surface(rng, size), region, picture)
    return np.clip(picture, 0, 300)
