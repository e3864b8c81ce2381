"""How a scan is cut into chunks. Inside the codec every array is indexed [t, z, y, x], where t runs
over all axes past the third.

A run of volumes that are coded together is about a sixteenth of a long series, but at least 16
million voxels where memory allows.
"""

import itertools
import math
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from typing import TypeVar

from accel.cores import core_count

Box = tuple[slice, ...]
_In = TypeVar("_In")
_Out = TypeVar("_Out")

# Limits of the format, which bound a decoder's memory.
MOST_VOXELS = 1 << 24  # in a chunk
MOST_CELLS = 1 << 25  # in one volume of a chunk, with the tiles' padding and margins
LONGEST_TILE = 16
MOST_ROW_BYTES = 1 << 29  # in the chunks that must be decoded together to be put in file order

# The encoder's choices.
_VOLUME_VOXELS = 1 << 22  # in one volume of a chunk
_SERIES_VOXELS = 11 << 20  # in a chunk
_EXACT_VOXELS = 11 << 18  # in a lossless chunk
_FEWEST_VOXELS = 1 << 16  # in one, for which tiny volumes come in longer runs
_LONGEST_RUN = 128  # volumes
_ROW_BYTES = 160 << 20
_SLAB = 8  # slices that a chunk of a series keeps, if it can
_FEW_PIECES = 4  # of a volume; more come in pairs, so that no thread is alone with the last
_VOXELS_IN_FLIGHT = 20 << 20  # on all threads
_CACHED_VOXELS = 1 << 16


def four_axes(shape: tuple[int, ...]) -> tuple[int, ...]:
    x, y, z = (*shape, 1, 1)[:3]
    return math.prod(shape[3:]), z, y, x


@dataclass(frozen=True)
class Chunking:
    shape: tuple[int, ...]
    chunk: tuple[int, ...]  # those at the far edges may be smaller

    @property
    def counts(self) -> tuple[int, ...]:
        return tuple(
            -(-length // step) for length, step in zip(self.shape, self.chunk, strict=True)
        )

    @property
    def count(self) -> int:
        return math.prod(self.counts)

    @property
    def row_length(self) -> int:
        """How many consecutive chunks make up a contiguous run of voxels."""
        thick = next((axis for axis, step in enumerate(self.chunk) if step > 1), 3)
        return math.prod(self.counts[thick + 1 :])

    def box(self, index: int) -> Box:
        box = []
        for length, step, count in reversed(
            [*zip(self.shape, self.chunk, self.counts, strict=True)]
        ):
            index, place = divmod(index, count)
            box.append(slice(place * step, min((place + 1) * step, length)))
        return tuple(reversed(box))

    def within_limits(self, itemsize: int) -> bool:
        voxels = math.prod(self.chunk)
        return (
            voxels <= MOST_VOXELS
            and _cells(self.chunk[1:]) <= MOST_CELLS
            and voxels * self.row_length * itemsize <= MOST_ROW_BYTES
        )

    def map(self, work: Callable[[_In], _Out], items: Iterable[_In]) -> Iterator[_Out]:
        """`map` on as many threads as memory allows, drawing items only a little ahead."""
        threads = min(core_count(), max(2, _VOXELS_IN_FLIGHT // math.prod(self.chunk)))
        if threads == 1 or self.count == 1:
            yield from map(work, items)
            return
        with ThreadPoolExecutor(threads) as pool:
            pending: deque[Future[_Out]] = deque()
            try:
                for item in items:
                    pending.append(pool.submit(work, item))
                    if len(pending) > threads:
                        yield pending.popleft().result()
                while pending:
                    yield pending.popleft().result()
            finally:
                pool.shutdown(cancel_futures=True)


def shape_of(box: Box) -> tuple[int, ...]:
    return tuple(part.stop - part.start for part in box)


def slabs(shape: tuple[int, ...]) -> Iterator[tuple[int, slice]]:
    """Each volume of a chunk, a few slices at a time, so that temporaries stay in the cache."""
    slices = max(1, _CACHED_VOXELS // math.prod(shape[2:]))
    for t, start in itertools.product(range(shape[0]), range(0, shape[1], slices)):
        yield t, slice(start, start + slices)


def _cells(volume: Iterable[int]) -> int:
    return math.prod(length + 3 * min(length, LONGEST_TILE) for length in volume)


def _even_piece(length: int, most: int, unit: int = 1, few: float = math.inf) -> int:
    """The length of the fewest, equal pieces of at most about `most`, in whole units."""
    pieces = -(-length // max(most, 1))
    pieces += pieces % 2 if pieces > few else 0
    return min(length, -(-length // (pieces * unit)) * unit if most >= unit else max(most, 1))


def choose_chunking(
    shape: tuple[int, ...],
    itemsize: int,
    tile: tuple[int, ...] = (1, 1, 1),
    *,
    whole_volumes: bool = False,
) -> Chunking:
    """Long runs of volumes compress best, and short ones are the quickest to read one from."""
    volumes, *space = shape
    volume, plane = math.prod(space), space[1] * space[2]
    budget = _SERIES_VOXELS * 2 // max(itemsize, 2)
    run = min(
        _LONGEST_RUN,
        max(MOST_VOXELS // volume, volumes // 16, 8),
        _ROW_BYTES // (volume * itemsize),
        budget // (volume if whole_volumes else plane * min(space[0], _SLAB)),
    )
    run = _even_piece(volumes, run)
    return Chunking(shape, (run, *_cut(space, min(_VOLUME_VOXELS, budget // run), tile)))


def exact_chunking(shape: tuple[int, ...], itemsize: int) -> Chunking:
    """Smaller chunks, since prediction needs little room to learn, and always in pairs."""
    volumes, *space = shape
    run = choose_chunking(shape, itemsize).chunk[0]
    run = max(run, min(volumes, _FEWEST_VOXELS // math.prod(space)))
    room = _EXACT_VOXELS * 4 // max(itemsize, 4) // run
    return Chunking(shape, (run, *_cut(space, room, (1, 1, 1), few=1)))


def _cut(space: list[int], room: int, tile: tuple[int, ...], few: int = _FEW_PIECES) -> list[int]:
    """The lengths of a piece of about `room` voxels at most. More than a `few` come in pairs."""
    chunk = list(space)
    for axis in range(3):
        most = room // math.prod(chunk[axis + 1 :])
        chunk[axis] = _even_piece(space[axis], most, tile[axis], few)
        while chunk[axis] > 1 and _cells(chunk) > MOST_CELLS:
            chunk[axis] //= 2
    return chunk
