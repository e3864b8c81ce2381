"""Codes the chunks of one scan as tiles, at whatever steps a goal asks for."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from operator import attrgetter

import numpy as np

from mri.codec.arrays.chunks import choose_chunking
from mri.codec.arrays.source import Source
from mri.codec.bands.outline import Outline
from mri.codec.entropy.stream import Stream
from mri.codec.parts.head import Head, Lossy, can_be_based, write_head
from mri.codec.parts.lossy import prepare, write_lossy
from mri.codec.parts.tiled import Tiles
from mri.codec.rate.base import Base
from mri.codec.rate.sample import Sample, choose_tile
from mri.codec.rate.search import Measure, Search, Trial
from mri.codec.transform.factors import Factor
from mri.codec.transform.fitting import Fitter
from mri.codec.transform.lapped import tile_basis

_KEPT_VOXELS = 32 << 20  # a scan up to this size stays in memory between trials
_FEWEST_BASED = 24  # volumes; at fine steps a base gains nothing, and costs as much as one more
KEPT_BYTES = 96 << 20  # of trials' parts; the rest are coded again when they are wanted


class RateControl:
    """`lossy` lacks only its tiles. They are chosen for steps of about `step`, and so is a
    background if `lossy` has none and is not `plain`."""

    def __init__(self, source: Source, lossy: Lossy, step: float, fitter: Fitter) -> None:
        sample = Sample(source, lossy.scale)
        if not lossy.plain:
            lossy = replace(lossy, background=sample.background(step))
        tile = choose_tile(sample.volumes(lossy.background), step)
        self.chunking = choose_chunking(source.shape, source.dtype.itemsize, tile)
        tile = tuple(map(min, tile, self.chunking.chunk[1:]))
        self.lossy = replace(lossy, bases=tuple(map(tile_basis, tile)))
        self.head = write_head(Head(self.chunking, self.lossy))
        self._base: Base | None = None
        self._source, self._fitter, self._step = source, fitter, step
        self._times: dict[int, Factor] = {}
        self._outlines: list[Outline] = []
        self._kept: dict[int, tuple[np.ndarray | None, Tiles]] = {}

    def _prepare(
        self, index: int, voxels: np.ndarray, rank: int
    ) -> tuple[np.ndarray | None, Tiles]:
        classes, values = prepare(voxels, self.lossy)
        if self._base:
            values -= self._base.mean[self.chunking.box(index)[1:]]
        if len(values) == 1:
            return classes, Tiles(self.lossy, values, None)
        if index not in self._times:
            self._times[index] = self._fitter.time_factor(values, self._step)
        return classes, Tiles(self.lossy, values, self._times[index].first(rank))

    def search(
        self, measure: Measure, limit: float, ends: tuple[float, float]
    ) -> list[Trial] | None:
        """Trials whose errors, or whose sizes with the head's, add up to just under `limit`."""
        shape = self._source.shape
        if self.chunking.counts[0] > 1 and shape[0] >= _FEWEST_BASED and can_be_based(shape):
            self.lossy = replace(self.lossy, based=True)
            self._base = Base(self._source, Head(self.chunking, self.lossy))
        self._outline()
        forecasts = [getattr(outline, measure) for outline in self._outlines]
        if self._base:
            if not (found := self._base.search(measure, forecasts, limit, ends)):
                return None
            self.head = found
        if measure == "size":
            limit -= len(self.head)
        elif self._base:
            share = self._base.error / len(forecasts)
            forecasts = [lambda step, own=own: own(step) + share for own in forecasts]
        return Search(self._trials, attrgetter(measure), forecasts, limit, ends).result()

    def _outline(self) -> None:
        """From here on, only components that are coded are formed."""

        def outline(index: int) -> Outline:
            voxels = self._source.read(self.chunking.box(index))
            prepared = self._prepare(index, voxels, len(voxels))
            if math.prod(self._source.shape) <= _KEPT_VOXELS:
                self._kept[index] = prepared
            return prepared[1].outline

        self._outlines = list(self.chunking.map(outline, range(self.chunking.count)))

    def code(self, index: int, step: float) -> tuple[bytes, np.ndarray, np.ndarray]:
        """A chunk's part, its voxels, and what the part decodes to."""
        voxels = self._source.read(self.chunking.box(index))
        rank = self._outlines[index].rank(step) if self._outlines else len(voxels)
        classes, tiles = self._kept.get(index) or self._prepare(index, voxels, rank)
        if not (self._outlines or self.lossy.plain):
            rank = tiles.outline.rank(step)

        def approximate(stream: Stream) -> np.ndarray:
            values = tiles.write(stream, step, rank)
            if self._base:
                values += self._base.decoded[self.chunking.box(index)[1:]]
            return values

        part, decoded = write_lossy(self.lossy, voxels, classes, approximate)
        return part, voxels, decoded

    def _trials(self, indices: Sequence[int], step: float) -> Iterator[Trial]:
        def run(index: int) -> Trial:
            part, voxels, decoded = self.code(index, step)
            error = float(self.lossy.scale.squared_errors(voxels, decoded).sum())
            keep = len(part) * self.chunking.count <= KEPT_BYTES
            return Trial(step, error, len(part), part if keep else None)

        return self.chunking.map(run, indices)

    def parts(self, trials: list[Trial]) -> Iterator[bytes]:
        return self.chunking.map(
            lambda i: trials[i].part or self.code(i, trials[i].step)[0], range(len(trials))
        )
