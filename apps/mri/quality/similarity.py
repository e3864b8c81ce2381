"""SSIM of a few volumes of a scan, scored as they are decoded."""

from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from accel.cores import core_count
from mri.formats.scan import Scan
from mri.formats.voxels import blocks_by_volume

_VOLUMES = 5  # of a series, evenly spread
_WINDOW = 7  # voxels; scikit-image's default
_SLAB = 1 << 20  # voxels at a time
_THINNEST_SLAB = 8  # slices, besides the margin
_MOST_THREADS = 4  # each holds some fifteen float64 copies of its slab


class Similarity:
    """Sits in a stream of decoded voxels, and keeps the middle volume for a figure."""

    def __init__(self, scan: Scan) -> None:
        self._scan = scan
        count = scan.volumes.shape[3]
        self._picks = np.unique(np.linspace(0, count - 1, _VOLUMES).astype(int)).tolist()
        self._scores: list[float] = []
        self.middle_index = self._picks[len(self._picks) // 2]
        self.middle = scan.volumes[..., self.middle_index]  # until its restored form has passed

    @property
    def ssim(self) -> float | None:
        """The mean over the volumes, each with its own range; None if none could be scored."""
        return float(np.mean(self._scores)) if self._scores else None

    def watch(self, decoded: Iterable[np.ndarray]) -> Iterator[np.ndarray]:
        """Yield the same voxels."""
        volumes = self._scan.volumes
        for index, start, block in blocks_by_volume(decoded, volumes.shape):
            if index in self._picks:
                if start == 0:
                    restored = np.empty_like(volumes[..., index])
                restored.ravel("F")[start : start + block.size] = block
                if start + block.size == restored.size:
                    self._score(index, restored)
            yield block

    def _score(self, index: int, restored: np.ndarray) -> None:
        if (score := volume_ssim(self._scan.volumes[..., index], restored)) is not None:
            self._scores.append(score)
        if index == self.middle_index:
            self.middle = restored


def volume_ssim(original: np.ndarray, restored: np.ndarray) -> float | None:
    """None if the volume is too thin, or has no finite voxel."""
    from skimage.metrics import structural_similarity

    original, restored = original.squeeze().T, restored.squeeze().T
    window = min((*original.shape, _WINDOW))
    window -= 1 - window % 2
    finite = np.isfinite(original)
    if window < 3 or not original.ndim or not finite.any():
        return None
    low, high = (float(end(original[finite])) for end in (np.min, np.max))
    # Slabs overlap by the margin that scikit-image leaves out, so together they score the volume.
    inner = len(original) - window + 1
    depth = max(_THINNEST_SLAB, _SLAB // original[0].size)

    def slab_total(start: int) -> float:
        slab = slice(start, start + depth + window - 1)
        a, b = (  # in halves, since the range of a float64 can overflow
            np.where(finite[slab], volume[slab], 0).astype(np.float64)
            / 2
            / (high / 2 - low / 2 or 1)
            for volume in (original, restored)
        )
        return structural_similarity(a, b, win_size=window, data_range=1.0) * (len(a) - window + 1)

    with ThreadPoolExecutor(min(core_count(), _MOST_THREADS)) as pool:
        return float(sum(pool.map(slab_total, range(0, inner, depth))) / inner)
