"""Fits one Tucker decomposition to a whole scan, and rounds it at little cost in error."""

import math
from collections.abc import Iterator

import numpy as np

from mri.codec.arrays.chunks import Chunking
from mri.codec.arrays.scale import Scale
from mri.codec.arrays.source import Source
from mri.codec.errors import UnreachableGoalError
from mri.codec.parts.head import Lossy
from mri.codec.parts.lossy import prepare
from mri.codec.transform.factors import Factor
from mri.codec.transform.fitting import Fitter
from mri.codec.transform.whole import WholeModel, is_shared, spatial_product, too_large

_ROUNDING_SHARE = 0.022  # of the truncation's squared error: 1.1% more error
_EXACT = 0.06  # an RMS error, in stored integers, that rounding to them all but removes
_RUN_VOXELS = 24 << 20  # decomposed at once; a longer series is merged from such runs
_SPARE = 2  # times the ranks, which each run keeps for the merge


def four_ranks(ranks: tuple[int, ...], shape: tuple[int, ...]) -> tuple[int, ...]:
    """Ranks along (t, z, y, x)."""
    if not 1 <= len(ranks) <= max(len(shape), 3):
        raise ValueError(f"{len(ranks)} ranks for a scan with {len(shape)} axes")
    lengths = (*shape, 1, 1)
    for axis, (rank, length) in enumerate(zip(ranks, lengths, strict=False), 1):
        if not 1 <= rank <= length:
            raise ValueError(f"rank {rank} does not fit axis {axis}; use 1 to {length}")
    x, y, z, *later = (*ranks, *lengths[len(ranks) :])
    if tuple(later) != lengths[3:] and sum(length > 1 for length in shape[3:]) > 1:
        raise UnreachableGoalError("with several axes past the third, those must stay whole")
    return math.prod(later), z, y, x


def _runs(source: Source, scale: Scale) -> Iterator[np.ndarray]:
    run = max(1, _RUN_VOXELS // math.prod(source.shape[1:]))
    for start in range(0, source.shape[0], run):
        values = prepare(source.read((slice(start, start + run),)), Lossy(scale))[1]
        values -= np.float32(scale.whole_origin)
        yield values


def _energy(array: np.ndarray) -> float:
    return sum(float(np.square(plane, dtype=np.float64).sum()) for plane in array)


def _norms(core: np.ndarray, axis: int) -> np.ndarray:
    return np.sqrt([_energy(part[None]) for part in np.moveaxis(core, axis, 0)])


def _strongest(
    fitter: Fitter, matrix: np.ndarray, rank: int
) -> tuple[np.ndarray, np.ndarray, float]:
    """A matrix's first left singular vectors, their values, and the squared error left."""
    found = fitter.decompose(matrix, (rank, min(rank, matrix.shape[1])))
    return found.factors[0], _norms(found.core, 0), found.error**2 * _energy(matrix)


def _spatial_factors(
    source: Source, scale: Scale, ranks: tuple[int, ...], fitter: Fitter
) -> tuple[list[tuple[np.ndarray, np.ndarray]], float]:
    """Along z, y and x, the columns and their norms; and a lower bound on the squared error."""
    spans: list[list[np.ndarray]] = [[], [], []]
    error = 0.0
    for values in _runs(source, scale):
        alone = len(values) == source.shape[0]
        kept = ranks if alone else (len(values), *(_SPARE * rank for rank in ranks[1:]))
        found = fitter.decompose(values, tuple(map(min, kept, values.shape)))
        error += found.error**2 * _energy(values)
        pairs = [(found.factors[axis], _norms(found.core, axis)) for axis in (1, 2, 3)]
        if alone:
            return pairs, error
        for span, (columns, norms) in zip(spans, pairs, strict=True):
            span.append(columns * norms)
    merged = [_strongest(fitter, np.hstack(s), r) for s, r in zip(spans, ranks[1:], strict=True)]
    return [each[:2] for each in merged], error + max(each[2] for each in merged)


def fit_whole(
    source: Source, scale: Scale, ranks: tuple[int, ...], chunking: Chunking, fitter: Fitter
) -> WholeModel:
    if too_large(chunking, ranks):
        raise UnreachableGoalError("the core or a factor would be larger than an archive allows")
    voxels = math.prod(source.shape)
    floor = scale.units(_EXACT) if scale.is_integer and scale.exponent <= 18 else 2.0**-24
    numbers = math.prod(ranks) + sum(
        n * r for n, r in zip(source.shape[1:], ranks[1:], strict=True)
    )
    largest = (1 + abs(scale.whole_origin)) * math.sqrt(voxels)  # that an entry of the core can be

    def step_for(error: float) -> float:
        budget = max(_ROUNDING_SHARE * error, voxels * floor**2)
        return float(np.float32(max(math.sqrt(12 * budget / numbers), largest * 2.0**-29)))

    def rounded(columns: np.ndarray, norms: np.ndarray) -> Factor:
        return Factor.near(columns, step / (2 * norms + step))

    pairs, error = _spatial_factors(source, scale, ranks, fitter)
    step = step_for(error)
    factors = [rounded(*pair) for pair in pairs]
    if not is_shared(chunking, ranks[0]):
        return WholeModel(chunking, ranks, step, factors)
    core, start = np.empty((source.shape[0], *ranks[1:]), np.float32), 0
    for values in _runs(source, scale):
        core[start : start + len(values)] = spatial_product([f.matrix.T for f in factors], values)
        start += len(values)
    if ranks[0] < len(core):
        series = core.reshape(len(core), -1)
        columns, norms, time_error = _strongest(fitter, series, ranks[0])
        step = step_for(max(error, time_error))
        factors.append(rounded(columns, norms))
        core = (factors[-1].matrix.T.astype(np.float32) @ series).reshape(ranks)
    core /= np.float32(step)
    return WholeModel(chunking, ranks, step, factors, np.rint(core, out=core).astype(np.int32))
