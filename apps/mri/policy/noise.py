"""Where a scan's tissue is, and how noisy it is there.

Anatomy, motion and changes of contrast can only add to an estimate of noise, so the smallest of
several is the safe one. Each is taken in every volume, on a sample of the tissue:

- spatial, from the second difference along all three axes. It reads high where anatomy is as fine
  as the voxels, as in BOLD and ASL;
- temporal, from each voxel's change over one and over two volumes. It reads high where contrast
  changes, as in diffusion;
- between volumes, from the second difference of that change.

All three can read high in a lone volume, which is how SPM stores a run, and in a few echoes. With
coarse voxels they always do, so such a scan needs a fourth estimate, from its air. Ghosts and
ringing make air both brighter and rougher, so only the darkest of it is measured.

The codec spreads its error evenly, so the level is also held near the noise of:

- the quietest of up to 64 blocks and 64 slabs, as parallel imaging, the correction of a coil's
  profile and stitching make noise vary. The error there is at most half of it, at which rounding
  is still unbiased;
- the flattest of the dimmer voxels. In an angiogram only vessels count as tissue, all edges;
- the air, with fine voxels. Anatomy can outweigh a low noise, but scanners also quieten the air.
"""

import math
from collections import defaultdict, deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import reduce

import numpy as np

from mri.formats.scan import Scan

_TISSUE_THRESHOLD = 0.2  # of the way from the darkest to the brightest voxels
_DIM_THRESHOLD = 0.05  # from here up lies what vessels or fat can outshine
_REFERENCE_VOLUMES = 8  # averaged to find the tissue of a series
_HISTOGRAM_SAMPLE = 1 << 17  # voxels
_NOISE_SAMPLE = 1 << 15  # tissue voxels in a single volume; a quarter of that in a series
_LAGS = 2  # volumes: ASL alternates label and control, so its like volumes are two apart
_KEPT_SHARE = 0.7  # the smallest magnitudes, which edges do not reach
_KEPT_MEAN = 0.47345  # their mean, for a standard normal distribution
_COARSE_VOXEL = 1.5  # mm: from here up, most of the finest detail is anatomy
_COARSE_GRID = 128  # voxels along the longest axis: likewise, as in a mouse or with no voxel size
_FEW_VOLUMES = 4  # among more echoes or directions, some neighbours are nearly alike
_REGION_HALVINGS = 6  # of the tissue, at most
_REGION_VOLUMES = 6  # in a row, from the middle of a series
_MIN_REGION = 128  # sampled voxels
_FLAT_SHARE = 0.25  # of the dimmer voxels
# The level is at most so many times the noise there. The error, a third of it, stays under each.
_REGION_ALLOWANCE = 1.5
_AIR_ALLOWANCE = 2.25
_DIM_ALLOWANCE = 2.8  # these voxels may be air, which spreads less than the noise does
_MIN_AIR = 500  # voxels
_CLEAN_AIR = 1 / 16  # share of a coarse scan's air that ghosts and ringing are taken to spare
_MAX_AIR_ZEROS = 0.15  # share of a neighbourhood
_RAYLEIGH = math.sqrt(2 - math.pi / 2)  # the spread of air in a magnitude image, over the noise
_MANY_COILS = math.sqrt(1 / 2)  # the same, in a root sum of squares
_RAYLEIGH_LEVEL = 3.0  # air's median over its spread: 1.8 with one coil, and 3.9 with four
_CURVATURE = np.array([1.0, -2.0, 1.0]) / math.sqrt(6)  # unit norm, and blind to ramps


@dataclass(frozen=True, eq=False)
class Noise:
    """Standard deviations in stored units, each of the quietest volume; inf if not measurable."""

    spatial: float  # from the finest detail of one volume
    temporal: float  # from each voxel's change between volumes
    between_volumes: float  # from the finest detail of that change
    air: float  # from the finest detail outside tissue; only if no two volumes are alike
    needs_air: bool  # voxels are coarse and no two volumes are alike, so the others read high
    quietest: float  # the smallest estimate in any region
    dim: float  # the smallest in the flattest voxels that are darker than tissue
    tissue: np.ndarray  # bool, (x, y, z)

    @property
    def level(self) -> float:
        """The noise that errors are held against, or 0 if there is no estimate."""
        level = min(
            self.spatial,
            self.temporal,
            self.between_volumes,
            self.air * (1 if self.needs_air else _AIR_ALLOWANCE),
            self.quietest * _REGION_ALLOWANCE,
            self.dim * _DIM_ALLOWANCE,
        )
        return level if level < math.inf else 0.0


@np.errstate(all="ignore")  # NaN, infinity and overflow drop out of each estimate
def estimate_noise(scan: Scan) -> Noise:
    """Measure a scan of real numbers."""
    *shape, count = scan.volumes.shape
    tissue, dim = _find_tissue(scan)
    centres = _interior_sample(tissue, _NOISE_SAMPLE // (4 if count > 1 else 1))
    found = dict.fromkeys(("spatial", "temporal", "between"), math.inf)
    for kind, _, residual in _residuals(scan, range(count), centres):
        found[kind] = min(found[kind], _deviation(residual))
    spatial, temporal, between = found.values()
    coarse = scan.layout.voxel_size.min() >= _COARSE_VOXEL or max(shape) <= _COARSE_GRID
    unlike = temporal == math.inf or (count <= _FEW_VOLUMES and temporal > spatial)
    return Noise(
        spatial,
        temporal,
        between,
        air=_air_noise(scan, tissue, _CLEAN_AIR if coarse else 1) if unlike else math.inf,
        needs_air=bool(coarse and unlike),
        quietest=_quietest(scan, _regions(centres, tissue.shape, scan.layout.voxel_size)),
        dim=_quietest(scan, dim[None]),
        tissue=tissue,
    )


def sample_step(shape: tuple[int, ...], count: int) -> int:
    """A stride through a flat volume that picks about `count` voxels, from every column."""
    step = max(1, math.prod(shape) // count)
    while math.gcd(step, math.prod(shape[:2])) > 1:
        step += 1
    return step


def _residuals(
    scan: Scan, indices: Iterable[int], centres: np.ndarray
) -> Iterator[tuple[str, int, np.ndarray]]:
    """Differences at `centres` that spread as the noise does: (kind, lag, differences)."""
    volumes = scan.volumes
    offsets, weights = _stencil(volumes.shape[:3])
    cells = np.add.outer(offsets, centres)
    earlier: deque[tuple[np.ndarray, np.ndarray]] = deque(maxlen=_LAGS)
    for index in indices:
        around = volumes[..., index].ravel("F").take(cells).astype(np.float64)
        scan.release()
        values = around[len(offsets) // 2]
        values[values == 0] = np.nan  # blanked, as by motion correction: no sample of the noise
        detail = np.einsum("i,i...", weights, around)
        if len(offsets) > 1:
            yield "spatial", 0, detail
        for lag, (other_values, other_detail) in enumerate(earlier, 1):
            if not np.array_equal(values, other_values, True):  # a repeated volume says nothing
                yield "temporal", lag, (values - other_values) / math.sqrt(2)
                yield "between", lag, (detail - other_detail) / math.sqrt(2)
        earlier.appendleft((values, detail))


def _quietest(scan: Scan, regions: np.ndarray) -> float:
    """The smallest estimate in any row of positions. Volumes are pooled, since rows are short."""
    count = scan.volumes.shape[3]
    indices = range(max(count - _REGION_VOLUMES, 0) // 2, count)[:_REGION_VOLUMES]
    pooled = defaultdict(list)
    for kind, lag, residual in _residuals(scan, indices, regions):
        pooled[kind, lag].append(residual)
    rows = (row for residuals in pooled.values() for row in np.hstack(residuals))
    filled = (row for row in rows if np.isfinite(row).sum() >= _MIN_REGION)
    return min(map(_deviation, filled), default=math.inf)


def _regions(centres: np.ndarray, shape: tuple[int, ...], voxel_size: np.ndarray) -> np.ndarray:
    """Rows of positions: blocks, each a half of a half across its length, and as many slabs."""
    halvings = min(_REGION_HALVINGS, max(centres.size // _MIN_REGION, 1).bit_length() - 1)
    slabs = centres[: centres.size >> halvings << halvings].reshape(1 << halvings, -1)
    regions = slabs.reshape(1, -1)
    for _ in range(halvings):
        places = np.stack(np.unravel_index(regions, shape, "F"))  # (axis, region, position)
        longest = (np.ptp(places, 2) * voxel_size[:, None]).argmax(0)
        order = places[longest, np.arange(len(regions))].argsort(kind="stable")
        regions = np.take_along_axis(regions, order, 1).reshape(2 * len(regions), -1)
    return np.vstack([regions, slabs])


def _find_tissue(scan: Scan) -> tuple[np.ndarray, np.ndarray]:
    """A mask of the tissue, and sampled positions in what is dimmer but may be tissue too."""
    reference = _mean_volume(scan)
    sample = reference.ravel("F")[:: sample_step(reference.shape, _HISTOGRAM_SAMPLE)]
    sample = sample[np.isfinite(sample)].astype(np.float64)
    upright = scan.layout.slope > 0
    if not (upright and sample.size) or (dark := np.percentile(sample, 1)) >= sample.max():
        return np.isfinite(reference), np.empty(0, int)
    bright = np.percentile(sample[(sample > dark) & ((sample != 0) | (sample.max() == 0))], 99)
    high, low = (
        (1 - share) * dark + share * bright for share in (_TISSUE_THRESHOLD, _DIM_THRESHOLD)
    )
    if reference.dtype.kind != "f":  # whole numbers compare without a conversion of every voxel
        high, low = math.floor(high), math.floor(low)
    tissue, lit = reference > high, reference > low
    lit ^= tissue
    if low < 0:
        lit &= reference != 0
    dim = _interior_sample(lit, _NOISE_SAMPLE // 4)
    spread = reference.ravel("F")[_stencil(tissue.shape)[0][:, None] + dim].var(0, np.float64)
    return tissue, dim[spread.argsort(kind="stable")[: int(_FLAT_SHARE * dim.size)]]


def _mean_volume(scan: Scan) -> np.ndarray:
    volumes = scan.volumes
    if (count := volumes.shape[3]) == 1:
        return volumes[..., 0]
    picks = np.unique(np.linspace(0, count - 1, _REFERENCE_VOLUMES).astype(int))
    mean = np.zeros(volumes.shape[:3], np.result_type(volumes, np.float32), "F")
    for index in picks:
        mean += volumes[..., index] / mean.dtype.type(len(picks))
        scan.release()
    return mean


def _air_noise(scan: Scan, tissue: np.ndarray, share: float) -> float:
    """From the darkest `share` of the air."""
    offsets, weights = _stencil(tissue.shape)
    volume = scan.volumes[..., 0].ravel("F")
    centres = _interior_sample(~tissue, _NOISE_SAMPLE // 4)
    cells = offsets[:, None] + centres
    values = volume[cells].astype(np.float64)
    # Cleared air has no noise, though a few zeros turn up in real air by chance.
    noisy = ((values == 0).mean(0) < _MAX_AIR_ZEROS) & (np.ptp(values, 0) > 0)
    clear = noisy & ~tissue.ravel("F")[cells].any(0)
    if (count := np.count_nonzero(clear)) < _MIN_AIR:
        return math.inf
    # Darkness is judged further out, since voxels that are dark by chance also spread less.
    around = volume.take(2 * offsets[offsets != 0, None] + centres[clear], mode="wrap")
    darkest = around.sum(0, np.float64).argsort(kind="stable")[: max(int(share * count), _MIN_AIR)]
    air = values[:, clear][:, darkest]
    spread = _deviation(np.einsum("i,ij", weights, air))
    return spread / (_MANY_COILS if np.median(air) > _RAYLEIGH_LEVEL * spread else _RAYLEIGH)


def _interior_sample(mask: np.ndarray, count: int) -> np.ndarray:
    """Flat positions of up to `count` voxels of `mask` that have a neighbour on every side."""
    share = max(1, int(np.count_nonzero(mask))) / mask.size
    step = sample_step(mask.shape, math.ceil(count / share))
    positions = np.flatnonzero(mask.ravel("F")[::step]) * step
    inside = np.ones(positions.size, bool)
    for length, index in zip(mask.shape, np.unravel_index(positions, mask.shape, "F"), strict=True):
        if length >= len(_CURVATURE):
            inside &= (index > 0) & (index < length - 1)
    positions = positions[inside]
    return positions[np.linspace(0, positions.size - 1, min(count, positions.size)).astype(int)]


def _stencil(shape: tuple[int, ...]) -> tuple[np.ndarray, np.ndarray]:
    """Flat offsets and weights of the second difference along every axis that is long enough."""
    axes = [axis for axis, length in enumerate(shape) if length >= len(_CURVATURE)]
    steps = [np.arange(-1, 2) * math.prod(shape[:axis]) for axis in axes]
    offsets = reduce(np.add.outer, steps, np.zeros(1, int))
    weights = reduce(np.multiply.outer, [_CURVATURE] * len(axes), np.ones(1))
    return offsets.ravel(), weights.ravel()


def _deviation(values: np.ndarray) -> float:
    """A robust standard deviation about zero. Unlike a median's, it is smooth on integers."""
    magnitudes = np.abs(values[np.isfinite(values)])
    if not (kept := int(_KEPT_SHARE * magnitudes.size)):
        return math.inf
    return float(np.partition(magnitudes, kept)[:kept].mean()) / _KEPT_MEAN
