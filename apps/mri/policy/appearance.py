"""Figures that tell a magnitude image from a map, measured on samples of the voxels."""

from dataclasses import dataclass

import numpy as np

from mri.formats.scan import Scan
from mri.policy.noise import sample_step

_PROBE_SAMPLE = 1 << 15  # voxels of the middle volume
_VOLUME_SAMPLE = 1 << 12  # voxels of every volume
_LAGS_PER_AXIS = 20
_LAG_RANGE = (4, 10)  # voxels
_EVEN_GAPS = 1.05  # the median gap between distinct values, over the smallest
_JUMP = 0.6  # of the bright level
_CEILING = 0.98  # of the maximum
_DARK = 0.1  # of the bright level
_CLEARLY_NEGATIVE = -0.05  # of the bright level


@dataclass(frozen=True)
class Appearance:
    """In scaled units. A voxel is blank if it is zero or not finite."""

    bright: float  # the 99th percentile of what is not blank
    level: float  # the median of tissue
    headroom: float  # the maximum over the bright level
    whole_numbers: bool  # as stored
    graded: bool  # values are evenly spaced levels, as a scanner's are even after scaling
    negative: float  # share of voxels below zero, in the worst volume
    clearly_negative: float
    weakest_contrast: float  # tissue's mean over that of the rest, in the worst volume
    coherence: float  # correlation of the tissue mask with itself, some way off
    flat: float  # share of tissue that equals its neighbour
    saturated: float  # share of tissue at the maximum
    jumps: float  # share of neighbours, neither blank, that differ by most of the range
    dark: float  # share of voxels that are blank or nearly so
    air_grain: float  # the median step between dark neighbours, over their median value
    filler: float  # share of voxels at the minimum, if that is not zero
    blank: float  # share of voxels
    blank_edges: float  # share of neighbours of which just one is blank
    border: float  # the median of the voxels next to blanks, over the bright level
    cut_surface: float  # share of the tissue's surface that touches blanks
    cut_tissue: float  # share of the voxels in or next to tissue that are blank, at its worst


@np.errstate(all="ignore")
def measure_appearance(scan: Scan, tissue: np.ndarray) -> Appearance:
    shape, inside = tissue.shape, tissue.ravel("F")
    strides = [int(np.prod(shape[:axis])) for axis in np.argsort(shape)[1:]]  # two longest axes
    here = np.arange(0, inside.size - max(strides), sample_step(shape, _PROBE_SAMPLE))
    there = here + np.resize(strides, here.size)
    middle = scan.volumes.shape[3] // 2
    stored = scan.volumes[..., middle].ravel("F")[here]
    a, b = _values(scan, middle, here), _values(scan, middle, there)
    a_tissue, b_tissue = inside[here], inside[there]
    step, larger = np.abs(a - b), np.maximum(a, b)
    bright = _quantile(a[a != 0], 0.99)
    filled, edge = (a != 0) & (b != 0), (a == 0) != (b == 0)
    air = filled & (larger < _DARK * bright)
    negative, clearly_negative, contrast = _worst_volume(scan, tissue)
    whole_numbers = np.array_equal(stored, np.rint(stored), equal_nan=True)
    gaps = np.diff(np.unique(a))
    return Appearance(
        bright=bright,
        level=_quantile(a[a_tissue], 0.5),
        headroom=float(a.max()) / (bright or np.inf),
        whole_numbers=whole_numbers,
        graded=whole_numbers or _quantile(gaps, 0.5) < _EVEN_GAPS * _quantile(gaps, 0),
        negative=negative,
        clearly_negative=clearly_negative,
        weakest_contrast=contrast,
        coherence=_coherence(tissue, here, strides),
        flat=_share(step[a_tissue] == 0),
        saturated=_share(a[a_tissue] >= _CEILING * a.max()),
        jumps=_share(step[filled] > _JUMP * bright),
        dark=_share(a < _DARK * bright),
        air_grain=_quantile(step[air], 0.5) / (_quantile(a[air], 0.5) or np.inf),
        filler=_share((a == a.min()) & (a != 0)),
        blank=_share(a == 0),
        blank_edges=_share(edge),
        border=_quantile(larger[edge], 0.5) / (bright or np.inf),
        cut_surface=_share(edge[a_tissue != b_tissue]),
        cut_tissue=_cut_tissue(scan, tissue),
    )


def _cut_tissue(scan: Scan, tissue: np.ndarray) -> float:
    """Motion correction blanks end slices, and not the same ones in every volume."""
    positions = np.arange(0, tissue.size, sample_step(tissue.shape, _PROBE_SAMPLE))
    strides = np.cumprod((1, *tissue.shape[:2]))
    around = np.r_[0, strides, -strides][:, None] + positions
    near = positions[tissue.ravel("F").take(around, mode="clip").any(0)]
    return max(_share(_values(scan, index, near) == 0) for index in range(scan.volumes.shape[3]))


def _coherence(tissue: np.ndarray, positions: np.ndarray, strides: list[int]) -> float:
    """A body is one large thing, while a thresholded map of noise is many small ones."""
    inside = tissue.ravel("F")
    near = inside[positions]
    lag = int(np.clip(max(tissue.shape) // _LAGS_PER_AXIS, *_LAG_RANGE))
    both = max(_share(near & inside[(positions + lag * step) % inside.size]) for step in strides)
    share = _share(near)
    return (both - share**2) / (share - share**2) if 0 < share < 1 else 1.0


def _worst_volume(scan: Scan, tissue: np.ndarray) -> tuple[float, float, float]:
    """So that a map appended to a series is noticed."""
    positions = np.arange(0, tissue.size, sample_step(tissue.shape, _VOLUME_SAMPLE))
    inside = tissue.ravel("F")[positions]
    negative, clearly_negative, contrast = 0.0, 0.0, np.inf
    for index in range(scan.volumes.shape[3]):
        values = _values(scan, index, positions)
        if values.min() < 0:
            floor = _CLEARLY_NEGATIVE * _quantile(values[values > 0], 0.99)
            negative = max(negative, _share(values < 0))
            clearly_negative = max(clearly_negative, _share(values[values != 0] < floor))
        if (rest := _share(values[~inside])) > 0:
            contrast = min(contrast, _share(values[inside]) / rest)
    return negative, clearly_negative, contrast


def _values(scan: Scan, volume: int, positions: np.ndarray) -> np.ndarray:
    """Scaled values, with blanks as exact zeros."""
    layout = scan.layout
    stored = scan.volumes[..., volume].ravel("F")[positions]
    scan.release()
    values = stored.astype(np.float64) * layout.slope + layout.intercept
    values[~np.isfinite(values)] = 0
    if layout.intercept and layout.dtype.kind != "f":  # zero may fall between stored levels
        values[np.abs(values) <= layout.slope / 2] = 0
    return values


def _share(values: np.ndarray) -> float:
    return float(values.mean()) if values.size else 0.0


def _quantile(values: np.ndarray, share: float) -> float:
    return float(np.quantile(values, share)) if values.size else 0.0
