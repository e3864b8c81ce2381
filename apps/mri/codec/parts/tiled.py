"""A chunk as cosine tiles and, in a series, a Tucker factor along time.

The tiles overlap and are 1 to 16 voxels a side. The factor along time is the chunk's own, and is
cut to the rank that is worth coding.
"""

import itertools
import math
from functools import cached_property

import numpy as np

from mri.codec.arrays.products import product
from mri.codec.bands.outline import Outline
from mri.codec.bands.pyramid import NOTHING, Pyramid
from mri.codec.entropy.stream import Stream
from mri.codec.parts.head import FILTERED, Lossy
from mri.codec.transform.factors import Factor
from mri.codec.transform.lapped import Transform
from mri.codec.transform.postfilter import Filter, code_filter

_FILTERED_COMPONENTS = 3  # later ones are mostly noise
_STEPS_PER_OCTAVE = 1024
_OCTAVES = 22
FINEST_STEP = 2.0**-15
COARSEST_STEP = FINEST_STEP * 2.0 ** (_OCTAVES - 1)


def _step_of(code: int) -> float:
    octave, fraction = divmod(code, _STEPS_PER_OCTAVE)
    return math.ldexp(FINEST_STEP * (1 + fraction / _STEPS_PER_OCTAVE), octave)


def _code_of(step: float) -> int:
    mantissa, octave = math.frexp(min(max(step, FINEST_STEP), COARSEST_STEP) / FINEST_STEP)
    return (octave - 2) * _STEPS_PER_OCTAVE + int(2 * mantissa * _STEPS_PER_OCTAVE)


def _orientation(lossy: Lossy) -> list[int]:
    """The order in which the axes are transformed. The coder expects thick slices along the first,
    so an axis whose tile is under half as long as z's changes places with it."""
    tile, order = [basis.tile for basis in lossy.bases], [0, 1, 2]
    thick = tile.index(min(tile))
    if 2 * tile[thick] < tile[0]:
        order[0], order[thick] = thick, 0
    return order


def _turned(lossy: Lossy, values: np.ndarray) -> np.ndarray:
    """From (t, z, y, x) to the orientation of the tiles, or back."""
    return values.transpose(0, *(1 + axis for axis in _orientation(lossy)))


def _transform(lossy: Lossy, shape: tuple[int, ...]) -> Transform:
    order = _orientation(lossy)
    return Transform(tuple(lossy.bases[a] for a in order), tuple(shape[1 + a] for a in order))


class Tiles:
    """The coefficients of a chunk's (t, z, y, x) `values`, which are overwritten.

    A series has a factor along `time`, with a component for each of its columns.
    """

    def __init__(self, lossy: Lossy, values: np.ndarray, time: Factor | None) -> None:
        self._lossy, self._shape, self._time = lossy, values.shape, time
        transform = _transform(lossy, values.shape)
        self._energies = []
        if time:
            values = product(time.matrix.T, values, values[: time.rank])
            self._energies = [float(np.einsum("zyx,zyx", volume, volume)) for volume in values]
        volumes, filtered = _turned(lossy, values), _FILTERED_COMPONENTS * (lossy.style == FILTERED)
        self._components = [transform.analyse(volume) for volume in volumes]
        self._filters = [Filter(v) for v in volumes[:filtered]]

    @cached_property
    def outline(self) -> Outline:
        return Outline.of(self._components, self._energies)

    def write(self, stream: Stream, step: float, rank: int) -> np.ndarray:
        """Write the first `rank` components. Returns what the values will decode to."""
        step = _step_of(stream.number(_code_of(step), 0, _OCTAVES * _STEPS_PER_OCTAVE))
        factor = None
        if self._time:
            factor = self._time.first(stream.number(rank, 0, self._shape[0]))
            factor.write(stream)
        kept = list(itertools.zip_longest(self._components, self._filters))[:rank]
        return _code_components(stream, self._lossy, self._shape, kept, factor, step)


def read_tiles(stream: Stream, lossy: Lossy, shape: tuple[int, ...]) -> np.ndarray:
    step = _step_of(stream.number(0, 0, _OCTAVES * _STEPS_PER_OCTAVE))
    factor, rank = None, 1
    if shape[0] > 1:
        rank = stream.number(0, 0, shape[0])
        factor = Factor.read(stream, shape[0], rank)
    return _code_components(stream, lossy, shape, [(NOTHING, None)] * rank, factor, step)


def _code_components(
    stream: Stream,
    lossy: Lossy,
    shape: tuple[int, ...],
    components: list[tuple[np.ndarray, Filter | None]],
    factor: Factor | None,
    step: float,
) -> np.ndarray:
    transform = _transform(lossy, shape)
    pyramid = Pyramid(transform, plain=lossy.plain)
    values = np.empty((shape[0], *transform.shape), np.float32)
    for volume, (coefficients, its_filter) in zip(values, components, strict=False):
        transform.synthesise(pyramid.code(stream, coefficients, 1 / step), volume)
        if lossy.style == FILTERED:
            code_filter(stream, volume, its_filter.fit(volume, step) if its_filter else None)
    if factor:
        product(factor.matrix, values[: factor.rank], values)
    values *= np.float32(step)
    return _turned(lossy, values)
