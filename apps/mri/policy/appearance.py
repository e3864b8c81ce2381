"""Figures that tell a magnitude image from a map. All but one are measured on samples."""

import math
from dataclasses import dataclass

import numpy as np

from mri.formats.scan import Scan
from mri.policy.noise import sample_step

_PAIRS = 1 << 15  # of neighbours, in the middle volume
_VOLUME_SAMPLE = 1 << 12  # voxels of every volume
_LAGS_PER_AXIS = 20
_LAG_RANGE = (4, 10)  # voxels
_EVEN_GAPS = 1.05  # the median gap between distinct values, over the smallest
_JUMP = 0.6  # of the bright level
_DARK = 0.1  # of the bright level


@dataclass(frozen=True)
class Appearance:
    """In scaled units. A voxel is blank if it is zero or not finite."""

    lowest: float  # of all finite voxels
    dark: float  # the 1st percentile of what is not blank
    bright: float  # the 99th
    highest: float
    level: float  # the median of tissue
    whole_numbers: bool  # as stored
    computed: bool  # values are not evenly spaced levels, as a scanner's are even after scaling
    negative: float  # share of voxels, in the worst volume
    contrast: float  # tissue's mean over that of the rest, in the worst volume
    flat: float  # share of tissue that equals its neighbour
    jumps: float  # share of neighbours, neither blank, that differ by most of the range
    coherence: float  # correlation of the tissue mask with itself, some way off
    air: float  # share of neighbours, not both blank, that are both dark and differ
    air_grain: float  # the median step between dark neighbours, over their median value


@np.errstate(all="ignore")
def measure_appearance(scan: Scan, tissue: np.ndarray) -> Appearance:
    shape, inside = tissue.shape, tissue.ravel("F")
    strides = [math.prod(shape[:axis]) for axis in np.argsort(shape)[1:]]  # two longest axes
    here = np.arange(0, inside.size - max(strides), sample_step(shape, _PAIRS))
    there = here + np.resize(strides, here.size)
    middle = scan.volumes.shape[3] // 2
    stored = scan.volumes[..., middle].ravel("F")[here]
    a, b = _values(scan, middle, here), _values(scan, middle, there)
    step, bright = np.abs(a - b), _quantile(a[a != 0], 0.99)
    filled = (a != 0) & (b != 0)
    dark = filled & (np.maximum(a, b) < _DARK * bright)
    whole_numbers = np.array_equal(stored, np.rint(stored), equal_nan=True)
    gaps = np.diff(np.unique(a))
    negative, contrast = _worst_volume(scan, tissue)
    return Appearance(
        lowest=_lowest(scan),
        dark=_quantile(a[a != 0], 0.01),
        bright=bright,
        highest=float(a.max()),
        level=_quantile(a[inside[here]], 0.5),
        whole_numbers=whole_numbers,
        computed=not (whole_numbers or _quantile(gaps, 0.5) < _EVEN_GAPS * _quantile(gaps, 0)),
        negative=negative,
        contrast=contrast,
        flat=_mean(step[inside[here]] == 0),
        jumps=_mean(step[filled] > _JUMP * bright),
        coherence=_coherence(tissue, here, strides),
        air=_mean((dark & (step > 0))[(a != 0) | (b != 0)]),
        air_grain=_quantile(step[dark], 0.5) / (_quantile(a[dark], 0.5) or np.inf),
    )


def _lowest(scan: Scan) -> float:
    lowest = math.inf
    for index in range(scan.volumes.shape[3]):
        values = scan.volumes[..., index]
        if not math.isfinite(low := values.min()):
            low = values[np.isfinite(values)].min(initial=np.inf)
        lowest = min(lowest, float(low))
        scan.release()
    return lowest * scan.layout.slope + scan.layout.intercept


def _coherence(tissue: np.ndarray, positions: np.ndarray, strides: list[int]) -> float:
    """A body is one large thing, while a thresholded map of noise is many small ones."""
    inside = tissue.ravel("F")
    near = inside[positions]
    lag = int(np.clip(max(tissue.shape) // _LAGS_PER_AXIS, *_LAG_RANGE))
    both = max(_mean(near & inside[(positions + lag * step) % inside.size]) for step in strides)
    share = _mean(near)
    return (both - share**2) / (share - share**2) if 0 < share < 1 else 1.0


def _worst_volume(scan: Scan, tissue: np.ndarray) -> tuple[float, float]:
    """The negative share and the contrast, so that a map appended to a series is noticed."""
    positions = np.arange(0, tissue.size, sample_step(tissue.shape, _VOLUME_SAMPLE))
    inside = tissue.ravel("F")[positions]
    negative, contrast = 0.0, np.inf
    for index in range(scan.volumes.shape[3]):
        values = _values(scan, index, positions)
        negative = max(negative, _mean(values < 0))
        if (rest := _mean(values[~inside])) > 0:
            contrast = min(contrast, _mean(values[inside]) / rest)
    return negative, contrast


def _values(scan: Scan, volume: int, positions: np.ndarray) -> np.ndarray:
    """Scaled values, with blanks as exact zeros."""
    stored = scan.volumes[..., volume].ravel("F")[positions]
    scan.release()
    values = stored.astype(np.float64) * scan.layout.slope + scan.layout.intercept
    values[~np.isfinite(values)] = 0
    return values


def _mean(values: np.ndarray) -> float:
    return float(values.mean()) if values.size else 0.0


def _quantile(values: np.ndarray, share: float) -> float:
    return float(np.quantile(values, share)) if values.size else 0.0
