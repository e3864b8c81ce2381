"""Seeded problems for `accel.recover`: the paper's, and a room for radio tomography."""

from typing import Any

import numpy as np
import scipy.fft
import scipy.sparse
from numpy.typing import NDArray

Array = NDArray[Any]
Shape = tuple[int, int, int]

ROOM = (40, 40, 10)  # voxels of 15 x 15 x 25 cm
# From and to along each axis, and the loss in dB for each voxel crossed.
FURNITURE = (
    ((0, 13), (0, 4), (0, 8), 0.5),  # a wardrobe
    ((16, 25), (13, 29), (2, 4), 0.6),  # a table's top
    ((33, 40), (7, 23), (0, 3), 0.4),  # a sofa
    ((7, 10), (27, 30), (0, 7), 1.0),  # a person
    ((29, 32), (33, 36), (0, 10), 0.8),  # a pillar
)


def low_tubal_rank(shape: Shape, rank: int, seed: int = 0) -> Array:
    rng, (rows, columns, depth) = np.random.default_rng(seed), shape
    slices = rng.normal(size=(depth, rows, rank)) @ rng.normal(size=(depth, rank, columns))
    return scipy.fft.idct(np.moveaxis(slices, 0, -1), norm="ortho")


def gaussian_operator(shape: Shape, rate: float) -> Array:
    """float32, with `rate` measurements for each entry of the tensor."""
    size = int(np.prod(shape))
    return np.random.default_rng(1).standard_normal((round(rate * size), size), np.float32)


def room() -> Array:
    losses = np.zeros(ROOM)
    for *spans, loss in FURNITURE:
        losses[tuple(slice(*span) for span in spans)] = loss
    return losses


def radio_links(shape: Shape, count: int, radios: int = 400) -> Any:
    """A sparse matrix of the length of each link in each voxel, for radios on the four walls."""
    rng = np.random.default_rng(0)
    places, walls = rng.random((radios, 3)), np.arange(radios) % 4
    places[np.arange(radios), walls // 2] = walls % 2
    places *= shape
    pairs = np.argwhere(walls[:, None] < walls)
    starts, ends = places[rng.permutation(pairs)[:count].T]
    samples = 4 * max(shape)  # points along each link
    shares = ((np.arange(samples) + 0.5) / samples)[:, None, None]
    voxels = np.ravel_multi_index((starts + shares * (ends - starts)).astype(int).T, shape)
    lengths = np.repeat(np.linalg.norm(ends - starts, axis=1) / samples, samples)
    links = np.repeat(np.arange(count), samples)
    return scipy.sparse.csr_array((lengths, (links, voxels.ravel())), (count, int(np.prod(shape))))
