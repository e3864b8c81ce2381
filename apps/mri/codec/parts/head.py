"""Part 0: what all chunks share."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from mri.codec.arrays.chunks import LONGEST_TILE, MOST_VOXELS, Chunking
from mri.codec.arrays.scale import Scale, is_real
from mri.codec.entropy.stream import Stream
from mri.codec.errors import CorruptPartError
from mri.codec.transform.lapped import Basis, tile_basis
from mri.codec.transform.whole import WholeModel

LOSSLESS, TILED, WHOLE, BASED = range(4)  # what lies under a chunk's corrections
TRELLIS, PLAIN, FILTERED = range(3)  # how tiles are coded
LONGEST_RUN = 256  # volumes under one time factor

BasisReader = Callable[[Stream, int], Basis]  # reads what follows a tile's length


@dataclass(frozen=True)
class Lossy:
    scale: Scale
    background: float | None = None  # a value whose voxels are restored exactly
    stand_in: float | None = None  # for other voxels that would decode to the background
    keep_high: bool = False  # whether the writer marks the voxels at the top of the scale
    width: float = 0.0  # of a correction, on the unit scale; 0 if there are none
    bases: tuple[Basis, ...] = ()  # of the tiles, along (z, y, x)
    style: int = FILTERED
    based: bool = False  # whether tiles hold departures from one volume, which ends the head
    whole: WholeModel | None = field(default=None, compare=False)

    @property
    def plain(self) -> bool:
        """Whether tiles' coefficients are only rounded."""
        return self.style == PLAIN


@dataclass(frozen=True)
class Head:
    chunking: Chunking
    lossy: Lossy | None = None
    rest: Stream | None = None  # of a head that was read: where its base starts


def can_be_based(shape: tuple[int, ...]) -> bool:
    """Whether one volume is within the limits of a chunk."""
    return Chunking((1, *shape[1:]), (1, *shape[1:])).within_limits(4)


def write_head(head: Head) -> bytes:
    whole = head.lossy and head.lossy.whole
    stream = Stream.writer(1024 + (whole.numbers if whole else 0))
    write_fields(stream, head)
    return stream.finish()


def write_fields(stream: Stream, head: Head) -> None:
    """All but the base."""
    lossy = head.lossy
    for length, step in zip(head.chunking.shape, head.chunking.chunk, strict=True):
        stream.number(step, 1, min(length, MOST_VOXELS))
    if lossy is None:
        stream.number(LOSSLESS, LOSSLESS, BASED)
        return
    stream.number(WHOLE if lossy.whole else BASED if lossy.based else TILED, LOSSLESS, BASED)
    dtype = lossy.scale.dtype
    stream.scalar(lossy.scale.low, dtype)
    stream.scalar(lossy.scale.high, dtype)
    for value, kind in (
        (lossy.background, dtype),
        (lossy.stand_in, dtype),
        (lossy.width or None, float),
    ):
        if stream.number(value is not None, 0, 1):
            stream.scalar(value, kind)
    if lossy.bases:
        stream.number(lossy.style, TRELLIS, FILTERED)
        for basis, step in zip(lossy.bases, head.chunking.chunk[1:], strict=True):
            stream.number(basis.tile, 1, min(step, LONGEST_TILE))
    if lossy.whole:
        lossy.whole.write(stream)


def read_basis(stream: Stream, tile: int) -> Basis:
    return tile_basis(tile)


def read_head(part: bytes, shape: tuple[int, ...], dtype: np.dtype, basis: BasisReader) -> Head:
    stream = Stream.reader(part)
    chunking = Chunking(shape, tuple(stream.number(1, 1, min(n, MOST_VOXELS)) for n in shape))
    if not chunking.within_limits(dtype.itemsize):
        raise CorruptPartError("its chunks are larger than the format allows")
    kind = stream.number(0, LOSSLESS, BASED)
    if kind == LOSSLESS:
        return Head(chunking)
    if not is_real(dtype):
        raise CorruptPartError(f"voxels of type {dtype} cannot be lossy")
    low, high = stream.scalar(0, dtype), stream.scalar(0, dtype)
    background, stand_in, width = (
        stream.scalar(0, each) if stream.number(0, 0, 1) else None for each in (dtype, dtype, float)
    )
    if not (-math.inf < low < high < math.inf and 0 <= (width or 0) <= 16):
        raise CorruptPartError("its range of values is impossible")
    if kind == BASED and not can_be_based(shape):
        raise CorruptPartError("its base is larger than the format allows")
    bases, style = [], TRELLIS
    if kind != WHOLE:
        if chunking.chunk[0] > LONGEST_RUN:
            raise CorruptPartError("its runs of volumes are longer than the format allows")
        style = stream.number(0, TRELLIS, FILTERED)
        for step in chunking.chunk[1:]:
            bases.append(basis(stream, stream.number(1, 1, min(step, LONGEST_TILE))))
    whole = WholeModel.read(stream, chunking) if kind == WHOLE else None
    scale = Scale(dtype, low, high)
    fields = (width or 0.0, tuple(bases), style, kind == BASED, whole)
    return Head(chunking, Lossy(scale, background, stand_in, False, *fields), stream)
