"""All examples, on the device that learns, and random crops of them."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Mapping

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from bgsub.model.evidence import EVEN, LEVELS, PLANES, SURE
from bgsub.settings import TILE
from eval.video.training.examples import SPOTS, UNLABELLED, Example

TILES_EACH = 140  # room for an example, on average
BEFORE, DIFFERENCE = PLANES.index("before"), PLANES.index("difference")

Crops = Callable[[int, int, int], tuple[Tensor, Tensor]]


class Pool:
    """Examples are kept as tiles, so that they may have any size. Tile 0 is blank."""

    def __init__(self, most: int, device: torch.device) -> None:
        shape = most * TILES_EACH, TILE, TILE, len(PLANES) + 2
        self._tiles = torch.empty(shape, dtype=torch.uint8, device=device)
        self._tiles[0, ..., :-2], self._tiles[0, ..., -2:] = EVEN, UNLABELLED
        self._used = 1
        self._rows: list[list[int]] = []  # first tile, tiles down and across, then the spots
        self.groups: dict[Hashable, list[int]] = defaultdict(list)
        self.device = device

    def add(self, group: Hashable, examples: Iterable[Example]) -> None:
        for tiles, spots in examples:
            down, across = tiles.shape[:2]
            self.groups[group].append(len(self._rows))
            self._rows.append([self._used, down, across, *spots.ravel().tolist()])
            self._tiles[self._used :][: down * across] = torch.from_numpy(tiles).flatten(0, 1)
            self._used += down * across

    def crops(self, shares: Mapping[Hashable, float]) -> Crops:
        """A function that draws so many crops of a height and width in tiles, from the groups in
        these shares. It gives planes, and targets from 0 to 1 or negative, all on the device."""
        weights = np.zeros(len(self._rows))
        for group, share in shares.items():
            weights[self.groups[group]] = share / max(len(self.groups[group]), 1)
        device, table = self.device, torch.tensor(self._rows, device=self.device)
        lots = torch.multinomial(torch.from_numpy(weights), 1 << 20, replacement=True).to(device)

        def draw(count: int, height: int, width: int) -> tuple[Tensor, Tensor]:
            rows = table[lots[torch.randint(len(lots), (count,), device=device)]]
            spot = 3 + 2 * torch.randint(SPOTS, (count, 1), device=device)
            down, across = rows[:, 1:2], rows[:, 2:3]
            y = _run_around(rows.gather(1, spot), height, down)
            x = _run_around(rows.gather(1, spot + 1), width, across)
            inside = (y < down)[:, :, None] & (x < across)[:, None]
            numbers = ((rows[:, :1] + y * across)[:, :, None] + x[:, None]) * inside
            tiles = self._tiles.index_select(0, numbers.flatten())
            tiles = tiles.unflatten(0, numbers.shape).transpose(2, 3)
            return _varied(tiles.reshape(count, height * TILE, width * TILE, -1))

        return draw


def _run_around(spots: Tensor, length: int, whole: Tensor) -> Tensor:
    """For each spot, `length` tiles in a row that hold it, within the `whole` if they fit."""
    first = torch.minimum(spots - torch.randint_like(spots, length), whole - length).clamp(min=0)
    return first + torch.arange(length, device=spots.device)


def _varied(crops: Tensor) -> tuple[Tensor, Tensor]:
    """Half are mirrored. Some get a false mask for the last frame, or else a mistake would last:
    none at all, an empty one, or one of all that differs."""
    crops[::2] = crops[::2].flip(2)
    planes = crops[..., :-2].bfloat16().sub_(EVEN).mul_(1 / LEVELS)
    before, count = planes[..., BEFORE], len(crops)
    differs = functional.avg_pool2d(planes[..., DIFFERENCE].abs().float(), 5, 1, 2)
    lot, least = torch.rand((2, count, 1, 1), device=crops.device)
    flooded = torch.where(differs > 0.4 + least, SURE, -SURE)
    false = torch.where(lot < 0.25, flooded, torch.where(lot < 0.4, -SURE, 0.0))
    before.copy_(torch.where(lot < 0.5, false, SURE * before.sign()))
    targets = crops[..., -2:].view(torch.int8) / 127
    return planes.permute(0, 3, 1, 2), targets.permute(0, 3, 1, 2)
