"""One Tucker decomposition of a whole scan: its factors and core, and the chunks that they give."""

import math
import threading
from dataclasses import dataclass, field

import numpy as np

from mri.codec.arrays.chunks import Box, Chunking, shape_of
from mri.codec.arrays.products import product
from mri.codec.entropy.integers import code_integers
from mri.codec.entropy.stream import Stream
from mri.codec.errors import CorruptPartError
from mri.codec.transform.factors import Factor

LARGEST_CORE = 1 << 27  # entries in the head
MOST_FACTOR_WORK = 1 << 31  # about the multiplications that rebuild a factor


def is_shared(chunking: Chunking, time_rank: int) -> bool:
    """Whether the core is in the head. If not, each chunk holds that of its own volumes."""
    return time_rank < chunking.shape[0] or chunking.counts[1:] != (1, 1, 1)


def too_large(chunking: Chunking, ranks: tuple[int, ...]) -> bool:
    factors = list(zip(chunking.shape, ranks, strict=True))[ranks[0] == chunking.shape[0] :]
    if any(length * rank * max(rank, 128) > MOST_FACTOR_WORK for length, rank in factors):
        return True
    return is_shared(chunking, ranks[0]) and math.prod(ranks) > LARGEST_CORE


def spatial_product(matrices: list[np.ndarray], array: np.ndarray) -> np.ndarray:
    """Each of `array`'s last three axes times its matrix: x, then y, then z."""
    for matrix in reversed(matrices):
        array = product(matrix, np.moveaxis(array, 3, 0))
    return np.moveaxis(array, 3, 0)


@dataclass(eq=False)
class WholeModel:
    chunking: Chunking
    ranks: tuple[int, ...]  # (t, z, y, x); there is no factor along t if its rank is full
    step: float
    _factors: list[Factor] = field(default_factory=list)  # (z, y, x) and perhaps t
    _core: np.ndarray | None = None
    _unread: Stream | None = None
    _lock: threading.Lock = field(default_factory=threading.Lock)

    @property
    def shared(self) -> bool:
        return is_shared(self.chunking, self.ranks[0])

    @property
    def numbers(self) -> int:
        """A bound on those that `write` writes."""
        factors = sum((factor.length + 1) * factor.rank for factor in self._factors)
        return factors + self.shared * math.prod(self.ranks)

    def write(self, stream: Stream) -> None:
        for length, rank in zip(self.chunking.shape, self.ranks, strict=True):
            stream.number(rank, 1, min(length, 1 << 30))
        stream.scalar(self.step, np.float32)
        for factor in self._factors:
            factor.write(stream)
        if self._core is not None:
            code_integers(stream, self._core)

    @classmethod
    def read(cls, stream: Stream, chunking: Chunking) -> "WholeModel":
        """The factors and the core are read only once a chunk needs them."""
        ranks = tuple(stream.number(1, 1, min(length, 1 << 30)) for length in chunking.shape)
        step = stream.scalar(0, np.float32)
        if too_large(chunking, ranks) or not 0 < step < 2.0**48:
            raise CorruptPartError("its core is impossible")
        return cls(chunking, ranks, step, _unread=stream)

    def _load(self) -> None:
        with self._lock:
            stream, self._unread = self._unread, None
            if stream is None:
                return
            axes = [1, 2, 3] + [0] * (self.ranks[0] < self.chunking.shape[0])
            self._factors = [
                Factor.read(stream, self.chunking.shape[a], self.ranks[a]) for a in axes
            ]
            if self.shared:
                self._core = code_integers(stream, np.broadcast_to(0, self.ranks))

    def code(self, stream: Stream, box: Box, centred: np.ndarray | None = None) -> np.ndarray:
        """The model's values in a chunk. A writer gives the chunk's own, about a stored zero."""
        self._load()
        matrices = [factor.matrix for factor in self._factors]
        if self._core is None:
            core = np.broadcast_to(0, (shape_of(box)[0], *self.ranks[1:]))
            if centred is not None:
                core = np.rint(spatial_product([m.T for m in matrices], centred) / self.step)
            core = code_integers(stream, core)
        elif len(matrices) == 4:
            core = product(matrices.pop()[box[0]], self._core)
        else:
            core = self._core[box[0]]
        rows = [matrix[part] for matrix, part in zip(matrices, box[1:], strict=True)]
        values = np.empty(shape_of(box), np.float32)
        # Along z first, since a chunk may be a thin slab of a large core.
        for volume, its_core in zip(values, core, strict=True):
            slab = product(rows[2], product(rows[0], its_core).transpose(2, 1, 0))
            volume[...] = product(rows[1], slab.transpose(1, 2, 0)).transpose(1, 0, 2)
        values *= np.float32(self.step)
        return values
