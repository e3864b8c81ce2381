"""Generated scenes for tracks and events: visitors with known identities, among things to ignore.

Each visitor and nuisance is a function that draws itself at a time, and is made from a random
generator and the time at which it appears.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import cv2
import numpy as np

HEIGHT, WIDTH = 240, 320
SUBPIXEL_BITS = 4

Draw = Callable[[np.ndarray, float], np.ndarray | None]  # may return where it covers the image


class Shot(NamedTuple):
    seconds: float
    image: np.ndarray  # grey or BGR
    identities: np.ndarray  # the visitor at each pixel, from 1
    changed: np.ndarray  # 255 wherever anything was drawn: the mask of a model that excuses nothing


def film(
    visitors: Sequence[Draw], nuisances: Sequence[Draw], seconds: float, fps: float, seed: int = 0
) -> Iterator[Shot]:
    rng = np.random.default_rng(seed)
    scene = np.full((HEIGHT, WIDTH), rng.uniform(70, 120), np.float32)
    for blur, spread in ((20, 12), (1.5, 5)):
        field = cv2.GaussianBlur(rng.standard_normal(scene.shape, np.float32), (0, 0), blur)
        scene += spread * field / field.std()
    noises = 1.5 * rng.standard_normal((7, *scene.shape), np.float32)
    for index in range(round(seconds * fps)):
        image, identities = scene.copy(), np.zeros(scene.shape, np.uint8)
        for number, draw in enumerate(visitors, 1):
            if (cover := draw(image, index / fps)) is not None:
                identities[cover] = number
        for draw in nuisances:
            draw(image, index / fps)
        changed = cv2.compare(cv2.absdiff(image, scene), 12, cv2.CMP_GT)  # type: ignore[call-overload]
        noisy = cv2.convertScaleAbs(np.maximum(image + noises[rng.integers(len(noises))], 0))
        yield Shot(index / fps, noisy, identities, changed)


def body(
    route: Sequence[tuple[float, float, float]], radii: tuple[float, float], level: float
) -> Draw:
    """An opaque ellipse that passes through the (seconds, x, y) of its route, and is then gone."""
    times, xs, ys = zip(*route, strict=True)

    def draw(image: np.ndarray, seconds: float) -> np.ndarray | None:
        if not times[0] <= seconds <= times[-1]:
            return None
        centre = (np.interp(seconds, times, xs), np.interp(seconds, times, ys))
        cover = np.zeros(image.shape, np.uint8)
        cv2.ellipse(cover, _fine(centre), _fine(radii), 0, 0, 360, 1, -1, shift=SUBPIXEL_BITS)
        rows, columns = np.nonzero(cover)
        image[rows, columns] = level + 8 * np.sin(columns - centre[0]) * np.sin(rows - centre[1])
        return cover != 0

    return draw


def walker(rng: np.random.Generator, start: float) -> Draw:
    """Crosses the view in three to five seconds."""
    height = rng.uniform(12, 30)
    xs, ys = rng.permutation([-10, WIDTH + 10]), rng.uniform(70, HEIGHT - 40, 2)
    route = [(start, xs[0], ys[0]), (start + rng.uniform(3, 5), xs[1], ys[1])]
    return body(route, (0.4 * height, height), _level(rng))


def distant_walker(rng: np.random.Generator, start: float) -> Draw:
    """Four pixels by nine."""
    x, y, way = rng.uniform(60, WIDTH - 60), rng.uniform(50, 120), rng.choice([-1, 1])
    return body([(start, x, y), (start + 4, x + 30 * way, y + 3)], (1.6, 4), _level(rng))


def sitter(rng: np.random.Generator, start: float) -> Draw:
    """Appears, and never moves."""
    x, y = rng.uniform(60, HEIGHT - 60, 2)
    return body([(start, x, y), (start + 4, x, y)], (9, 12), _level(rng))


def bird(rng: np.random.Generator, start: float, seconds: float = 0.2) -> Draw:
    """Crosses in five frames at 25 a second."""
    xs, ys = rng.permutation([15, WIDTH - 15]), rng.uniform(30, 130, 2)
    route = [(start - 1e-3, xs[0], ys[0]), (start + seconds - 2e-3, xs[1], ys[1])]
    return body(route, (rng.uniform(5, 9), rng.uniform(3, 5)), _level(rng))


def rain(rng: np.random.Generator) -> Draw:
    """Lit streaks, each of which moves by its own length from frame to frame."""
    wind = rng.uniform(-0.4, 0.4)
    drops = rng.uniform((0, 0, 400, 20, 1), (WIDTH, 4000, 1400, 70, 4), (120, 5))

    def draw(image: np.ndarray, seconds: float) -> None:
        light = np.zeros_like(image)
        for x, y, speed, level, width in drops:
            fall, y = divmod(y + speed * seconds, 4000)
            x, length = (x + 97 * fall) % WIDTH + wind * y, speed / 40
            if y - length < HEIGHT:
                ends = _fine((x, y)), _fine((x - wind * length, y - length))
                cv2.line(light, *ends, level, int(width), shift=SUBPIXEL_BITS)
        image += cv2.GaussianBlur(light, (0, 0), 0.8)

    return draw


def snow(rng: np.random.Generator) -> Draw:
    """Flakes that drift down for seconds."""
    wind = rng.uniform(-0.5, 0.5)
    flakes = rng.uniform((0, 0, 1, 0), (WIDTH, HEIGHT, 3, 7), (30, 4))

    def draw(image: np.ndarray, seconds: float) -> None:
        light = np.zeros_like(image)
        for x, y, radius, phase in flakes:
            y += 30 * radius * seconds
            centre = ((x + wind * y + 4 * math.sin(2 * seconds + phase)) % WIDTH, y % HEIGHT)
            cv2.circle(light, _fine(centre), round(16 * radius), 90, -1, shift=SUBPIXEL_BITS)
        image += cv2.GaussianBlur(light, (0, 0), 0.7)

    return draw


def insects(rng: np.random.Generator) -> Draw:
    """Lit discs, out of focus, that dart in and out of view."""
    swarm = [(rng.uniform(3, 12), *rng.uniform((1, 0), (7, 7), (2, 3, 2)).T) for _ in range(2)]

    def draw(image: np.ndarray, seconds: float) -> None:
        for radius, rates, phases in swarm:
            x, y = 130 * np.sin(rates * seconds + phases).sum(axis=0) + (WIDTH / 2, HEIGHT / 2)
            light = np.zeros_like(image)
            cv2.circle(light, (round(x), round(y)), round(radius), 80, -1)
            image += cv2.GaussianBlur(light, (0, 0), radius / 3)

    return draw


def clock(rng: np.random.Generator) -> Draw:
    """Burnt in, and counting seconds."""
    corner, first = (int(rng.integers(5, 150)), int(rng.choice([18, HEIGHT - 8]))), 55

    def draw(image: np.ndarray, seconds: float) -> None:
        minute, second = divmod(first + int(seconds), 60)
        text, letters = f"23:{minute:02d}:{second:02d}", np.zeros(image.shape, np.uint8)
        cv2.putText(letters, text, corner, cv2.FONT_HERSHEY_SIMPLEX, 0.5, 255)
        image += (255 - image) * letters / 255

    return draw


def beam(rng: np.random.Generator) -> Draw:
    """A pool of light that sweeps to and fro."""
    y, rate = rng.uniform(60, HEIGHT - 60), rng.uniform(0.4, 1)
    down = np.exp(-(((np.arange(HEIGHT) - y) / 40) ** 2))[:, None]

    def draw(image: np.ndarray, seconds: float) -> None:
        x = WIDTH * (0.5 - 0.9 * math.cos(rate * seconds))
        image *= 1 + 0.6 * down * np.exp(-(((np.arange(WIDTH) - x) / 50) ** 2))

    return draw


def _level(rng: np.random.Generator) -> float:
    return rng.choice([rng.uniform(10, 35), rng.uniform(180, 230)])


def _fine(point: Sequence[float]) -> tuple[int, int]:
    return round(point[0] * 2**SUBPIXEL_BITS), round(point[1] * 2**SUBPIXEL_BITS)
