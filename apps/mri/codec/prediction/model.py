"""All that the encoder chooses for a chunk, and a decoder must be told."""

import itertools
import math
from dataclasses import dataclass

import numpy as np

from mri.codec.entropy.rans import VALUE_BITS
from mri.codec.entropy.stream import Stream
from mri.codec.errors import CorruptPartError
from mri.codec.prediction.linear import SUMS, TAPS
from mri.codec.prediction.planes import Fold
from mri.codec.prediction.regression import RUN, fit_weights, sample_runs
from mri.codec.prediction.time import MOST_RANK, fit_time, priors_matrix
from mri.codec.prediction.wavefront import Range

ORDERS = [(0, *order) for order in itertools.permutations((1, 2, 3))]
FIRST_VOLUMES = (0, 1, 4)  # of those that share linear weights
_MOST_VOLUMES = 256
_CELLS_PER_VOXEL, _SPARE_CELLS = 6, 1 << 17  # a limit of the format, which bounds time and memory

_PROBES = 1 << 13  # voxels, for the choices of axes and background
_THICK = 1.12  # an axis so much rougher than z, by the roots of its steps, takes z's place
_SHORT = 24  # voxels; rows shorter than this leave lanes idle
_SPIKE = 0.02  # share of the voxels, for a value other than the least to be the background
_FEWEST_EDGES = 5e-4  # share of the voxels, for those beside the background to matter
_REFOLDED = 64  # voxels in a row, where a volume has no rows worth the name
_RUNS = (150, 1500)  # that weights are fitted to: the fewest and the most
_VOXELS_PER_RUN = 600
_SAMPLED_VOLUMES = 5


@dataclass(frozen=True)
class Model:
    order: int  # in ORDERS
    volumes: int  # the chunk's, or 1 if they are taken as further slices
    fold: Fold
    span: Range
    time: np.ndarray  # (factor or gains, column, volume)
    weights: list[np.ndarray]  # for each of FIRST_VOLUMES that exists

    def write(self, stream: Stream) -> None:
        fields = [self.order, self.volumes, self.fold.height, self.fold.width, self.time.shape[1]]
        stream.numbers([*fields, *self.span], 64)
        stream.numbers(self.time, 4096)
        for weights in self.weights:
            used = stream.numbers(weights.T != 0, 1).astype(bool)
            stream.numbers(weights.T.reshape(-1)[used], 1024)

    @classmethod
    def read(cls, stream: Stream, shape: tuple[int, ...]) -> "Model":
        order, volumes, height, width, rank, *span = stream.numbers(np.zeros(8), 64).tolist()
        if not (
            0 <= order < len(ORDERS)
            and volumes in (1, shape[0])
            and min(height, width) >= 1
            and 0 <= rank <= MOST_RANK
            and all(0 <= value < 1 << VALUE_BITS for value in span)
            and (fold := _fold(math.prod(shape), volumes, height, width))
        ):
            raise CorruptPartError("a lossless chunk's fields are out of range")
        time = stream.numbers(np.zeros(2 * rank * volumes), 4096).reshape(2, rank, volumes)
        sets = []
        for _ in (first for first in FIRST_VOLUMES if first < volumes):
            weights = stream.numbers(np.zeros(SUMS * (1 + len(TAPS))), 1)
            weights[weights != 0] = stream.numbers(weights[weights != 0], 1024)
            sets.append(weights.reshape(SUMS, -1).T)
        return cls(order, volumes, fold, Range(*span), time, sets)


def _fold(voxels: int, volumes: int, height: int, width: int) -> Fold | None:
    fold = Fold.of(voxels // volumes, height, width)
    fits = volumes * fold.area <= _CELLS_PER_VOXEL * voxels + _SPARE_CELLS
    return fold if fits and volumes <= _MOST_VOLUMES else None


def as_rows(values: np.ndarray, volumes: int, fold: Fold, background: int) -> np.ndarray:
    """(volume, voxel) as int32, with each volume's last row filled up."""
    rows = np.empty((volumes, fold.rows * fold.width), np.int32)
    size = values.size // volumes
    rows[:, :size], rows[:, size:] = values.reshape(volumes, size), background
    return rows


def choose_model(values: np.ndarray) -> tuple[Model, np.ndarray]:
    """For a (t, z, y, x) chunk whose least value is 0. Also gives its `as_rows`."""
    rng = np.random.default_rng(0)
    probes = rng.integers(values.size, size=min(_PROBES, 4 * values.size))
    order, span = _choose_order(values, probes), _choose_range(values, probes)
    values = values.transpose(ORDERS[order])
    count, _, height, width = values.shape
    folds = (
        (volumes, _fold(values.size, volumes, *plane))
        for volumes in (count, 1)
        for plane in ((height, width), (1, _REFOLDED))
    )
    volumes, fold = next((volumes, fold) for volumes, fold in folds if fold)
    rows = as_rows(values, volumes, fold, span.background)
    series = np.subtract(rows, span.origin, dtype=np.float32)
    if span.origin != span.background:
        series *= rows != span.background
    time = fit_time(series) if volumes > 1 else np.zeros((2, 0, 1), np.int64)
    priors = priors_matrix(time)
    ends = [*(first for first in FIRST_VOLUMES if first < volumes), volumes]
    weights = [
        _fit_volumes(rows, series, priors, range(*pair), fold, span, rng)
        for pair in itertools.pairwise(ends)
    ]
    return Model(order, volumes, fold, span, time, weights), rows


def _choose_order(values: np.ndarray, probes: np.ndarray) -> int:
    """Most taps lie within a slice, so the roughest axis goes first; and rows must be long."""
    flat, (_, *lengths) = values.reshape(-1), values.shape
    here = flat[probes].astype(np.float32)
    roughness = [
        np.sqrt(np.abs(here - flat[(probes - math.prod(lengths[axis + 1 :])) % flat.size])).mean()
        if length > 1
        else math.inf
        for axis, length in enumerate(lengths)
    ]
    roughness[0] *= _THICK
    z = int(np.argmax(roughness))
    y, x = (axis for axis in range(3) if axis != z)
    if lengths[x] < min(_SHORT, lengths[y]):
        y, x = x, y
    return ORDERS.index((0, z + 1, y + 1, x + 1))


def _choose_range(values: np.ndarray, probes: np.ndarray) -> Range:
    """The background is the least value, unless another is common and stands out from those
    beside it. The origin is what voxels next to it hold, if they lie to one side of it."""
    flat = values.reshape(-1)
    found, counts = np.unique(flat[probes], return_counts=True)
    top = counts.argmax()
    beside = counts[np.abs(found.astype(np.int64) - int(found[top])) == 1].sum()
    background = int(found[top]) if counts[top] > max(_SPIKE * len(probes), 2 * beside) else 0
    rows = values.reshape(-1, values.shape[3])
    line = rows[:: values.size // (8 * _PROBES) + 1 | 1].reshape(-1)
    edge = line[1:][(line[:-1] == background) & (line[1:] != background)]
    origin = background
    if len(edge) > _FEWEST_EDGES * len(line):
        low, middle, high = np.quantile(edge, [0.15, 0.5, 0.85]).astype(int).tolist()
        origin = background if low <= background <= high else middle
    return Range(int(flat.max()), background, origin)


def _fit_volumes(
    rows: np.ndarray,
    series: np.ndarray,
    priors: np.ndarray,
    volumes: range,
    fold: Fold,
    span: Range,
    rng: np.random.Generator,
) -> np.ndarray:
    size, nothing = rows.shape[1], np.zeros(0, np.float32)
    if size < RUN:
        return np.zeros((1 + len(TAPS), SUMS), np.int64)
    times = rng.permutation(volumes)[:_SAMPLED_VOLUMES]
    wanted = int(np.clip(size * len(volumes) // _VOXELS_PER_RUN, *_RUNS)) // len(times)
    runs, lives, share = [], [], 0.0
    for t in times:
        starts = rng.choice(size // RUN, min(8 * wanted, size // RUN), replace=False) * RUN
        is_live = rows[t, starts + RUN // 2] != span.background
        share += is_live.mean() / len(times)
        starts = np.sort(starts[is_live][:wanted])
        change, last, prior = series[t], nothing, nothing
        if t:
            last, prior = priors[t - 1 : t + 1, :t] @ series[:t]
            change, last = change - prior, series[t - 1] - last
        runs.append(sample_runs(change, last, prior, starts, fold))
        lives.append(rows[t, starts[:, None] + np.arange(RUN)] != span.background)
    if not share:
        return np.zeros((1 + len(TAPS), SUMS), np.int64)
    live = np.concatenate(lives).astype(np.float32)
    return fit_weights(np.concatenate(runs, axis=1), live, share * size * len(volumes))
