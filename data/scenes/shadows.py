"""What figures throw on the ground: a shadow, and the light of their lamps or a wake."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

import cv2
import numpy as np
from numpy.random import Generator

from data.scenes import figures, textures
from data.scenes.textures import Size, between


class _Cast(NamedTuple):
    """Lengths are shares of a figure's side."""

    shear: float
    stretch: float
    slide: np.ndarray
    softness: float
    gain: np.ndarray  # for each primary
    lift: float = 0.0  # levels that the ground seems to have beyond its own
    shows: np.ndarray | None = None  # how much, on each pixel of the ground


class Shadows:
    def __init__(self, rng: Generator, kinds: Collection[str], size: Size) -> None:
        self._size, self._casts = size, []
        sheen = np.exp(
            between(rng, 0.05, 0.6) * textures.rough(rng, size, 10, between(rng, 0.2, 4))
        )
        if "shadows" in kinds and "low sun" in kinds:
            depth = rng.uniform(0.25, 0.65) * (1 + rng.uniform(0, 0.5) * np.array([-1, 0, 0.5]))
            shear, stretch = rng.choice([-1, 1], 2) * rng.uniform((1.5, 0.3), (7, 3))
            sunlit = textures.patch(rng, size, rng.uniform(0.3, 0.99), between(rng, 1, 8))
            softness = between(rng, 0.03, 0.15)
            self._casts.append(_Cast(shear, stretch, np.zeros(2), softness, -depth, 0, sunlit))
        elif "shadows" in kinds:
            depth = rng.uniform(0.15, 0.85) * (1 + rng.uniform(0, 0.12) * np.array([-1, 0, 0.7]))
            stretch = rng.choice([-1, 1]) * between(rng, 0.15, 1.1)
            softness = between(rng, 0.005, 0.05 if depth[1] > 0.5 else 0.2)
            shape = rng.normal(0, 1), stretch, np.zeros(2)
            if "overhead" in kinds:
                shape = rng.normal(0, 0.3), rng.uniform(0.6, 1), rng.normal((0, 0.05), (0.3, 0.1))
            self._casts.append(_Cast(*shape, softness, -depth))
        if "overcast" in kinds:
            depth = rng.uniform(0.15, 0.6) * rng.uniform(0.9, 1.1, 3)
            shear, stretch = rng.normal(0, 0.4), rng.choice([-1, 1]) * rng.uniform(0.7, 1.4)
            slide = rng.normal((0, 0.1), 0.2)
            self._casts.append(_Cast(shear, stretch, slide, between(rng, 0.08, 0.4), -depth))
        if "glare" in kinds:
            warmth = np.exp(rng.uniform(0, 1) * np.array([-1.5, -0.4, 0]))
            gain = between(rng, 0.2, 2) * warmth * rng.uniform(0.8, 1.2, 3)
            shape = rng.normal(0, 0.8), -between(rng, 0.5, 2.5), np.zeros(2)
            softness, lift = between(rng, 0.04, 0.3), between(rng, 15, 150)
            self._casts.append(_Cast(*shape, softness, gain, lift, sheen))

    def cast(
        self,
        sprites: Sequence[np.ndarray],
        matrices: Sequence[np.ndarray],
        picture: np.ndarray,
        passing: np.ndarray,
    ) -> None:
        """Lights add up. Shadows do not, as there is one sun."""
        for each in self._casts if sprites else []:
            amount = np.zeros(passing.shape, np.float32)
            join = np.add if each.lift else np.maximum
            for sprite, matrix in zip(sprites, matrices, strict=True):
                side = len(sprite)
                x, y = (0.85 * np.array([each.shear, 1 - each.stretch]) + each.slide) * side
                onto_ground = matrix @ [[1, -each.shear, x], [0, each.stretch, y], [0, 0, 1]]
                blur = int(2 * each.softness * side) + 1
                if found := figures.placed(sprite[..., 3], onto_ground, self._size, blur):
                    part, own = found[0], cv2.blur(cv2.blur(found[1], (blur, blur)), (blur, blur))
                    join(amount[part], own, out=amount[part])
            if each.shows is not None:
                amount *= each.shows
            gains = cv2.merge([amount * np.float32(gain) for gain in each.gain])
            picture += (picture + np.float32(each.lift)) * gains
            passing |= amount > 0.03
