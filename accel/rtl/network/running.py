"""A network on the core. Its weights are sent once, and any number of images take one start."""

from collections.abc import Sequence
from functools import lru_cache
from itertools import accumulate
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from accel.fpga.layout import COMMAND, Flag, Opcode
from accel.fpga.session import DeviceArray, Session
from accel.rtl.geometry import Geometry
from accel.rtl.network.layers import Graph, Layer
from accel.rtl.program import Command, assembled, located, place
from accel.rtl.scaling import FULL_SCALE

_WEIGHTS, _INPUT, _SCRATCH, _RESULT = range(4)  # buffers


class _Map(NamedTuple):
    """It has `border` pixels on every side, and then a spare line, which is read in place of a
    bias's constant input."""

    height: int
    width: int
    words: int  # of a pixel
    border: int
    start: int  # as `place` gives it

    @property
    def pitch(self) -> int:
        return (self.width + 2 * self.border) * self.words

    @property
    def origin(self) -> int:
        return self.border * (self.pitch + self.words)

    @property
    def size(self) -> int:
        return 2 * self.origin + (self.height + 1) * self.pitch


class _Pass(NamedTuple):
    """The network for one size of image."""

    commands: NDArray[np.void]
    first: _Map
    last: _Map
    scratch: int  # words


class Runner:
    def __init__(self, session: Session, geometry: Geometry, graph: Graph) -> None:
        self._session, self._geometry, self._graph = session, geometry, graph
        self._channels = graph.layers[0].weights.shape[2]
        self._border = max(layer.padding for layer in graph.layers)
        tables = [self._table(layer) for layer in graph.layers]
        zeros = np.zeros(
            max(2 * self._border, 1) * max(table.shape[1] for table in tables), np.int16
        )
        self._tables = list(
            zip(tables, accumulate(t.nbytes for t in [zeros, *tables]), strict=False)
        )
        weights = session.write(np.concatenate([zeros, *(table.ravel() for table in tables)]))
        self._buffers = {_WEIGHTS: weights}
        self._pass = lru_cache(1024)(self._record)

    def __call__(self, images: Sequence[NDArray[Any]]) -> list[NDArray[np.float32]]:
        if not images:
            return []
        for image in images:
            if image.ndim != 3 or len(image) != self._channels:
                raise ValueError(f"the network takes {self._channels} planes, not {image.shape}")
        passes = [self._pass(*image.shape[1:]) for image in images]
        firsts = [0, *accumulate(each.first.size for each in passes)]
        lasts = [0, *accumulate(each.last.size for each in passes)]
        inputs, results = self._room(_INPUT, firsts[-1]), self._room(_RESULT, lasts[-1])
        scratch = self._room(_SCRATCH, max(each.scratch for each in passes))
        with self._session.editing(inputs) as words:
            for image, each, first in zip(images, passes, firsts, strict=False):
                self._write(image, words[first:], each.first)

        size, weights = self._geometry.word_bytes, self._buffers[_WEIGHTS].address
        lists = [
            located(
                each.commands,
                *(weights, inputs.address + first * size),
                *(scratch.address, results.address + last * size),
            ).view(np.uint8)
            for each, first, last in zip(passes, firsts, lasts, strict=False)
        ]
        self._session.execute(np.concatenate(lists).view(COMMAND))
        words = self._session.fetch(results)
        return [self._read(words[at:], each.last) for each, at in zip(passes, lasts, strict=False)]

    def _room(self, buffer: int, words: int) -> DeviceArray:
        if buffer not in self._buffers or self._buffers[buffer].shape[0] < words:
            self._buffers.pop(buffer, None)
            self._buffers[buffer] = self._session.empty((words, self._geometry.lanes), np.int16)
        return self._buffers[buffer]

    def _write(self, image: NDArray[Any], words: NDArray[np.int16], first: _Map) -> None:
        values = np.multiply(image, 2.0 ** -self._graph.exponents[0], dtype=np.float32)
        np.rint(values, out=values).clip(-FULL_SCALE - 1, FULL_SCALE, out=values)
        words[: first.size] = 0
        _pixels(words, first)[..., : len(image)] = values.astype(np.int16).transpose(1, 2, 0)

    def _read(self, words: NDArray[np.int16], last: _Map) -> NDArray[np.float32]:
        zoom, channels = self._graph.zoom, self._graph.layers[-1].channels
        squares = _pixels(words, last)[..., :channels].reshape(
            last.height, last.width, zoom, zoom, -1
        )
        planes = np.empty((squares.shape[-1], zoom * last.height, zoom * last.width), np.float32)
        for y, x in np.ndindex(zoom, zoom):
            planes[:, y::zoom, x::zoom] = squares[:, :, y, x].transpose(2, 0, 1)
        planes *= np.float32(2.0 ** self._graph.exponents[1])
        return planes

    def _table(self, layer: Layer) -> NDArray[np.int16]:
        """A row for each value of a patch and one for the bias, with channels in whole words."""

        def widened(values: NDArray[np.int16], axis: int) -> NDArray[np.int16]:
            extra = [(0, 0)] * values.ndim
            extra[axis] = 0, -values.shape[axis] % self._geometry.lanes
            return np.pad(values, extra)

        rows = widened(layer.weights, 2).reshape(-1, layer.weights.shape[3])
        rows = rows if layer.bias is None else np.vstack([rows, layer.bias])
        return widened(rows.reshape(len(rows), layer.zoom**2, -1), 2).reshape(len(rows), -1)

    def _record(self, height: int, width: int) -> _Pass:
        layers, words, size = self._graph.layers, self._geometry.words, self._geometry.word_bytes
        maps = [_Map(height, width, words(self._channels), self._border, place(_INPUT))]
        commands, scratch = [], 0
        padded = {source for layer in layers if layer.padding for source in layer.sources}
        for layer, (table, offset) in zip(layers, self._tables, strict=True):
            sources = [maps[source] for source in layer.sources]
            lines, pixels = (layer.patches_along(length) for length in sources[0][:2])
            if min(lines, pixels) < 1 or sources[0][:2] != sources[-1][:2]:
                raise ValueError(f"the network's layers do not fit an image of {width}x{height}")
            sizes = lines * layer.zoom, pixels * layer.zoom, words(layer.channels)
            if layer is layers[-1]:
                result = _Map(*sizes, 0, place(_RESULT))
            else:
                result = _Map(*sizes, self._border, place(_SCRATCH, scratch * size))
                scratch += result.size
            if len(maps) in padded:
                commands += self._clearing(result)
            command = {"outer": lines, "inner": pixels, "right": place(_WEIGHTS, offset)}
            command |= {"length": table.shape[0], "width": table.shape[1]}
            commands.append(command | self._convolving(layer, sources, result))
            maps.append(result)
        listed = assembled([command | {"opcode": Opcode.CONVOLVE} for command in commands])
        return _Pass(listed, maps[0], maps[-1], scratch)

    def _convolving(self, layer: Layer, sources: list[_Map], result: _Map) -> Command:
        source, size = sources[0], self._geometry.word_bytes
        run = layer.weights.shape[1] * source.words
        apart = (sources[-1].start - source.start) // size or source.pitch
        corner = source.origin - layer.padding * (source.pitch + source.words)
        return {
            "flags": Flag.BIAS * (layer.bias is not None) | Flag.RELU * layer.relu,
            "shift": layer.shift,
            "left": source.start + corner * size,
            "left_step": layer.stride * source.words,
            "left_line": layer.stride * source.pitch,
            "left_run": run,
            "left_gap": apart - run,
            "result": result.start + result.origin * size,
            "result_step": layer.zoom * result.words,
            "result_line": layer.zoom * result.pitch,
            "result_run": layer.zoom * result.words,
            "result_gap": result.pitch - layer.zoom * result.words,
        }

    def _clearing(self, target: _Map) -> list[Command]:
        """Zero weights clear the border, in which an image of another size may have left values."""
        size, lanes, words = self._geometry.word_bytes, self._geometry.lanes, target.words
        zeros = {"left": place(_WEIGHTS), "right": place(_WEIGHTS), "length": 1, "left_run": 1}
        ends = {"outer": 2, "result": target.start, "inner": target.origin // words}
        ends |= {"result_line": target.origin + target.height * target.pitch, "result_step": words}
        sides = {"outer": 1, "result": target.start + (target.origin + target.width * words) * size}
        sides |= {"inner": target.height, "result_step": target.pitch}
        runs = (ends, words), (sides, 2 * target.border * words)
        return [zeros | each | {"result_run": run, "width": run * lanes} for each, run in runs]


def _pixels(words: NDArray[np.int16], image: _Map) -> NDArray[np.int16]:
    lines = words[image.origin :][: image.height * image.pitch]
    return lines.reshape(image.height, image.width + 2 * image.border, -1)[:, : image.width]
