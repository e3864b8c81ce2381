"""What a coefficient is predicted from: signed sums of coefficients in and around its tile.

A stencil that changes sign, relative to its target, when some axes are mirrored can only help if
the picture there is lopsided in that way: an edge leans left or right, or sits early or late in
its tile. So stencils are grouped by those axes, and each group passes through a gate that every
tile learns as its bands arrive.
"""

import itertools
import math
from typing import NamedTuple

import numpy as np

from _appkit.jit import inner
from mri.codec.arrays.products import whole_lanes
from mri.codec.bands.contexts import BATCH
from mri.codec.bands.grid import Grid

# The mirrorings (z, y, x) that flip each group. The first has no gate.
_GROUPS: list[tuple[int, ...]] = [
    (0, 0, 0),
    (1, 0, 0),
    (0, 1, 0),
    (0, 0, 1),
    (1, 1, 0),
    (1, 0, 1),
    (0, 1, 1),
]
GATES = len(_GROUPS)  # the last is for the previous volume of a series
_SHIFTS = {".": [(0, 1)], "+": [(1, 1), (-1, 1)], "-": [(1, 1), (-1, -1)]}
# For each band offset, the stencils. Along (z, y, x) each takes this tile (.), the sum of the two
# next to it (+), or their difference (-).
_MARKS = {
    (0, 0, 0): "..+ .+. +..",
    (0, 0, -1): "... ..- .-. -.. ..+ .-+",
    (0, -1, 0): "... .-. ..- -.. .+. .+-",
    (-1, 0, 0): "... -.. .-. ..-",
    (0, -1, -1): "... ..+ .+.",
    (0, -1, 1): "... ..+ .+.",
    (-1, -1, 0): "...",
    (-1, 1, 0): "...",
    (-1, 0, -1): "...",
    (-1, 0, 1): "...",
    (0, 0, -2): "...",
    (0, -2, 0): "...",
}
_STENCILS = [(band, marks) for band, each in _MARKS.items() for marks in each.split()]
STENCILS = len(_STENCILS) + 1  # the last is the same coefficient of the previous volume
GROUP_OF = np.array(
    [
        _GROUPS.index(tuple((step + (mark == "-")) % 2 for step, mark in zip(*each, strict=True)))
        for each in _STENCILS
    ]
    + [GATES]
)


def stencil_number(band: tuple[int, int, int], marks: str) -> int:
    return _STENCILS.index((band, marks))


class Taps(NamedTuple):
    """Stencil `stencil[j]` gains signs[band, j] · values[starts[band, j] + cell]."""

    stencil: np.ndarray
    starts: np.ndarray  # (band, j, 2)
    signs: np.ndarray  # (band, j, 2)


def _pairs() -> tuple[np.ndarray, ...]:
    """Every stencil as pairs of taps: its number, their tile offsets, and their signs."""
    numbers, tiles, signs = [], [], []
    for number, (_, marks) in enumerate(_STENCILS):
        shifts = [*itertools.product(*(_SHIFTS[mark] for mark in marks))]
        for shift in shifts + [((0, 0),) * 3] * (len(shifts) % 2):
            numbers.append(number)
            tiles.append([tile for tile, _ in shift])
            signs.append(math.prod(sign for _, sign in shift))
    return np.array(numbers[::2]), np.reshape(tiles, (-1, 2, 3)), np.reshape(signs, (-1, 2))


_PAIRS = _pairs()
_MOVES = np.array([[mark != "." for mark in marks] for _, marks in _STENCILS])
# The first band that a stencil may read: tile means count only as differences.
_FIRST_SOURCE = np.array([1 if "-" in marks else 2 for _, marks in _STENCILS])


def taps(grid: Grid) -> Taps:
    """Values lie in planes (this or the previous volume, band, cell)."""
    count, (numbers, tiles, pair_signs) = len(grid.bands), _PAIRS
    sources = grid.neighbours([band for band, _ in _STENCILS])
    # A wave of frequency k turns by k half-cycles from one tile to the next.
    turns = (1 - 2 * (grid.bands @ _MOVES.T % 2)) * (sources >= _FIRST_SOURCE)
    starts = np.empty((count, len(numbers) + 1, 2), np.int64)
    signs = np.empty(starts.shape, np.float32)
    starts[:, :-1] = sources[:, numbers, None] * grid.area + tiles @ grid.strides
    signs[:, :-1] = turns[:, numbers, None] * pair_signs
    starts[:, -1], signs[:, -1] = (count + 2 + np.arange(count))[:, None] * grid.area, (1, 0)
    return Taps(np.append(numbers, STENCILS - 1), starts, signs)


@inner
def gather(values: np.ndarray, taps: Taps, band: int, cells: np.ndarray, rows: np.ndarray) -> None:
    """The stencils, a row of BATCH each, for at most that many cells."""
    for k in range(STENCILS):
        row = rows[k * BATCH :]
        for i in range(whole_lanes(len(cells))):
            row[i] = 0
    for j in range(len(taps.stencil)):
        a, b = taps.signs[band, j, 0], taps.signs[band, j, 1]
        if a:
            first, second = values[taps.starts[band, j, 0] :], values[taps.starts[band, j, 1] :]
            row = rows[taps.stencil[j] * BATCH :]
            for i in range(len(cells)):
                row[i] += a * first[cells[i]] + b * second[cells[i]]
