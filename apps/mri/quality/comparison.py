"""How decoded voxels differ from a scan's, in one pass and bounded memory."""

from __future__ import annotations

import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from mri.archive import Errors
from mri.formats.scan import Scan
from mri.formats.voxels import RELEASE_EVERY, blocks_by_volume, checksum

if TYPE_CHECKING:
    from mri.policy.noise import Noise


@dataclass(frozen=True)
class Comparison:
    errors: Errors
    identical: bool
    in_range: bool  # NaN and infinity are in place, and all else is within the source's range
    zeros_kept: bool
    maximum_kept: bool


def compare(scan: Scan, decoded: Iterable[np.ndarray], noise: Noise | None) -> Comparison:
    """Compare a scan with `decoded`, whose arrays follow each other in the file's order."""
    totals = _Totals(scan, noise)
    source_checksum = decoded_checksum = 0
    identical = True
    volumes = scan.volumes.reshape(-1, scan.volumes.shape[3], order="F")
    for count, (volume, start, restored) in enumerate(blocks_by_volume(decoded, scan.layout.shape)):
        if count % RELEASE_EVERY == 0:
            scan.release()
        source = volumes[start : start + restored.size, volume]
        source_checksum = checksum(source, source_checksum)
        decoded_checksum = checksum(restored, decoded_checksum)
        identical = identical and source.tobytes() == restored.tobytes()
        if noise is not None:
            with np.errstate(over="ignore", under="ignore", invalid="ignore"):
                totals.add(volume, start, source, restored)
    errors = totals.errors(source_checksum, decoded_checksum)
    return Comparison(errors, identical, totals.in_range, totals.zeros_kept, totals.maximum_kept)


class _Totals:
    """Running norms, in stored units. Each is divided by the root of the scan's size."""

    def __init__(self, scan: Scan, noise: Noise | None) -> None:
        self._layout, self._size = scan.layout, scan.voxels.size
        self._noise = noise.level if noise else 0.0
        self._tissue = noise.tissue.ravel("F") if noise else np.empty(0, bool)
        self._tissue_error = np.zeros(scan.volumes.shape[3])
        self._tissue_count = np.zeros(scan.volumes.shape[3])
        self._count, self._error, self._signal, self._worst = 0, 0.0, 0.0, 0.0
        self._low = self._restored_low = math.inf
        self._high = self._restored_high = -math.inf
        self._specials_kept = self.zeros_kept = self.maximum_kept = True

    def add(self, volume: int, start: int, source: np.ndarray, restored: np.ndarray) -> None:
        tissue = self._tissue[start : start + source.size]
        if source.dtype.kind == "f" and not (finite := np.isfinite(source + restored)).all():
            finite = np.isfinite(source)
            self._specials_kept &= np.array_equal(finite, np.isfinite(restored))
            self._specials_kept &= np.array_equal(source[~finite], restored[~finite], True)
            source, restored, tissue = source[finite], restored[finite], tissue[finite]
            if not source.size:
                return
        self._count += source.size
        if (high := source.max()) >= self._high:
            kept = bool((restored[source == high] == high).all())
            self.maximum_kept = kept and (self.maximum_kept or high > self._high)
        self._low, self._high = min(self._low, source.min()), max(self._high, high)
        self._restored_low = min(self._restored_low, restored.min())
        self._restored_high = max(self._restored_high, restored.max())
        self.zeros_kept = self.zeros_kept and np.array_equal(source == 0, restored == 0)
        values = source.astype(np.float64)
        error = _distance(source, restored, values)
        self._worst = max(self._worst, float(error.max()))
        self._error = math.hypot(self._error, self._norm(error))
        error *= tissue
        self._tissue_error[volume] = math.hypot(self._tissue_error[volume], self._norm(error))
        self._tissue_count[volume] += np.count_nonzero(tissue)
        if self._layout.intercept:
            values += self._layout.intercept / self._layout.slope
        self._signal = math.hypot(self._signal, self._norm(values))

    @property
    def in_range(self) -> bool:
        inside = self._low <= self._restored_low and self._restored_high <= self._high
        return bool(self._specials_kept and inside)

    def errors(self, source_checksum: int, decoded_checksum: int) -> Errors:
        slope = abs(self._layout.slope)
        rms = self._error * math.sqrt(self._size / max(self._count, 1))
        tissue = self._tissue_error * np.sqrt(self._size / np.maximum(self._tissue_count, 1))
        relative, psnr = 0.0, math.inf
        if rms:
            relative = self._error / self._signal if self._signal else math.inf
            low, high = np.asarray([self._low, self._high]).tolist()  # exact for 64-bit integers
            peak_ratio = (high - low) / rms if high - low < math.inf else high / rms - low / rms
            psnr = 20 * math.log10(peak_ratio) if peak_ratio > 0 else -math.inf
        return Errors(
            rms * slope,
            self._worst * slope,
            relative,
            psnr,
            float(tissue.max()) * slope,
            self._noise * slope,
            source_checksum,
            decoded_checksum,
        )

    def _norm(self, values: np.ndarray) -> float:
        scale = 1.0
        if self._layout.dtype.itemsize == 8:  # only float64's squares can leave its range
            scale = float(np.abs(values).max()) or 1.0
            values = values / scale
        return scale * math.sqrt(np.einsum("i,i", values, values) / self._size)


def _distance(source: np.ndarray, restored: np.ndarray, values: np.ndarray) -> np.ndarray:
    """|source - restored| as float64. `values` is `source` in that type."""
    if source.dtype.kind != "f" and source.dtype.itemsize == 8:  # too wide for float64
        gap = np.maximum(source, restored) - np.minimum(source, restored)
        return gap.view(np.uint64).astype(np.float64)
    difference = values - restored
    return np.abs(difference, out=difference)
