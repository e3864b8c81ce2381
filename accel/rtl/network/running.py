"""A network on the core. Its weights are sent once, and any number of images take one start."""

import math
from collections.abc import Callable, Sequence
from functools import lru_cache, partial
from itertools import accumulate
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from accel.fpga.layout import COMMAND
from accel.fpga.session import DeviceArray, Session
from accel.rtl.geometry import Geometry
from accel.rtl.network.layers import Graph
from accel.rtl.network.quantising import quantised
from accel.rtl.network.scheduling import INPUT, RESULT, SCRATCH, Map, Schedule, scheduled, tables_of
from accel.rtl.program import located
from accel.rtl.scaling import FULL_SCALE

WIDENING = 4  # of the range, each time that it proves too small


class _Loaded(NamedTuple):
    """The network in integers, for one range of inputs."""

    graph: Graph
    weights: DeviceArray
    schedule: Callable[[int, int], Schedule]  # for a height and a width


class Runner:
    """A call in which any value saturates is run again with coarser scales. The next call starts
    with the fine ones, so that no result depends on earlier calls."""

    def __init__(self, session: Session, geometry: Geometry, graph: Graph, limit: float) -> None:
        self._session, self._geometry, self._graph, self._limit = session, geometry, graph, limit
        self._buffers: dict[int, DeviceArray] = {}
        self._loaded = lru_cache(8)(self._load)
        self._loaded(limit)

    def __call__(self, images: Sequence[NDArray[Any]]) -> list[NDArray[np.float32]]:
        if not images:
            return []
        limit, channels = self._limit, self._graph.layers[0].weights.shape[2]
        for image in images:
            if image.ndim != 3 or len(image) != channels:
                raise ValueError(f"the network takes {channels} planes, not {image.shape}")
            if not math.isfinite(peak := max(float(image.max()), -float(image.min()))):
                raise ValueError("the network's input holds NaN or infinite values")
            while peak > limit:
                limit *= WIDENING
        while (results := self._run(self._loaded(limit), images)) is None:
            limit *= WIDENING
        return results

    def _load(self, limit: float) -> _Loaded:
        graph = quantised(self._graph, limit)
        tables = tables_of(graph.layers, self._geometry)
        weights = self._session.write(np.concatenate([table.ravel() for table in tables]))
        schedule = partial(scheduled, graph.layers, tables, self._geometry)
        return _Loaded(graph, weights, lru_cache(1024)(schedule))

    def _run(
        self, loaded: _Loaded, images: Sequence[NDArray[Any]]
    ) -> list[NDArray[np.float32]] | None:
        """None if a value saturated."""
        passes = [loaded.schedule(*image.shape[1:]) for image in images]
        firsts = [0, *accumulate(each.first.size for each in passes)]
        lasts = [0, *accumulate(each.last.size for each in passes)]
        inputs, results = self._room(INPUT, firsts[-1]), self._room(RESULT, lasts[-1])
        scratch = self._room(SCRATCH, max(each.scratch for each in passes))
        with self._session.editing(inputs) as words:
            for image, each, first in zip(images, passes, firsts, strict=False):
                _write(loaded.graph, image, words[first:], each.first)

        size = self._geometry.word_bytes
        lists = [
            located(
                each.commands,
                *(loaded.weights.address, inputs.address + first * size),
                *(scratch.address, results.address + last * size),
            ).view(np.uint8)
            for each, first, last in zip(passes, firsts, lasts, strict=False)
        ]
        self._session.execute(np.concatenate(lists).view(COMMAND))
        if self._session.register("peak") >= FULL_SCALE:
            return None
        words = self._session.fetch(results)
        pairs = zip(passes, lasts, strict=False)
        return [_read(loaded.graph, words[at:], each.last) for each, at in pairs]

    def _room(self, buffer: int, words: int) -> DeviceArray:
        if buffer not in self._buffers or self._buffers[buffer].shape[0] < words:
            self._buffers.pop(buffer, None)
            self._buffers[buffer] = self._session.empty((words, self._geometry.lanes), np.int16)
        return self._buffers[buffer]


def _write(graph: Graph, image: NDArray[Any], words: NDArray[np.int16], first: Map) -> None:
    values = np.multiply(image, 2.0 ** -graph.exponents[0], dtype=np.float32)
    integers = np.rint(values, out=values).astype(np.int16)
    words[: first.size] = 0
    _pixels(words, first)[..., : len(image)] = integers.transpose(1, 2, 0)


def _read(graph: Graph, words: NDArray[np.int16], last: Map) -> NDArray[np.float32]:
    zoom, channels = graph.zoom, graph.layers[-1].channels
    squares = _pixels(words, last)[..., :channels].reshape(last.height, last.width, zoom, zoom, -1)
    planes = np.empty((squares.shape[-1], zoom * last.height, zoom * last.width), np.float32)
    for y, x in np.ndindex(zoom, zoom):
        planes[:, y::zoom, x::zoom] = squares[:, :, y, x].transpose(2, 0, 1)
    planes *= np.float32(2.0 ** graph.exponents[1])
    return planes


def _pixels(words: NDArray[np.int16], image: Map) -> NDArray[np.int16]:
    lines = words[image.origin :][: image.height * image.pitch]
    return lines.reshape(image.height, image.width + 2 * image.border, -1)[:, : image.width]
