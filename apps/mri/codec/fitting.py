"""The factors of the tiled codec, from `accel.rhosvd` on samples of the scan.

There is one call for the tiles, and one for each chunk of a series. A tile's factor lies halfway
between the cosines and the HOSVD's, which alone packs energy well but leaves fewer zeros.
"""

import math
import threading
from functools import cache

import numpy as np

import accel
from mri.codec.factors import Factor
from mri.codec.head import TileFactor
from mri.codec.lapped import Transform

_TILE_SAMPLES = 1 << 18  # entries of the tensor that is decomposed, at most
_TIME_SAMPLES = 1 << 20
_TILE_SPACING = 2.0**-5
_ENOUGH_TILES = 64


class Fitter:
    """A device, which serves the encoder's threads one at a time."""

    def __init__(self, device: str | accel.Device) -> None:
        self._device, self._lock = accel.open_device(device), threading.Lock()

    def decompose(self, tensor: np.ndarray, ranks: tuple[int, ...]) -> accel.Tucker:
        with self._lock:
            return accel.rhosvd(tensor, ranks, seed=0, device=self._device)

    def _all_columns(self, samples: np.ndarray) -> accel.Tucker:
        """Full factors for each axis but the first, which is split into two short ones."""
        side = math.isqrt(len(samples))
        tensor = samples[: side * side].reshape(side, side, *samples.shape[1:])
        return self.decompose(tensor, tensor.shape)

    def time_factor(self, values: np.ndarray, step: float) -> Factor:
        """All of its columns, each rounded to suit the norm of its component."""
        series = values.reshape(len(values), -1)
        count = min(series.shape[1], _TIME_SAMPLES // len(values), 128**2)
        picks = np.random.default_rng(0).choice(series.shape[1], count, replace=False)
        core, factors = self._all_columns(series[:, np.sort(picks[: math.isqrt(count) ** 2])].T)
        norms = np.sqrt(np.square(core, dtype=np.float64).mean((0, 1)) * series.shape[1])
        return Factor.near(factors[2], step / (norms + step))

    def tile_factors(
        self, blocks: list[np.ndarray], tile: tuple[int, ...], step: float
    ) -> tuple[TileFactor, ...]:
        """The HOSVD of the blocks' tiles, each scaled alike and taken in the cosine basis."""
        transform = cosine_transform(tile, blocks[0].shape)
        (tz, ty, tx), (nz, ny, nx) = tile, transform.grid
        tiles = np.stack([transform.analyse(block) for block in blocks])
        tiles = tiles.reshape(-1, tz, nz, tx, nx, ty, ny).transpose(0, 2, 4, 6, 1, 5, 3)
        tiles = tiles.reshape(-1, *tile)[: _TILE_SAMPLES // math.prod(tile)] / np.float32(step)
        tiles = tiles / np.sqrt(1 + np.abs(tiles))  # so that a few large ones do not decide
        factors = self._all_columns(tiles)[1][2:]
        enough = len(tiles) >= _ENOUGH_TILES
        return tuple(_tile_factor(f if enough else np.eye(len(f))) for f in factors)


@cache
def cosine_factor(tile: int) -> TileFactor:
    return _tile_factor(np.eye(tile))


def cosine_transform(tile: tuple[int, ...], shape: tuple[int, ...]) -> Transform:
    return Transform(tuple(cosine_factor(length).basis for length in tile), shape)


def _tile_factor(columns: np.ndarray) -> TileFactor:
    """A factor halfway from the cosines to `columns`: a constant, then odd and even by turns.

    The coder's predictions rest on that order. Columns that are too far from it to be matched with
    cosines, as in white noise, are not used.
    """
    order = np.abs(columns).argmax(1)
    k = np.arange(1, len(columns))
    rotation = columns[1:, order[1:]] * ((k[:, None] + k) % 2 == 0)
    unclear = np.abs(np.diag(rotation)) < 0.9
    rotation[:, unclear] = np.eye(len(k))[:, unclear]
    rotation = (rotation * np.sign(np.diag(rotation)) + np.eye(len(k))) / 2
    return TileFactor(Factor.near(rotation, np.full(len(k), _TILE_SPACING)))
