"""How large a coefficient is likely to be, from the magnitudes of those already coded."""

import math

import numpy as np

from _appkit.jit import inner
from mri.codec.arrays.products import whole_lanes
from mri.codec.bands.grid import COLOURS, HERE, Grid, X, Y, Z

# A band's planes of integers: the magnitudes of its levels; their sums over the six neighbouring
# tiles; the magnitudes of its values, blended with those around and before; and the first and third
# of the previous volume in a series.
OWN, AROUND, WIDE, LAST_OWN, LAST_WIDE = range(5)
PLANES = 5
LARGEST = 511  # magnitudes are capped at this
BATCH = 240  # cells that go through the networks together; rows of 256 would clash in the cache

BEFORE = [tuple(-np.array(axis)) for axis in (Z, Y, X)]
# Each input is the square root of one cell or of the sum of two: (plane, band offset, tile offset).
_INPUTS = (
    *([(plane, band, HERE)] for plane in (OWN, AROUND, WIDE) for band in BEFORE),
    [(OWN, (0, -2, 0), HERE), (OWN, (0, 0, -2), HERE)],
    [(OWN, (0, -1, -1), HERE), (OWN, (0, -1, 1), HERE)],
    [(OWN, (-1, 1, 0), HERE), (OWN, (-1, 0, 1), HERE)],
    [(WIDE, (0, -1, 1), HERE), (WIDE, (0, -2, 1), HERE)],
    [(WIDE, (-1, 1, 0), HERE), (WIDE, (-1, 0, 1), HERE)],
    [(LAST_OWN, HERE, HERE)],
    [(LAST_WIDE, HERE, HERE)],
    [(OWN, HERE, Z), (OWN, HERE, BEFORE[0])],
    [(OWN, HERE, Y), (OWN, HERE, BEFORE[1])],
    [(OWN, HERE, X), (OWN, HERE, BEFORE[2])],
)
INPUTS = len(_INPUTS)
TRAITS = 15 + COLOURS


def reads(grid: Grid) -> np.ndarray:
    """(band, input, 2): from a tile's cell to the two that the input reads."""
    table = np.zeros((len(grid.bands), INPUTS, 2), np.int64)
    for side in range(2):
        used = [i for i, cells in enumerate(_INPUTS) if side < len(cells)]
        planes, bands, tiles = zip(*(_INPUTS[i][side] for i in used), strict=True)
        starts = (grid.neighbours(bands) * PLANES + planes) * grid.area
        table[:, used, side] = starts + tiles @ grid.strides
    return table


def earlier(grid: Grid) -> np.ndarray:
    """(band, axis): where the WIDE plane of the band just before starts."""
    return (grid.neighbours(BEFORE) * PLANES + WIDE) * grid.area


def traits(grid: Grid) -> np.ndarray:
    """(band, colour, trait): the networks' inputs that are the same for a whole pass."""
    bands = grid.bands
    sizes = np.broadcast_to(np.sqrt(grid.tile) / 4, bands.shape)
    table = np.zeros((len(bands), COLOURS, TRAITS), np.float32)
    table[..., :-COLOURS] = np.hstack(
        [bands / grid.tile, bands == 0, bands == 1, sizes, bands.sum(1, keepdims=True) == [1, 2, 3]]
    )[:, None]
    table[..., -COLOURS:] = np.eye(COLOURS)
    return table


@inner
def expect(planes: np.ndarray, starts: np.ndarray, first: int, expected: np.ndarray) -> None:
    """The mean WIDE of the bands just before one along each axis. Band 1 starts at `first`."""
    present = 0
    for start in starts:
        present += start >= first
    share = np.uint32(256 // max(present, 1))
    z, y, x = planes[starts[0] :], planes[starts[1] :], planes[starts[2] :]
    for i in range(len(expected)):
        expected[i] = np.uint32(np.uint32(z[i] + y[i] + x[i]) * share) >> 8


@inner
def summarise(
    band: np.ndarray, values: np.ndarray, strides: np.ndarray, expected: np.ndarray
) -> None:
    """Fill in AROUND and WIDE, once the values and the OWN plane of `band` are complete."""
    area, dz, dx = len(expected), strides[0], strides[2]
    around, wide = band[AROUND * area + dz :], band[WIDE * area + dz :]
    up, down, left, right = band, band[2 * dz :], band[dz - dx :], band[dz + dx :]
    front, back, before, own = band[dz - 1 :], band[dz + 1 :], expected[dz:], values[dz:]
    for i in range(area - 2 * dz):
        around[i] = up[i] + down[i] + left[i] + right[i] + front[i] + back[i]
    for i in range(area - 2 * dz):
        size = np.int32(min(np.float32(LARGEST), abs(own[i])) * np.float32(12))
        wide[i] = np.uint16(np.uint32(before[i] * 5) >> 3) + size + 2 * around[i]


@inner
def gather(planes: np.ndarray, starts: np.ndarray, cells: np.ndarray, inputs: np.ndarray) -> None:
    """The inputs, a row of BATCH each, for at most that many cells."""
    for j in range(INPUTS):
        first, second, row = planes[starts[j, 0] :], planes[starts[j, 1] :], inputs[j * BATCH :]
        if starts[j, 1]:
            for i in range(len(cells)):
                row[i] = np.int32(first[cells[i]] + second[cells[i]])
        else:
            for i in range(len(cells)):
                row[i] = first[cells[i]]
        for i in range(whole_lanes(len(cells))):
            row[i] = math.sqrt(row[i])
