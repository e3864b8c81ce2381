"""The tile transform: along each axis cosines in each tile, and an overlap between tiles.

Volumes are indexed [z, y, x]. A volume's coefficients are indexed [z, x, y], where each index runs
over the factor's columns and, within a column, over the tiles.
"""

import math
from dataclasses import dataclass
from functools import cache, cached_property, lru_cache
from typing import NamedTuple

import numpy as np

from _appkit.jit import outer
from mri.codec.arrays.products import NO_FLOOR, mix

ONE = 1 << 12  # the matrices that define a transform are integers, in units of 1 / ONE
_CACHED = 1 << 18  # floats that are taken through both axes of a plane at once


@cache
def cosines(length: int, shift: float = 0.0) -> np.ndarray:
    """The orthonormal DCT-II basis as columns, or DCT-IV with a `shift` of 0.5.

    No entry lies near a rounding boundary, so every maths library gives the same integers.
    """
    i, k = np.ogrid[:length, :length]
    basis = np.cos(np.pi * (i + 0.5) * (k + shift) / length)
    return np.rint(ONE * basis / np.sqrt((basis**2).sum(0))).astype(np.int64)


@cache
def seam(overlap: int) -> np.ndarray:
    """What smooths `overlap` samples on each side of a tile boundary. It keeps constants.

    This is the post-filter of Tran, Liang and Tu's time-domain lapped transform (2003).
    """
    weights = np.array([3] + [4] * (overlap - 1))
    odd = (cosines(overlap, 0.5) * weights @ cosines(overlap).T // (4 * ONE))[::-1, ::-1]
    even = ONE * np.eye(overlap, dtype=np.int64)
    same, across = (even + odd) // 2, even - (even + odd) // 2
    return np.block([[same[::-1, ::-1], across[::-1]], [across[:, ::-1], same]])


class _Pieces(NamedTuple):
    """A banded matrix. Piece p adds up `taps[p]` by `weights[kinds[p]]` into `rows[p]`."""

    taps: np.ndarray
    rows: np.ndarray  # a piece at the volume's edge uses only the first `heights[p]`
    heights: np.ndarray
    kinds: np.ndarray
    weights: np.ndarray


@outer
def _apply(source: np.ndarray, target: np.ndarray, pieces: _Pieces, count: int) -> None:
    for plane in range(len(source)):
        for p in range(len(pieces.kinds)):
            rows, weights = pieces.rows[p][: pieces.heights[p]], pieces.weights[pieces.kinds[p]]
            mix(source[plane], pieces.taps[p], weights, target[plane], rows, count, NO_FLOOR)


def _along_middle(
    array: np.ndarray, pieces: _Pieces, length: int, out: np.ndarray | None = None
) -> np.ndarray:
    planes, _, count = array.shape
    source = np.ascontiguousarray(array, np.float32).reshape(planes, -1)
    target = np.empty((planes, length, count), np.float32) if out is None else out
    scaled = pieces._replace(taps=pieces.taps * count, rows=pieces.rows * count)
    _apply(source, target.reshape(planes, -1), scaled, count)
    return target


def _in_planes(
    array: np.ndarray, pieces: tuple[_Pieces, _Pieces], shape: tuple[int, int]
) -> np.ndarray:
    """Along each plane's first axis, then its second, which comes out first."""
    result = np.empty((len(array), *shape), np.float32)
    group = max(1, _CACHED // math.prod(shape))
    for start in range(0, len(array), group):
        some = slice(start, start + group)
        turned = _along_middle(array[some], pieces[0], shape[1]).transpose(0, 2, 1)
        _along_middle(turned, pieces[1], shape[0], result[some])
    return result


@dataclass(frozen=True, eq=False)
class Basis:
    """How one axis is tiled. `factor` is square, nearly orthonormal, and in units of 1 / ONE."""

    factor: np.ndarray
    overlap: int  # at most half a tile

    @property
    def tile(self) -> int:
        return len(self.factor)

    def synthesis(self, tiles: int) -> np.ndarray:
        """Coefficients to samples, for a few tiles. An inner tile's columns have unit length."""
        matrix = self._integers(tiles).astype(np.float64)
        middle = self._integers(3)[:, self.tile : 2 * self.tile]
        return matrix / np.tile(np.sqrt(np.maximum((middle**2).sum(0), 1)), tiles)

    @cached_property
    def mean_gain(self) -> float:
        """How much more an error weighs if neighbouring tile means share it."""
        return abs(math.fsum(self.synthesis(3)[:, self.tile])) / math.sqrt(self.tile)

    def _integers(self, tiles: int) -> np.ndarray:
        seams = ONE * np.eye(tiles * self.tile, dtype=np.int64)
        if self.overlap:
            for edge in range(self.tile, tiles * self.tile, self.tile):
                near = slice(edge - self.overlap, edge + self.overlap)
                seams[near, near] = seam(self.overlap)
        return (seams.reshape(-1, self.tile) @ self.factor).reshape(seams.shape)


@cache
def tile_basis(tile: int) -> Basis:
    return Basis(cosines(tile), min(tile // 2, max(4, 3 * tile // 8)))


class Axis:
    """A basis along an axis of a given length. The last sample is repeated to fill its tile."""

    def __init__(self, basis: Basis, length: int) -> None:
        self.basis, self.length, self.tile = basis, length, basis.tile
        self.tiles = -(-length // self.tile)
        self.padded = self.tiles * self.tile
        self._model = min(self.tiles, 3)  # the first, an inner and the last tile are all kinds

    @cached_property
    def analysis(self) -> _Pieces:
        """Piece t gives the coefficients of tile t."""
        tile, overlap, t = self.tile, self.basis.overlap, np.arange(self.tiles)
        inverse = np.pad(np.linalg.inv(self.basis.synthesis(self._model)), ((0, 0), (overlap,) * 2))
        starts = range(0, self._model * tile, tile)
        weights = [inverse[i : i + tile, i : i + tile + 2 * overlap] for i in starts]
        taps = t[:, None] * tile + np.arange(-overlap, tile + overlap)
        return _Pieces(
            taps.clip(0, self.length - 1),
            t[:, None] + np.arange(tile) * self.tiles,
            np.full(self.tiles, tile),
            np.where(t == t[-1], self._model - 1, np.minimum(t, 1)),
            np.array(weights, np.float32, order="C"),
        )

    @cached_property
    def synthesis(self) -> _Pieces:
        """Piece t gives the samples from the middle of tile t - 1 to the middle of tile t."""
        tile, half, t = self.tile, self.tile // 2, np.arange(self.tiles + 1)
        matrix = np.pad(self.basis.synthesis(self._model), ((0, 2 * tile), (tile, tile)))
        first = np.maximum(t * tile - half, 0)
        weights = [
            matrix[first[k] : first[k] + tile, k * tile : (k + 2) * tile]
            for k in range(self._model + 1)
        ]
        neighbours = (t[:, None] + np.repeat([-1, 0], tile)).clip(0, self.tiles - 1)
        return _Pieces(
            neighbours + np.tile(np.arange(tile), 2) * self.tiles,
            first[:, None] + np.arange(tile),
            (np.minimum((t + 1) * tile - half, self.length) - first).clip(0),
            np.where(t == t[-1], self._model, np.minimum(t, 1)),
            np.array(weights, np.float32, order="C"),
        )


_axis = lru_cache(maxsize=128)(Axis)  # chunks and their pyramids share a few


class Transform:
    """The tile transform of volumes of one shape."""

    def __init__(self, bases: tuple[Basis, ...], shape: tuple[int, ...]) -> None:
        self.shape = shape
        self.z, self.y, self.x = axes = [_axis(*each) for each in zip(bases, shape, strict=True)]
        self.tile = tuple(axis.tile for axis in axes)
        self.grid = tuple(axis.tiles for axis in axes)
        self.padded = (self.z.padded, self.x.padded, self.y.padded)
        self.mean_gain = math.prod(axis.basis.mean_gain for axis in axes if axis.tiles > 1)
        self.size = math.prod(self.padded)

    def analyse(self, volume: np.ndarray) -> np.ndarray:
        z, y, x = self.z, self.y, self.x
        array = _along_middle(volume.reshape(1, z.length, -1), z.analysis, z.padded)
        array = array.reshape(z.padded, y.length, x.length)
        return _in_planes(array, (y.analysis, x.analysis), (x.padded, y.padded))

    def synthesise(self, coefficients: np.ndarray, out: np.ndarray | None = None) -> np.ndarray:
        z, y, x = self.z, self.y, self.x
        array = _in_planes(coefficients, (x.synthesis, y.synthesis), (y.length, x.length))
        array = _along_middle(array.reshape(1, z.padded, -1), z.synthesis, z.length, out)
        return array.reshape(self.shape)

    def means(self, coefficients: np.ndarray) -> np.ndarray:
        """A view of each tile's first coefficient, as a volume."""
        return coefficients[: self.z.tiles, : self.x.tiles, : self.y.tiles].transpose(0, 2, 1)


def cosine_transform(tile: tuple[int, ...], shape: tuple[int, ...]) -> Transform:
    return Transform(tuple(map(tile_basis, tile)), shape)
