"""The mode that a scan gets, from the settings and the scan itself."""

from dataclasses import dataclass

from _appkit.errors import InputError
from mri.formats.scan import Scan
from mri.policy.noise import Noise, estimate_noise
from mri.policy.recognition import recognise
from mri.policy.settings import RESTORED, Settings


@dataclass(frozen=True)
class Choice:
    mode: str
    reason: str = ""
    noise: Noise | None = None  # measured for every lossy mode
    ranks: tuple[int, ...] | None = None


def choose(scan: Scan, settings: Settings) -> Choice:
    if scan.restored and (settings.mode in ("lossy", "lossless") or settings.max_error == 0):
        return Choice("lossless", RESTORED)
    if settings.mode == "lossless":
        return Choice("lossless")
    if settings.max_error == 0:
        return Choice("lossless", "no voxel may change")
    if not scan.layout.is_real:
        return Choice("lossless", "its voxels are complex, RGB or 128 bits wide")
    if scan.layout.offset_is_ambiguous:
        return Choice("lossless", "its vox_offset is too small, so its voxels' place is in doubt")
    if settings.mode == "lossy":
        verdict = recognise(scan)
        mode = "lossy" if verdict.noise else "lossless"
        return Choice(mode, verdict.reason, verdict.noise)
    ranks = None if settings.ranks is None else _ranks_for(scan, settings.ranks)
    return Choice(settings.mode, noise=estimate_noise(scan), ranks=ranks)


def _ranks_for(scan: Scan, ranks: tuple[int, ...]) -> tuple[int, ...]:
    """A single rank stands for all the axes of space."""
    shape = scan.layout.shape
    fewest = min(3, len(shape))
    ranks *= fewest if len(ranks) == 1 else 1
    if not fewest <= len(ranks) <= len(shape):
        counts = " to ".join(map(str, sorted({fewest, len(shape)})))
        raise InputError(
            f"{len(ranks)} ranks were given for {scan.name}, which has {len(shape)} axes; "
            f"give {counts}"
        )
    for axis, (rank, length) in enumerate(zip(ranks, shape, strict=False), 1):
        if not 1 <= rank <= length:
            raise InputError(
                f"rank {rank} does not fit axis {axis} of {scan.name}, which has length "
                f"{length}; use at least 1 and at most {length}"
            )
    return ranks
