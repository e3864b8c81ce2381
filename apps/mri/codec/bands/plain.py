"""Rounds and codes a volume's tile coefficients for `Unbiased`.

At its fine steps most coefficients are noise, in which prediction and networks gain little. So
each is rounded to an even level, and its context is a blend of the magnitudes around it. A band
goes row by row, and one flag covers the tiles of a row where nothing is expected.
"""

from typing import NamedTuple

import numpy as np

from _appkit.jit import as_int, inlined, inner, outer
from mri.codec.bands.contexts import BEFORE, LARGEST, expect
from mri.codec.bands.grid import Grid
from mri.codec.entropy.rangecoder import (
    EVEN_LEVELS,
    GAPS,
    Coder,
    code_magnitude,
    level_of,
    load,
    small_level_of,
    step_signed,
    store,
)
from mri.codec.entropy.stream import Stream
from mri.codec.transform.lapped import Transform

QUIET = 8  # an expectation of 64 stands for about one step
_LARGEST_INDEX = np.float32(1 << 30)


class _Work(NamedTuple):
    """Planes as `Grid` lays them out, and then one row's worth."""

    wide: np.ndarray  # for every band; until it is coded, that of the previous volume in a series
    own: np.ndarray
    expected: np.ndarray
    blend: np.ndarray
    indices: np.ndarray
    listed: np.ndarray


@inlined
def _blend(work: _Work, last: np.ndarray, cell: int, dz: int, dx: int) -> None:
    """The expectations of the row from `cell` on, given the rows and the volume before it."""
    blend, expected, last = work.blend, work.expected[cell:], last[cell:]
    left, below = work.own[cell - dx - 1 :], work.own[cell - dz - 1 :]
    ahead = work.own[cell - dz + dx :]
    for i in range(len(blend)):
        near = left[i] + 2 * left[i + 1] + left[i + 2] + below[i + 1] + ahead[i]
        usual = np.int32(np.int32(3 * expected[i] + 10 * near) >> 2)
        before = min(np.int32(last[i]), np.int32(2 * usual))
        blend[i] = np.int32(usual + before) >> 1 if before else usual


@inner
def _code_listed(
    coder: Coder, data: np.ndarray, indices: np.ndarray, levels: np.ndarray, listed: np.ndarray
) -> None:
    state = load(coder)
    for i in listed:
        context = EVEN_LEVELS + (levels[i] & 127)  # the mask lets the compiler drop other cases
        state, indices[i] = step_signed(coder, state, data, as_int(indices[i]), context)
    store(coder, state)


@inlined
def _code_row(coder: Coder, data: np.ndarray, work: _Work) -> None:
    """Code the row's indices. A reader starts with zeros."""
    blend, indices, listed = work.blend, work.indices, work.listed
    live = surprise = hope = np.int32(0)
    for i in range(len(blend)):
        is_quiet = blend[i] < QUIET
        live = np.int32(live + (not is_quiet))
        surprise = np.int32(surprise | (indices[i] if is_quiet else 0))
        hope = np.int32(hope + (blend[i] + 1 if is_quiet else 0))
    least = QUIET
    if hope and code_magnitude(coder, data, as_int(surprise != 0), GAPS + level_of(16 * hope)):
        least = 0
    elif not live:
        return
    count = np.uint64(0)
    for i in range(len(blend)):
        listed[count] = i
        count += np.uint64(blend[i] >= least)
    for i in range(len(blend)):
        blend[i] = small_level_of(32 * blend[i])
    _code_listed(coder, data, indices, blend, listed[:count])


@inner
def _summarise(work: _Work, wide: np.ndarray, dz: int, dx: int) -> None:
    own, expected, wide = work.own, work.expected[dz:], wide[dz:]
    up, left, right = own[2 * dz :], own[dz - dx :], own[dz + dx :]
    front, here, back = own[dz - 1 :], own[dz:], own[dz + 1 :]
    for i in range(len(own) - 2 * dz):
        around = own[i] + up[i] + left[i] + right[i] + front[i] + back[i]
        wide[i] = np.uint16(np.uint32(expected[i] * 5) >> 3) + 12 * here[i] + 2 * around


@inner
def _contrast(means: np.ndarray, z: int, x: int, own: np.ndarray) -> None:
    """What stands for the magnitudes of a row of tile means: their differences."""
    row, left, below = means[z, x], means[z, max(x - 1, 0)], means[max(z - 1, 0), x]
    for y in range(len(row)):
        total = abs(row[y] - below[y]) + abs(row[y] - left[y]) + abs(row[y] - row[max(y - 1, 0)])
        own[y] = np.int32(min(np.float32(LARGEST), total * np.float32(0.25)))


@outer
def _code_bands(
    coder: Coder,
    data: np.ndarray,
    coefficients: np.ndarray,
    half_scale: float,
    means: np.ndarray,
    bands: np.ndarray,
    earlier: np.ndarray,
    work: _Work,
    levels: np.ndarray,
) -> None:
    nz, nx, ny = means.shape
    dz, dx, area, indices = (nx + 2) * (ny + 2), ny + 2, len(work.own), work.indices
    for band in range(len(bands)):
        w, v, u = bands[band]
        wide = work.wide[(band + 1) * area :]
        expect(work.wide, earlier[band], area, work.expected)
        for z in range(nz):
            for x in range(nx):
                cell = (z + 1) * dz + (x + 1) * dx + 1
                start = ((w * nz + z) * levels.shape[1] + u * nx + x) * levels.shape[2] + v * ny
                own, row = work.own[cell:], levels[w * nz + z, u * nx + x, v * ny :]
                if band == 0:
                    _contrast(means, z, x, own)
                    for y in range(ny):
                        row[y] = means[z, x, y]
                    continue
                if coder.reading:
                    for y in range(ny):
                        indices[y] = 0
                else:
                    source = coefficients[start:]
                    for y in range(ny):
                        half = min(max(source[y] * half_scale, -_LARGEST_INDEX), _LARGEST_INDEX)
                        indices[y] = np.int32(np.rint(half))
                _blend(work, wide, cell, dz, dx)
                _code_row(coder, data, work)
                for y in range(ny):
                    row[y] = np.float32(indices[y]) * np.float32(2)
                    own[y] = np.int32(min(abs(row[y]), np.float32(LARGEST)))
        _summarise(work, wide, dz, dx)


class PlainCoder:
    """Codes all bands but the first, of the volumes of one series in turn."""

    few_means = 256  # so many tile means are coded as plain numbers

    def __init__(self, transform: Transform) -> None:
        self._padded, grid = transform.padded, Grid(transform.tile, transform.grid)
        self._bands = np.ascontiguousarray(grid.bands)
        self._earlier = grid.neighbours(BEFORE) * grid.area
        self._work = _Work(
            wide=np.zeros((len(grid.bands) + 1) * grid.area, np.uint16),
            own=np.zeros(grid.area, np.uint16),
            expected=np.zeros(grid.area, np.uint16),
            blend=np.zeros(grid.tiles[1], np.int32),
            indices=np.zeros(grid.tiles[1], np.int32),
            listed=np.zeros(grid.tiles[1] + 1, np.uint32),
        )

    def code(
        self, stream: Stream, coefficients: np.ndarray, scale: float, means: np.ndarray
    ) -> np.ndarray:
        """`coefficients` times `scale`, as rounded, given the first band's, `means`."""
        levels = np.empty(self._padded, np.float32)
        _code_bands(
            stream.coder,
            stream.data,
            coefficients.reshape(-1),
            np.float32(scale / 2),
            np.ascontiguousarray(means.transpose(0, 2, 1)),
            self._bands,
            self._earlier,
            self._work,
            levels,
        )
        return levels
