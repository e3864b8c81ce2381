"""The mean volume of a series of several runs. It is coded once, in the head, and each run holds
only its departures from it: in a quiet series, the mean is most of the bytes."""

import math
from collections.abc import Callable, Iterator, Sequence
from operator import attrgetter

import numpy as np

from mri.codec.arrays.source import Source
from mri.codec.entropy.stream import Stream
from mri.codec.parts.head import Head, write_fields
from mri.codec.parts.lossy import prepare
from mri.codec.parts.tiled import Tiles
from mri.codec.rate.search import Measure, Search, Trial


class Base:
    def __init__(self, source: Source, head: Head) -> None:
        assert head.lossy
        self._head, self._lossy, self._volumes = head, head.lossy, source.shape[0]
        chunking = head.chunking

        def add_up(index: int) -> tuple[np.ndarray, np.ndarray | int]:
            classes, values = prepare(source.read(chunking.box(index)), self._lossy)
            return values.sum(0), len(values) if classes is None else (classes == 0).sum(0)

        # For each voxel, in how many volumes it is ordinary, and so can have an error.
        total, self._counts = np.zeros((2, *source.shape[1:]))
        for index, (sums, counts) in enumerate(chunking.map(add_up, range(chunking.count))):
            total[chunking.box(index)[1:]] += sums
            self._counts[chunking.box(index)[1:]] += counts
        self.mean = self.decoded = (total / self._volumes).astype(np.float32)
        self._tiles = Tiles(self._lossy, self.mean[None], None)
        self.error = 0.0  # what `decoded` adds to the series' sum of squares, with rounding

    def search(
        self,
        measure: Measure,
        runs: Sequence[Callable[[float], float]],
        limit: float,
        ends: tuple[float, float],
    ) -> bytes | None:
        """The head, at the step for which it and the `runs`' forecasts come to `limit`."""
        own = getattr(self._tiles.outline, measure)
        weight = self._volumes if measure == "error" else 1

        def rest(step: float) -> float:
            return sum(forecast(step) for forecast in runs)

        def forecast(step: float) -> float:
            return weight * own(step / math.sqrt(self._volumes)) + rest(step)

        def trials(indices: Sequence[int], step: float) -> Iterator[Trial]:
            for _ in indices:
                part = self._code(step)
                yield Trial(step, self.error + rest(step), len(part) + int(rest(step)), part)

        found = Search(trials, attrgetter(measure), [forecast], limit, ends).result()
        return self._code(found[0].step) if found else None

    def _code(self, step: float) -> bytes:
        stream, scale = Stream.writer(2 * self.mean.size + (1 << 16)), self._lossy.scale
        write_fields(stream, self._head)
        self.decoded = self._tiles.write(stream, step / math.sqrt(self._volumes), 1)[0]
        squares = np.square(self.decoded.clip(0, scale.span) - self.mean)
        self.error = float(
            np.sum((squares + scale.is_integer * scale.units(1) ** 2 / 12) * self._counts)
        )
        return stream.finish()
