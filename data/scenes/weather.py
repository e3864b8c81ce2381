"""What changes a scene without being foreground: light, wind, water, smoke and rain.

Each effect takes a picture and the frame's number, and returns the changed picture.
"""

from collections.abc import Callable

import cv2
import numpy as np
from numpy.random import Generator

from data.scenes.textures import Size, between, colour, heap, noise, patch, rough

Effect = Callable[[np.ndarray, int], np.ndarray]


def course(rng: Generator, frames: int) -> np.ndarray:
    """From 0 to 1 over time: a step, a slow change, a settling, or a coming and going."""
    time, moment = np.arange(frames), rng.uniform(0.1, 0.8) * frames
    rise = np.clip((time - moment) / between(rng, 0.5, frames / 2), 0, 1)
    shapes = (
        rise,
        1 - rise,
        np.exp(-time / between(rng, 2, frames / 2)),
        0.5 + 0.5 * np.sin(time * between(rng, 3, 25) / frames + moment),
    )
    return shapes[rng.integers(len(shapes))]


def _scrolled(plane: np.ndarray, shift: np.ndarray) -> np.ndarray:
    matrix = np.column_stack([np.eye(2), shift])
    return cv2.warpAffine(plane, matrix, plane.shape[1::-1], borderMode=cv2.BORDER_REFLECT)


def _lit(picture: np.ndarray, amount: np.ndarray, tint: np.ndarray, base: float = 1) -> np.ndarray:
    gains = cv2.merge([np.float32(base) + amount * np.float32(each) for each in tint])
    return cv2.multiply(picture, gains)


def _warmth(rng: Generator) -> np.ndarray:
    return 1 + rng.uniform(-0.05, 0.25) * np.array([-1.3, 0, 0.9])


def exposure(rng: Generator, size: Size, frames: int) -> Effect:
    """The camera's gain, contrast and white balance drift or jump."""
    amounts, gain = course(rng, frames), rng.normal(0, 0.45) + rng.normal(0, 0.05, 3)
    bend, lift = rng.choice([0, rng.uniform(-0.5, 0.5)]), rng.choice([0, rng.normal(0, 15)])

    def effect(picture: np.ndarray, index: int) -> np.ndarray:
        amount = amounts[index]
        if bend:
            picture = picture + np.float32(amount * bend / 255) * picture * (255 - picture)
        matrix = np.column_stack([np.diag(np.exp(amount * gain)), [amount * lift] * 3])
        return cv2.transform(picture, matrix)

    return effect


def sun(rng: Generator, size: Size, frames: int) -> Effect:
    """The sun or a lamp comes out, and lights some surfaces and not others."""
    amounts, tint = course(rng, frames), _warmth(rng) * between(rng, 0.25, 2)
    if rng.random() < 0.5:
        pattern = heap(rng, size, int(between(rng, 6, 150)), max(size)).mean(axis=2)
        pattern = np.clip((pattern - pattern.mean()) / (pattern.std() + 1) + 0.6, 0, 1)
    else:
        pattern = patch(rng, size, rng.uniform(0.2, 0.9), between(rng, 0.6, size[0] / 12))
    base, albedo = 1 / (1 + 0.4 * tint.mean()), rng.choice([0, 0.7])

    def effect(picture: np.ndarray, index: int) -> np.ndarray:
        facing = np.float32(1 - albedo) + np.float32(albedo / 128) * picture[..., 2]
        return _lit(picture, pattern * facing * np.float32(amounts[index] * base), tint, base)

    return effect


def cloud(rng: Generator, size: Size, frames: int) -> Effect:
    """The edge of a cloud's shadow crosses the scene."""
    shade = patch(rng, size, rng.uniform(0.2, 0.6), between(rng, size[0] / 150, size[0] / 12))
    wind = rng.normal(0, 1, 2) * size[0] / frames * between(rng, 0.3, 2)
    tint = -_warmth(rng) * rng.uniform(0.15, 0.55)
    return lambda picture, index: _lit(picture, _scrolled(shade, wind * index), tint)


def beam(rng: Generator, size: Size, frames: int) -> Effect:
    """A headlight or torch sweeps over the scene."""
    spot: np.ndarray = np.zeros((size[1] // 2, size[0] // 2), np.float32)
    sides = size[0] * between(rng, 0.08, 0.5), size[0] * between(rng, 0.05, 0.2)
    cv2.ellipse(spot, ((size[0] / 4, size[1] / 4), sides, rng.uniform(0, 180)), (1,), -1)
    spot = cv2.GaussianBlur(spot, (0, 0), sides[1] * between(rng, 0.08, 0.5))
    tint, haze = _warmth(rng) * between(rng, 0.3, 3), rng.choice([0, between(rng, 5, 40)])
    sweep, moment = rng.normal(0, 1.5, 2) * size / frames, rng.uniform(0.3, 0.8) * frames

    def effect(picture: np.ndarray, index: int) -> np.ndarray:
        matrix = np.column_stack([2 * np.eye(2), sweep * (index - moment)])
        return _lit(picture + np.float32(haze), cv2.warpAffine(spot, matrix, size), tint) - haze

    return lambda picture, index: effect(picture, index).astype(np.float32, copy=False)


def dissolve(rng: Generator, frames: int, other: np.ndarray) -> Effect:
    """The picture fades into another."""
    start, length = rng.uniform((0.1, 0.3), (0.5, 0.8)) * frames
    amounts = np.clip((np.arange(frames) - start) / length, 0, 1).astype(np.float32)
    return lambda picture, index: picture + amounts[index] * (other - picture)


def sway(rng: Generator, size: Size, frames: int, region: np.ndarray) -> Effect:
    """Leaves or cloth move to and fro."""
    return _wind(rng, size, frames, region, between(rng, 8, 150), between(rng, 0.7, 20))


def _wind(
    rng: Generator, size: Size, frames: int, region: np.ndarray, cell: float, reach: float
) -> Effect:
    """Each part of about a `cell` swings on its own. Gusts pass, so that no swing repeats."""
    reach = min(reach * size[0] / 320, cell / 3)
    loose = cv2.merge([cv2.blur(cv2.dilate(region, np.ones((45, 45))), (25, 25))] * 2)
    fields = [np.dstack([noise(rng, size, cell), noise(rng, size, cell) / 2]) for _ in range(3)]
    grid = np.dstack(np.meshgrid(*(np.arange(length, dtype=np.float32) for length in size)))
    paces = between(rng, 0.05, 2 if frames < 65 else 0.5) * rng.uniform(0.5, 1.5, 3)
    drifts = rng.normal(0, rng.uniform(0, 0.4) * cell, (3, 2)) * np.minimum(paces, 0.3)[:, None]
    gusts = reach * (1 - rng.uniform(0, 0.9) * course(rng, frames))

    def effect(picture: np.ndarray, index: int) -> np.ndarray:
        shifts: np.ndarray = np.zeros_like(grid)
        for field, pace, drift in zip(fields, paces, drifts, strict=True):
            swing = gusts[index] * np.sin(pace * (index + 9))
            shifts = cv2.scaleAdd(_scrolled(field, np.rint(drift * index)), swing, shifts)
        places = grid + shifts * loose
        return cv2.remap(picture, places, None, cv2.INTER_LINEAR, None, cv2.BORDER_REFLECT)

    return effect


def boughs(rng: Generator, size: Size, frames: int, region: np.ndarray) -> Effect:
    """Clumps of leaves and twigs toss about, and uncover what is behind them."""
    clumps = rough(rng, size, between(rng, 6, 50)) + rng.uniform(0, 0.8) * noise(rng, size, 2.5)
    cover = np.clip(4 * (clumps - rng.uniform(-0.3, 1.2)), 0, 1)
    for start in rng.uniform(0, size, (rng.integers(25), 2)):
        ends = np.rint([start, start + rng.normal(0, size[1] / 4, 2)]).astype(int).tolist()
        cv2.line(cover, ends[0], ends[1], (1,), int(rng.integers(1, 3)))
    cover *= region
    leaves = colour(rng, 1.5) * np.exp(rng.uniform(0.1, 0.5) * rough(rng, size, 5))[..., None]
    layer = np.dstack([leaves * cover[..., None], cover])
    reach = between(rng, 2, 22)
    wind = _wind(rng, size, frames, region, reach * between(rng, 6, 20), reach)

    def effect(picture: np.ndarray, index: int) -> np.ndarray:
        moved = wind(layer, index)
        return picture * (1 - moved[..., 3:]) + moved[..., :3]

    return effect


def curtain(rng: Generator, size: Size, frames: int, region: np.ndarray) -> Effect:
    """Folds of cloth hang over the region, and billow."""
    folds = rough(rng, size[::-1], between(rng, 4, 30), between(rng, 15, 100)).T
    cloth = (60 + 0.6 * colour(rng, 0.6)) * np.exp(rng.uniform(0.05, 0.35) * folds)[..., None]
    layer = np.dstack([cloth * region[..., None], region]).astype(np.float32)
    y, x = np.mgrid[: size[1], : size[0]].astype(np.float32)
    fields = [noise(rng, size[::-1], between(rng, 20, 200), 6).T for _ in range(2)]
    paces, reach = between(rng, 0.05, 0.6) * rng.uniform(0.5, 1.5, 2), between(rng, 2, 14)
    gusts = reach * (1 - rng.uniform(0, 1) * course(rng, frames))

    def effect(picture: np.ndarray, index: int) -> np.ndarray:
        first, second = (gusts[index] * np.sin(paces * (index + 9))).astype(np.float32)
        swing = (first * fields[0] + second * fields[1]) * (0.3 + y / size[1])
        moved = cv2.remap(layer, x + swing, y, cv2.INTER_LINEAR, None, cv2.BORDER_REFLECT)
        return picture * (1 - moved[..., 3:]) + moved[..., :3]

    return effect


def shimmer(rng: Generator, size: Size, frames: int, region: np.ndarray) -> Effect:
    """Hot air bends every ray a little."""
    return _wind(rng, size, frames, region, between(rng, 4, 12), between(rng, 0.7, 3))


def water(rng: Generator, size: Size, frames: int, region: np.ndarray) -> Effect:
    """Waves run across one another, and their crests may glitter or break."""
    cell, stretch = between(rng, 2, 25) * size[0] / 320, between(rng, 1, 8)
    layers = [rough(rng, size, cell * rng.uniform(0.6, 1.6), stretch) for _ in range(3)]
    flows = rng.normal(0, cell * between(rng, 0.03, 0.6), (3, 2)) + rng.normal(0, 0.4, 2)
    height, crest = between(rng, 2, 16), rng.choice([0, between(rng, 10, 70)])

    def effect(picture: np.ndarray, index: int) -> np.ndarray:
        a, b, c = (
            _scrolled(layer, flow * index) for layer, flow in zip(layers, flows, strict=True)
        )
        waves = a + b + c
        change = region * (
            np.float32(height) * waves + np.float32(crest) * np.maximum(waves - 2, 0)
        )
        return picture + cv2.merge([change] * 3)

    return effect


def swell(rng: Generator, size: Size, frames: int, region: np.ndarray) -> Effect:
    """A few regular trains of waves."""
    y, x = np.mgrid[: size[1], : size[0]].astype(np.float32)
    trains = rng.normal((0, 0.8, 0.5), (0.15, 0.3, 0.3), (3, 3)).tolist()
    height = region * np.float32(between(rng, 3, 12))

    def effect(picture: np.ndarray, index: int) -> np.ndarray:
        waves = sum(np.sin(across * x + down * y + pace * index) for across, down, pace in trains)
        return picture + cv2.merge([height * waves] * 3)

    return effect


def smoke(rng: Generator, size: Size, frames: int, region: np.ndarray) -> Effect:
    """Smoke, spray or foam drifts over part of the scene."""
    layers = [rough(rng, size, size[0] * between(rng, 0.08, 0.4)) for _ in range(2)]
    flows = rng.normal(0, size[0] * between(rng, 0.002, 0.015), (2, 2))
    level, density = np.float32(rng.uniform(140, 250)), np.float32(between(rng, 0.1, 1.5))
    soft = cv2.blur(region, (size[0] // 8,) * 2)

    def effect(picture: np.ndarray, index: int) -> np.ndarray:
        a, b = (_scrolled(layer, flow * index) for layer, flow in zip(layers, flows, strict=True))
        thickness = np.clip(density * (a + b + 1), 0, 0.9) * soft
        return picture + cv2.merge([thickness] * 3) * (level - picture)

    return effect


def flicker(rng: Generator, size: Size, frames: int, region: np.ndarray) -> Effect:
    """Small leaves flutter, or the sun glints, in patches that change from frame to frame."""
    cell, depth, seed = between(rng, 2, 8), between(rng, 15, 70), int(rng.integers(2**32))
    amounts, method = course(rng, frames), int(rng.choice([cv2.INTER_NEAREST, cv2.INTER_LINEAR]))

    def effect(picture: np.ndarray, index: int) -> np.ndarray:
        shape = int(size[1] / cell), int(size[0] / cell)
        glints: np.ndarray = np.random.default_rng([seed, index]).standard_normal(shape, np.float32)
        glints = cv2.resize(glints * np.float32(depth * amounts[index]), size, None, 0, 0, method)
        return picture + cv2.merge([glints * region] * 3)

    return effect


def rain(rng: Generator, size: Size, frames: int) -> Effect:
    """Thin streaks or flakes, each in one frame only."""
    fall = rng.normal((0, 1), 0.3) * size[1] * between(rng, 0.005, 0.2)
    count, glint, seed = between(rng, 2, 200), between(rng, 15, 120), int(rng.integers(2**32))

    def effect(picture: np.ndarray, index: int) -> np.ndarray:
        drops, streaks = np.random.default_rng([seed, index]), np.zeros(size[::-1], np.uint8)
        for start in drops.uniform(0, size, (drops.poisson(count), 2)):
            ends = np.rint([start, start + fall * drops.uniform(0.4, 1.4)]).astype(int).tolist()
            level = (glint * drops.uniform(0.3, 1),)
            cv2.line(streaks, ends[0], ends[1], level, int(drops.integers(1, 3)), cv2.LINE_AA)
        return picture + cv2.merge([cv2.blur(streaks, (2, 2))] * 3)

    return effect
