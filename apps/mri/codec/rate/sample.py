"""Chooses the tiles and the background of a scan, by trying them on a few blocks of it."""

import math
from functools import cache

import numpy as np

from mri.codec.arrays.scale import Scale
from mri.codec.arrays.source import Source
from mri.codec.entropy.labels import code_labels
from mri.codec.entropy.stream import Stream
from mri.codec.parts.head import Lossy
from mri.codec.parts.lossy import BACKGROUND, prepare
from mri.codec.transform.lapped import cosine_transform

_BLOCK = (24, 48, 48)  # whole numbers of nearly every tile
_CANDIDATES = 24
_BLOCKS = 6
_BLOCK_VOLUMES = 4
TILES = (1, 2, 3, 4, 6, 8, 12, 16)
_FIRST_TILE = 6
_FEWEST_BACKGROUND = 0.01  # share of the voxels
# A coefficient c costs about log2(1 + _SHARPNESS c²) / 2 bits. Prediction gains more in small tiles
# than that shows, and more at an edge than a mask does.
_SHARPNESS = 5.0
_PER_DOUBLING = 0.012
_MASK_WEIGHT = 2.0


class Sample:
    """A few blocks of the scan, the busier the likelier, to try choices on."""

    def __init__(self, source: Source, scale: Scale) -> None:
        self._scale, self._run = scale, source.chunking.chunk[0]
        volumes, *space = source.shape
        # An axis that is little longer than a block is taken whole, so that padding is counted.
        sides = [n if 2 * n < 3 * side else side for n, side in zip(space, _BLOCK, strict=True)]
        times = slice(0, volumes, -(-volumes // _BLOCK_VOLUMES))
        rng, blocks = np.random.default_rng(0), {}
        for _ in range(_CANDIDATES):
            starts = [
                min(side * int(rng.integers(-(-n // side))), n - side)
                for n, side in zip(space, sides, strict=True)
            ]
            box = (times, *(slice(a, a + side) for a, side in zip(starts, sides, strict=True)))
            blocks[tuple(starts)] = source.read(box)
        found = list(blocks.values())
        busy = np.array([np.nan_to_num(scale.to_unit(b), posinf=0, neginf=0).std() for b in found])
        luck = rng.exponential(size=len(busy))
        self._blocks = [found[i] for i in np.argsort(-busy / luck)[:_BLOCKS]]

    def volumes(self, background: float | None) -> list[np.ndarray]:
        """What the tiles would be cut from. A series gives its mean, and one departure from it."""
        volumes = []
        for block in self._blocks:
            values = prepare(block, Lossy(self._scale, background))[1]
            mean = values.mean(0)
            volumes.append(mean * np.float32(math.sqrt(self._run)))
            if len(values) > 1:
                volumes.append(values[-1] - mean)
        return volumes

    def background(self, step: float) -> float | None:
        """The lowest value or zero, if coding where it lies costs less than coding its edges."""
        options = {self._scale.low, min(max(0, self._scale.low), self._scale.high)}
        share, value = max(
            (np.mean([np.mean(block == option) for block in self._blocks]), option)
            for option in options
        )
        if share < _FEWEST_BACKGROUND:
            return None
        plain = self.volumes(None)
        tile = tuple(min(_FIRST_TILE, n) for n in plain[0].shape)
        cost = _bits(plain, tile, step)
        stream = Stream.writer(sum(block.size for block in self._blocks))
        for block in self._blocks:
            code_labels(stream, block == value, BACKGROUND)
        mask_bits = 8 * len(stream.finish()) * self._run / len(self._blocks[0])
        if mask_bits > cost / 2:
            return None
        masked = _bits(self.volumes(value), tile, step) + _MASK_WEIGHT * mask_bits
        return value if masked < cost else None


def _bits(volumes: list[np.ndarray], tile: tuple[int, ...], step: float) -> float:
    """Roughly the bits that the volumes need, with their error counted in bits too."""
    transform = cosine_transform(tile, volumes[0].shape)
    total = 0.0
    for volume in volumes:
        squares = np.square(transform.analyse(volume) * np.float32(math.sqrt(_SHARPNESS) / step))
        total += float(np.log2(squares + np.float32(1)).sum()) / 2
    return total * (1 + _PER_DOUBLING * math.log2(math.prod(tile)))


def choose_tile(volumes: list[np.ndarray], step: float) -> tuple[int, ...]:
    """Along each axis in turn, walk to the length that needs the fewest bits."""
    bits = cache(lambda tile: _bits(volumes, tile, step))
    options = [[t for t in TILES if t <= length] for length in volumes[0].shape]
    tile = tuple(min(_FIRST_TILE, each[-1]) for each in options)
    for axis in (0, 1, 2, 0):  # the first is walked again, as the others have changed
        lengths = options[axis]
        place = lengths.index(tile[axis])
        for direction in (-1, 1):
            while 0 <= place + direction < len(lengths):
                other = (*tile[:axis], lengths[place + direction], *tile[axis + 1 :])
                if bits(other) >= bits(tile):
                    break
                tile, place = other, place + direction
    return tile
