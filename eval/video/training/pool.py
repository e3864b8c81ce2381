"""All examples, and random crops of them."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Mapping
from functools import cache

import cv2
import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor

from bgsub.model.evidence import EVEN, LEVELS, PLANES, SURE, Box
from bgsub.settings import TILE
from eval.video.training.examples import SPOTS, UNLABELLED, Example

LUMA, BEFORE, DIFFERENCE = map(PLANES.index, ("luma", "before", "difference"))
HELD, CLEAR = (np.uint8(EVEN + sign * SURE * LEVELS) for sign in (1, -1))  # levels of "before"
_AS_BFLOAT = ((torch.arange(256) - EVEN) / LEVELS).bfloat16().view(torch.int16).numpy()
# Tiles. A smaller crop holds a whole box that the model ran: cut from a larger one, it would teach
# that a small box, in which little differs, may well lie within an object.
LEAST_CUT = 30
# Half of the batches lie on their side or upside down, or the few real scenes are learnt by heart.
TURNS: tuple[Callable[[Tensor], Tensor], ...] = (
    lambda crops: crops,
    lambda crops: crops.transpose(1, 2).contiguous(),
    lambda crops: crops.flip(1),
)
TURN_SHARES = (0.5, 0.3, 0.2)

Crops = Callable[[int, int, int], tuple[Tensor, Tensor]]


class Pool(dict[Hashable, list[Example]]):
    """The examples of each group."""

    def with_more(self, gathered: Iterable[tuple[Hashable, list[Example]]]) -> Pool:
        larger = Pool({group: list(examples) for group, examples in self.items()})
        for group, examples in gathered:
            larger.setdefault(group, []).extend(examples)
        return larger

    def crops(self, shares: Mapping[Hashable, float], rng: Generator) -> Crops:
        """A function that draws so many crops of a height and width in tiles, from the groups in
        these shares. It gives planes, and targets from 0 to 1 or negative."""
        examples = [example for group in shares for example in self.get(group, [])]
        weights = np.array([s / len(self[g]) for g, s in shares.items() for _ in self.get(g, [])])

        @cache
        def places(down: int, across: int) -> tuple[list[tuple[int, Box | None]], np.ndarray]:
            """Examples by number, with a box that the crop must hold, and their summed weights."""
            found: list[tuple[int, Box | None]] = [(i, None) for i in range(len(examples))]
            if down * across < LEAST_CUT:
                found = [
                    (number, box)
                    for number, example in enumerate(examples)
                    for box in example.boxes[:3]
                    if box[2] <= down * TILE and box[3] <= across * TILE
                ] or found
            return found, np.cumsum([weights[number] for number, _ in found])

        def draw(count: int, down: int, across: int) -> tuple[Tensor, Tensor]:
            shape = count, down * TILE, across * TILE
            planes = np.full((*shape, len(PLANES)), EVEN, np.uint8)
            targets = np.full((*shape, 2), UNLABELLED, np.uint8)
            found, sums = places(down, across)
            for index, lot in enumerate(np.searchsorted(sums, rng.uniform(0, sums[-1], count))):
                number, box = found[lot]
                _cut(examples[number], box, planes[index], targets[index], rng)
                _mislead(planes[index], rng)
                _disguise(planes[index], rng)
            values = cv2.LUT(planes.reshape(count, -1), _AS_BFLOAT).reshape(planes.shape)
            turn = TURNS[rng.choice(len(TURNS), p=TURN_SHARES)]
            return (
                turn(torch.from_numpy(values).view(torch.bfloat16)).permute(0, 3, 1, 2),
                turn(torch.from_numpy(targets.view(np.int8))).permute(0, 3, 1, 2),
            )

        return draw


def _cut(
    example: Example, box: Box | None, planes: np.ndarray, targets: np.ndarray, rng: Generator
) -> None:
    """Fill a crop, mirrored or not, from around a box or else one of the example's spots."""
    size, whole = np.array(planes.shape[:2]), np.array(example.planes.shape[:2])
    if box is None:
        corner = example.spots[rng.integers(SPOTS)] - size * rng.uniform(0.1, 0.9, 2)
    else:
        corner = box[:2] - (size - box[2:]) * rng.random(2) + rng.uniform(-4, 4, 2)
    top, left = np.maximum(np.minimum(corner.astype(int), whole - size), 0)
    way = 1 if rng.random() < 0.5 else -1
    for source, target in ((example.planes, planes), (example.targets, targets)):
        pixel = f"V{source.shape[2]}"  # whole pixels are copied far faster than bytes
        part = source.view(pixel)[top : top + size[0], left : left + size[1]][:, ::way]
        target.view(pixel)[: part.shape[0], : part.shape[1]] = part


def _mislead(planes: np.ndarray, rng: Generator) -> None:
    """Give half of the crops a false mask for the last frame, or else a mistake would last: one of
    all that differs, an empty one, or none at all."""
    if (lot := rng.random()) < 0.25:
        differs = cv2.blur(cv2.absdiff(planes[..., DIFFERENCE], np.array([EVEN])), (5, 5))
        planes[..., BEFORE] = np.where(differs > LEVELS * rng.uniform(0.4, 1.4), HELD, CLEAR)
    elif lot < 0.5:
        planes[..., BEFORE] = CLEAR if lot < 0.4 else EVEN


def _disguise(planes: np.ndarray, rng: Generator) -> None:
    """Change the picture's level and contrast, or invert it, and leave its differences alone. So
    how a place looks says little of whether it is foreground."""
    gain = rng.uniform(0.4, 1.3) * (-1 if rng.random() < 0.25 else 1)
    shift = EVEN * (1 - gain) + rng.normal(0, 15)
    planes[..., LUMA] = cv2.convertScaleAbs(planes[..., LUMA], None, gain, shift)
