"""Parts to voxels."""

import itertools
import math
from collections import OrderedDict
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial

import numpy as np

from mri.codec.arrays.chunks import Box, four_axes, shape_of
from mri.codec.errors import CorruptPartError
from mri.codec.old import version1
from mri.codec.parts.head import read_basis, read_head
from mri.codec.parts.lossless import decode_lossless
from mri.codec.parts.lossy import LOSSY, read_lossy
from mri.codec.parts.tiled import read_tiles

VERSION = 2  # of the format that `encode` writes
# What differs between versions: how a tile's basis and a lossless chunk are read.
_READERS = {1: (version1.read_basis, version1.decode_lossless), 2: (read_basis, decode_lossless)}
_KEPT_BYTES = 192 << 20  # of decoded chunks: a whole run of volumes


def _within(box: Sequence[slice], frame: Sequence[slice]) -> Box:
    """`box`, counted from the start of `frame`."""
    pairs = zip(box, frame, strict=True)
    return tuple(slice(a.start - b.start, a.stop - b.start) for a, b in pairs)


class Decoder:
    """Decodes what `encode` made of an array of this shape and type.

    `read_part(0)` gives the head and `read_part(1 + i)` the part of chunk `i`. It is called only
    from the caller's thread. Any bytes either decode or raise CorruptPartError.
    """

    def __init__(
        self,
        shape: tuple[int, ...],
        dtype: np.dtype,
        read_part: Callable[[int], bytes],
        version: int = VERSION,
    ) -> None:
        if version not in _READERS:
            raise CorruptPartError(f"this release reads no format version {version}")
        self.shape, self.dtype, self._read_part = tuple(shape), np.dtype(dtype), read_part
        if min(self.shape, default=0) < 1:
            raise CorruptPartError(f"no voxels have the shape {shape}")
        self._version = version
        basis, self._decode_lossless = _READERS[version]
        self._read_head = partial(read_head, read_part(0), four_axes(self.shape), self.dtype, basis)
        head = self._read_head()
        self._chunking, self._lossy = head.chunking, head.lossy
        self.chunk_count = head.chunking.count
        self._base: np.ndarray | None = None
        self._kept: OrderedDict[int, np.ndarray] = OrderedDict()

    @property
    def tile(self) -> tuple[int, ...]:
        """A tile's length along x, y and z; empty if there are no tiles."""
        return tuple(basis.tile for basis in self._lossy.bases[::-1]) if self._lossy else ()

    @property
    def ranks(self) -> tuple[int, ...]:
        """Those of a whole-scan core, if there is one, less a fourth axis that is whole."""
        if not (self._lossy and self._lossy.whole):
            return ()
        ranks = self._lossy.whole.ranks
        return ranks[::-1][: 4 if ranks[0] < self._chunking.shape[0] else min(len(self.shape), 3)]

    @property
    def has_factors(self) -> bool:
        """Whether it holds factors that the encoder's device computed."""
        return bool(self.ranks or (self.tile and self._chunking.chunk[0] > 1))

    @property
    def method(self) -> str:
        """How the voxels are coded, in a few words."""
        if self._lossy is None:
            along_time = self._version > 1 and self._chunking.chunk[0] > 1
            means = "and by an HOSVD along time" if along_time else "(not Tucker)"
            return f"prediction from neighbouring voxels {means}"
        if self._lossy.whole:
            return f"Tucker decomposition, ranks {'x'.join(map(str, self.ranks))}"
        kind = "cosine" if self._version > 1 else "near-cosine"
        tiles = f"{kind} tiles of {'x'.join(map(str, self.tile))}"
        return f"HOSVD along time, then {tiles}" if self.has_factors else f"{tiles} (not Tucker)"

    def read(self, region: tuple[slice, ...] | None = None) -> np.ndarray:
        """The voxels of `region`, a slice of step 1 for each axis, in Fortran order."""
        region = region or (slice(None),) * len(self.shape)
        spans = [range(length)[part] for length, part in zip(self.shape, region, strict=True)]
        voxels = np.empty(four_axes(tuple(map(len, spans))), self.dtype)
        if voxels.size:
            x, y, z = (*spans, range(1), range(1))[:3]
            times = np.zeros(1, np.int64)
            for length, span in zip(self.shape[:2:-1], spans[:2:-1], strict=True):
                times = (times[:, None] * length + span).reshape(-1)
            self._fill(voxels, times, (z, y, x))
        return voxels.T.reshape(tuple(map(len, spans)), order="F")

    def stream(self) -> Iterator[np.ndarray]:
        """Fortran-ordered arrays whose bytes, one after another, are all the voxels."""
        chunking = self._chunking
        chunks = self._decode(range(chunking.count))
        for first in range(0, chunking.count, chunking.row_length):
            row = [next(chunks) for _ in range(chunking.row_length)]
            boxes = [chunking.box(first + k) for k in range(len(row))]
            if len(row) == 1:
                yield row.pop().T
                continue
            whole = tuple(slice(a.start, b.stop) for a, b in zip(boxes[0], boxes[-1], strict=True))
            for t in range(len(row[0])):
                volume = np.empty(shape_of(whole)[1:], self.dtype)
                for box, chunk in zip(boxes, row, strict=True):
                    volume[_within(box[1:], whole[1:])] = chunk[t]
                yield volume.T
            row.clear()

    def _fill(self, voxels: np.ndarray, times: np.ndarray, spans: tuple[range, ...]) -> None:
        chunking = self._chunking
        places = [np.unique(times // chunking.chunk[0]).tolist()] + [
            range(span[0] // step, span[-1] // step + 1)
            for span, step in zip(spans, chunking.chunk[1:], strict=True)
        ]
        wanted = [int(np.ravel_multi_index(p, chunking.counts)) for p in itertools.product(*places)]
        found = {index: self._kept[index] for index in wanted if index in self._kept}
        frame = [slice(span.start, span.stop) for span in spans]
        missing = [index for index in wanted if index not in found]
        for index, chunk in itertools.chain(
            found.items(), zip(missing, self._decode(missing), strict=True)
        ):
            when, *box = chunking.box(index)
            inside = np.flatnonzero((times >= when.start) & (times < when.stop))
            shared = [
                slice(max(a.start, b.start), min(a.stop, b.stop))
                for a, b in zip(box, frame, strict=True)
            ]
            source = chunk[(slice(None), *_within(shared, box))]
            target = voxels[(slice(None), *_within(shared, frame))]
            target[inside] = source[times[inside] - when.start]
            self._keep(index, chunk)

    def _keep(self, index: int, chunk: np.ndarray) -> None:
        self._kept.pop(index, None)
        self._kept[index] = chunk
        if len(self._kept) > max(
            1, _KEPT_BYTES // (math.prod(self._chunking.chunk) * chunk.itemsize)
        ):
            self._kept.popitem(last=False)

    def _decode(self, indices: Iterable[int]) -> Iterator[np.ndarray]:
        if self._lossy and self._lossy.based and self._base is None:
            rest = self._read_head().rest
            assert rest is not None
            with np.errstate(over="ignore"):
                self._base = read_tiles(rest, self._lossy, (1, *self._chunking.shape[1:]))[0]
        return self._chunking.map(self._chunk, ((i, self._read_part(1 + i)) for i in indices))

    def _chunk(self, numbered: tuple[int, bytes]) -> np.ndarray:
        index, part = numbered
        box = self._chunking.box(index)
        if self._lossy and part[:1] == LOSSY:
            with np.errstate(over="ignore"):  # damaged values may overflow before they are clipped
                return read_lossy(part, self._lossy, box, self._base)
        return self._decode_lossless(part, shape_of(box), self.dtype)
