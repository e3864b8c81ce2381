"""A network on the core. Its weights are sent once, and any number of images take one start."""

from collections.abc import Sequence
from functools import lru_cache, partial
from itertools import accumulate

import numpy as np
from numpy.typing import NDArray

from accel.fpga.layout import COMMAND
from accel.fpga.session import DeviceArray, Session
from accel.rtl.geometry import Geometry
from accel.rtl.network.layers import Graph
from accel.rtl.network.scheduling import INPUT, RESULT, SCRATCH, Map, scheduled, tables_of
from accel.rtl.program import located


class Runner:
    def __init__(self, session: Session, geometry: Geometry, graph: Graph) -> None:
        self._session, self._geometry, self._graph = session, geometry, graph
        tables = tables_of(graph.layers, geometry)
        self._weights = session.write(np.concatenate([table.ravel() for table in tables]))
        self._schedule = lru_cache(1024)(partial(scheduled, graph.layers, tables, geometry))
        self._buffers: dict[int, DeviceArray] = {}

    def __call__(self, images: Sequence[NDArray[np.uint8]]) -> list[NDArray[np.uint8]]:
        if not images:
            return []
        graph, channels = self._graph, self._graph.layers[0].weights.shape[2]
        for image in images:
            if image.shape[2:] != (channels,) or image.dtype != np.uint8:
                raise ValueError(
                    f"the network takes uint8 of (height, width, {channels}), "
                    f"not {image.dtype} of {image.shape}"
                )
        passes = [self._schedule(*image.shape[:2]) for image in images]
        firsts = [0, *accumulate(each.first.size for each in passes)]
        lasts = [0, *accumulate(each.last.size for each in passes)]
        inputs, results = self._room(INPUT, firsts[-1]), self._room(RESULT, lasts[-1])
        scratch = self._room(SCRATCH, max(each.scratch for each in passes))
        with self._session.editing(inputs) as words:
            words[: firsts[-1]] = 0
            for image, each, first in zip(images, passes, firsts, strict=False):
                pixels = _pixels(words[first:], each.first, channels)
                np.subtract(image, graph.zeros[0], out=pixels, dtype=np.int16)

        size = self._geometry.word_bytes
        lists = [
            located(
                each.commands,
                *(self._weights.address, inputs.address + first * size),
                *(scratch.address, results.address + last * size),
            ).view(np.uint8)
            for each, first, last in zip(passes, firsts, lasts, strict=False)
        ]
        self._session.execute(np.concatenate(lists).view(COMMAND))
        words, outputs = self._session.fetch(results), graph.layers[-1].channels
        return [
            (_pixels(words[last:], each.last, outputs) + graph.zeros[1]).astype(np.uint8)
            for each, last in zip(passes, lasts, strict=False)
        ]

    def _room(self, buffer: int, words: int) -> DeviceArray:
        if buffer not in self._buffers or self._buffers[buffer].shape[0] < words:
            self._buffers.pop(buffer, None)
            self._buffers[buffer] = self._session.empty((words, self._geometry.lanes), np.int16)
        return self._buffers[buffer]


def _pixels(words: NDArray[np.int16], image: Map, channels: int) -> NDArray[np.int16]:
    lines = words[image.origin :][: image.height * image.pitch]
    pixels = lines.reshape(image.height, image.width + 2 * image.border, -1)
    return pixels[:, : image.width, :channels]
