"""Codes a volume's tile coefficients, band by band.

In each band the tiles where nothing is expected come first, as gaps between the exceptions. The
rest follow in four interleaved colours, so that later ones see earlier ones on all sides. Those
that are expected to be large are predicted, and only the difference is quantised.
"""

from typing import NamedTuple

import numpy as np

from _appkit.jit import as_int, inlined, inner, outer
from mri.codec.bands import contexts, forecast, stencils
from mri.codec.bands.contexts import AROUND, BATCH, LARGEST, LAST_OWN, LAST_WIDE, OWN, PLANES, WIDE
from mri.codec.bands.forecast import ROW_MEAN, ROW_STENCILS
from mri.codec.bands.grid import COLOURS, Grid
from mri.codec.bands.levels import Batch, code_batch, code_quiet, empty_batch
from mri.codec.entropy.rangecoder import FRACTION, Coder
from mri.codec.entropy.stream import Stream
from mri.codec.transform.lapped import Transform

# These are part of the format. An expectation of 64 stands for about one step.
QUIET = 20  # an expectation below this is coded by gaps
STRONG = 64  # from this on a coefficient is predicted


class _Tables(NamedTuple):
    cells: np.ndarray
    colour_starts: np.ndarray
    places: np.ndarray
    band_places: np.ndarray
    strides: np.ndarray
    earlier: np.ndarray
    reads: np.ndarray
    traits: np.ndarray


class _Known(NamedTuple):
    """What is known of the volume so far."""

    planes: np.ndarray
    values: np.ndarray
    leanings: np.ndarray  # (cell, gate)
    expected: np.ndarray
    lists: np.ndarray  # (quiet, weak or strong; i): the cells of the current band
    starts: np.ndarray  # (list, colour)
    found: np.ndarray


@inner
def _split(tables: _Tables, known: _Known) -> None:
    quiet, weak, strong = known.lists[0], known.lists[1], known.lists[2]
    a = b = c = np.uint64(0)
    for colour in range(COLOURS):
        for cell in tables.cells[tables.colour_starts[colour] : tables.colour_starts[colour + 1]]:
            is_live = np.uint64(known.expected[cell] >= QUIET)
            is_strong = np.uint64(known.expected[cell] >= STRONG)
            quiet[a] = weak[b] = strong[c] = cell
            a, b, c = a + np.uint64(1) - is_live, b + is_live - is_strong, c + is_strong
        ends = known.starts[:, colour + 1]
        ends[0], ends[1], ends[2] = a, b, c


class Coding(NamedTuple):
    """All that the kernels need for one volume."""

    coder: Coder
    data: np.ndarray
    coefficients: np.ndarray
    scale: float
    tables: _Tables
    taps: stencils.Taps
    model: forecast.Forecaster
    known: _Known
    batch: Batch


@inlined
def _band(coding: Coding, band: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Its coefficients, its planes and its values."""
    known, start = coding.known, (band + 1) * len(coding.tables.places)
    source = coding.coefficients[coding.tables.band_places[band] :]
    return source, known.planes[start * PLANES :], known.values[start:]


@inlined
def open_band(coding: Coding, band: int, usual: int) -> int:
    """Sort its tiles into the lists, and code the quiet ones. Returns the next `usual`."""
    coder, data, _, scale, tables, _, _, known, _ = coding
    (source, own, values), places = _band(coding, band), tables.places
    contexts.expect(known.planes, tables.earlier[band], PLANES * len(places), known.expected)
    _split(tables, known)
    quiet = known.lists[0][: known.starts[0, COLOURS]]
    if len(quiet):
        found = code_quiet(
            coder, data, source, scale, places, quiet, known.found, own, values, usual
        )
        usual += ((found << FRACTION) + 64 - usual) >> 2
    return usual


@inlined
def code_cells(
    coding: Coding, band: int, colour: int, is_strong: bool, cells: np.ndarray, state: int
) -> int:
    """One batch, from the trellis's `state`. Returns the next."""
    coder, data, _, scale, tables, taps, model, known, batch = coding
    (source, own, values), traits = _band(coding, band), tables.traits[band, colour]
    work, means, count = model.work, model.work[ROW_MEAN * BATCH :], len(cells)
    contexts.gather(known.planes, tables.reads[band], cells, work)
    if is_strong:
        stencils.gather(known.values, taps, band, cells, work[ROW_STENCILS * BATCH :])
        forecast.predict(model, traits, known.leanings, tables.strides, cells)
    else:
        forecast.predict_zero(work, count)
    forecast.choose_levels(model, traits, batch.levels[:count])
    if not coder.reading:
        for i in range(count):
            batch.residuals[i] = source[tables.places[cells[i]]] * scale - means[i]
    state = code_batch(coder, data, batch, count, state)
    for i in range(count):
        own[cells[i]] = min(abs(batch.residuals[i]), LARGEST)
        batch.residuals[i] += means[i]
        values[cells[i]] = batch.residuals[i]
    if is_strong:
        forecast.learn(work, batch.residuals, cells, known.leanings)
    return state


@inlined
def close_band(coding: Coding, band: int) -> None:
    _, own, values = _band(coding, band)
    contexts.summarise(own, values, coding.tables.strides, coding.known.expected)


@outer
def code_bands(coding: Coding) -> None:
    known, usual, state = coding.known, as_int(1 << FRACTION), as_int(0)
    for band in range(1, len(coding.tables.band_places)):
        usual = open_band(coding, band, usual)
        for part in range(2 * COLOURS):
            colour, is_strong = part // 2, part % 2 == 0
            starts, listed = known.starts[1 + is_strong], known.lists[1 + is_strong]
            for start in range(starts[colour], starts[colour + 1], BATCH):
                cells = listed[start : min(start + BATCH, starts[colour + 1])]
                state = code_cells(coding, band, colour, is_strong, cells, state)
        close_band(coding, band)


class BandCoder:
    """Codes all bands but the first, of the volumes of one series in turn."""

    few_means = 16  # so many tile means are coded as plain numbers

    def __init__(self, transform: Transform) -> None:
        self.transform = transform
        self.grid = grid = Grid(transform.tile, transform.grid)
        self._tables = _Tables(
            *grid.cells(),
            *grid.places(),
            grid.strides,
            contexts.earlier(grid),
            contexts.reads(grid),
            contexts.traits(grid),
        )
        self._taps, self._model = stencils.taps(grid), forecast.forecaster()
        bands, tiles = len(grid.bands) + 1, len(self._tables.cells) + 1
        self._planes = np.zeros((bands, PLANES, grid.area), np.uint16)
        self._values = np.zeros((2, bands, grid.area), np.float32)
        self._used = False
        self._known = _Known(
            self._planes.reshape(-1),
            self._values.reshape(-1),
            leanings=np.zeros((grid.area, 8), np.float32),
            expected=np.zeros(grid.area, np.uint16),
            lists=np.zeros((3, tiles), np.uint32),
            starts=np.zeros((3, COLOURS + 1), np.int64),
            found=np.zeros(tiles, np.int32),
        )
        self._batch = empty_batch()

    def code(
        self, stream: Stream, coefficients: np.ndarray, scale: float, means: np.ndarray
    ) -> np.ndarray:
        """`coefficients` times `scale`, as quantised, given the first band's, `means`."""
        if self._used:
            self._planes[:, LAST_OWN] = self._planes[:, OWN]
            self._planes[:, LAST_WIDE] = self._planes[:, WIDE]
            self._planes[:, OWN] = 0
            self._values[1] = self._values[0]
            self._values[0] = 0
        self._used = True
        self._start_from(means)
        parts = self._tables, self._taps, self._model, self._known, self._batch
        code_bands(Coding(stream.coder, stream.data, coefficients.reshape(-1), scale, *parts))
        return self._as_coefficients()

    def _start_from(self, means: np.ndarray) -> None:
        """The first band's planes, and first leanings, come from the slopes between tile means."""
        grid, padded = self.grid, np.pad(means, 1, "edge")
        grid.whole(self._values[0, 1])[...] = padded
        inner_part = (slice(1, -1),) * 3
        contrast, slopes = np.zeros_like(means), []
        for axis in range(3):
            before, after = (
                padded[(*inner_part[:axis], part, *inner_part[axis + 1 :])]
                for part in (slice(-2), slice(2, None))
            )
            contrast += np.abs(means - before) + np.abs(after - means)
            slopes.append(after - before)
        contrast = np.fmin(contrast * np.float32(0.125), LARGEST)
        grid.inside(self._planes[1, OWN])[...] = contrast
        grid.inside(self._planes[1, AROUND])[...] = contrast
        grid.inside(self._planes[1, WIDE])[...] = contrast * np.float32(32)
        leanings = self._known.leanings
        leanings *= np.float32(0.25)
        z, y, x = slopes
        energy = z * z + y * y + x * x + np.float32(32)
        for gate, product in ((3, z * y), (4, z * x), (5, y * x)):
            grid.inside(leanings[:, gate])[...] += product / (energy + energy)

    def _as_coefficients(self) -> np.ndarray:
        (nz, ny, nx), (tz, ty, tx) = self.grid.tiles, self.grid.tile
        planes = self._values[0, 1:].reshape(-1, nz + 2, nx + 2, ny + 2)[:, 1:-1, 1:-1, 1:-1]
        result = np.empty((tz, nz, tx, nx, ty, ny), np.float32)
        result.transpose(0, 4, 2, 1, 3, 5)[tuple(self.grid.bands.T)] = planes
        return result.reshape(self.transform.padded)
