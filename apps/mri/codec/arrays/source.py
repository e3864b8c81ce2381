"""The voxels to be coded, and their range."""

import mmap
from dataclasses import dataclass

import numpy as np

from mri.codec.arrays.chunks import Box, choose_chunking, four_axes
from mri.codec.arrays.scale import Scale

_SAMPLE_SHAPE = (4, 4, 384, 384)


class Source:
    def __init__(self, voxels: np.ndarray) -> None:
        self.shape, self.dtype = four_axes(voxels.shape), voxels.dtype
        self._array = np.asarray(voxels).reshape(self.shape[::-1], order="F").T
        self.chunking = choose_chunking(self.shape, self.dtype.itemsize)  # if there are no tiles
        can_release = not voxels.flags.writeable and hasattr(mmap, "MADV_DONTNEED")
        self._map = voxels.base if can_release and isinstance(voxels.base, mmap.mmap) else None

    def read(self, box: Box) -> np.ndarray:
        """In C order. Pages of a mapped file are let go, since they count as memory."""
        voxels = np.ascontiguousarray(self._array[box])
        if self._map is not None:
            voxels = np.require(voxels, requirements="O")
            self._map.madvise(mmap.MADV_DONTNEED)
        return voxels

    def some_slices(self) -> np.ndarray:
        """Evenly spread slices of a few volumes in a row; of a huge slice, only the middle."""
        when, _, *plane = (
            slice(max(length - most, 0) // 2, (length + most) // 2)
            for length, most in zip(self.shape, _SAMPLE_SHAPE, strict=True)
        )
        stride = -(-self.shape[1] // _SAMPLE_SHAPE[1])
        return self.read((when, slice(stride // 2, None, stride), *plane))


@dataclass(frozen=True)
class Survey:
    scale: Scale
    finite: int  # how many voxels are
    smallest: float | None  # the value nearest zero but for zero, if that was asked for


def survey(source: Source, *, find_smallest: bool) -> Survey | None:
    """None if there are not two different finite values."""

    def look(box: Box) -> tuple[list[float], int]:
        voxels = source.read(box)
        if voxels.dtype.kind == "f" and not (finite := np.isfinite(voxels)).all():
            voxels = voxels[finite]
        groups = [voxels[voxels > 0], voxels[voxels < 0]] if find_smallest else []
        ends = [end.item() for g in [voxels, *groups] if g.size for end in (g.min(), g.max())]
        return ends, voxels.size

    chunking = source.chunking
    found = list(chunking.map(look, map(chunking.box, range(chunking.count))))
    values = [value for ends, _ in found for value in ends]
    if len(set(values)) < 2:
        return None
    smallest = min(filter(None, values), key=abs) if find_smallest else None
    return Survey(Scale(source.dtype, min(values), max(values)), sum(n for _, n in found), smallest)
