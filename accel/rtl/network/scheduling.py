"""Where each map of a network lies, and the commands that compute them, for one size of image."""

from collections.abc import Sequence
from itertools import accumulate
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from accel.fpga.layout import Flag, Opcode
from accel.rtl.geometry import BIAS_INPUT, Geometry
from accel.rtl.network.layers import Layer
from accel.rtl.program import Command, assembled, place

WEIGHTS, INPUT, SCRATCH, RESULT = range(4)  # buffers
_MOST_ABREAST = 4  # pixels that share a row of the array


class Map(NamedTuple):
    """It has `border` pixels on every side, and then room to spare: a line, which is read in place
    of a bias's constant inputs, and the pixels that fill up the last row of the array."""

    height: int
    width: int
    words: int  # of a pixel
    border: int
    start: int = 0  # as `place` gives it, or in bytes of the core's own memory
    on_chip: bool = False

    @property
    def pitch(self) -> int:
        return (self.width + 2 * self.border) * self.words

    @property
    def origin(self) -> int:
        return self.border * (self.pitch + self.words)

    @property
    def size(self) -> int:
        return 2 * self.origin + (self.height + 1) * self.pitch + _MOST_ABREAST * self.words


class Schedule(NamedTuple):
    commands: NDArray[np.void]
    first: Map
    last: Map
    scratch: int  # words


def tables_of(layers: Sequence[Layer], geometry: Geometry) -> list[NDArray[np.int16]]:
    """What the buffer of weights holds: zeros, which clear borders, and then each layer's table."""
    tables = [_table(layer, geometry) for layer in layers]
    border = max(layer.padding for layer in layers)
    return [np.zeros((2 * border + 1, max(t.shape[1] for t in tables)), np.int16), *tables]


def _abreast(layer: Layer, geometry: Geometry) -> int:
    """A layer with few channels takes neighbouring pixels as one, to fill the array's columns."""
    fitting = geometry.columns // geometry.padded([layer.channels])[0]
    return min(max(fitting, 1), _MOST_ABREAST) if layer.keeps_size else 1


def _table(layer: Layer, geometry: Geometry) -> NDArray[np.int16]:
    """A row for each value of a patch and two for the bias, with channels in whole words."""
    (lines, side, inputs, _), abreast = layer.weights.shape, _abreast(layer, geometry)
    outputs = geometry.padded([abreast, layer.zoom**2, layer.channels])
    table = np.zeros((lines, side + abreast - 1, *geometry.padded([inputs]), *outputs), np.int16)
    weights = layer.weights.reshape(lines, side, inputs, -1, layer.channels)
    for pixel in range(abreast):
        table[:, pixel : pixel + side, :inputs, pixel, :, : layer.channels] = weights
    rows = table.reshape(-1, *outputs)
    if layer.bias is not None:
        rows = np.pad(rows, [(0, 2), *[(0, 0)] * 3])
        rows[-1, ..., : layer.channels], rows[-2, ..., : layer.channels] = divmod(
            layer.bias, BIAS_INPUT
        )
    return rows.reshape(len(rows), -1)


def scheduled(
    layers: Sequence[Layer],
    tables: Sequence[NDArray[np.int16]],
    geometry: Geometry,
    height: int,
    width: int,
) -> Schedule:
    maps, scratch = _placed(_maps(layers, geometry, height, width), layers, geometry)
    padded = {source for layer in layers if layer.padding for source in layer.sources}
    offsets, commands = list(accumulate(table.nbytes for table in tables)), []
    for number, layer in enumerate(layers, 1):
        sources, result = [maps[source] for source in layer.sources], maps[number]
        command = _convolving(layer, sources, result, geometry)
        command["length"], command["width"] = tables[number].shape
        commands.append(command | {"right": place(WEIGHTS, offsets[number - 1])})
        if number in padded:
            commands += _clearing(result, geometry)
    listed = assembled([command | {"opcode": Opcode.CONVOLVE} for command in commands])
    return Schedule(listed, maps[0], maps[-1], scratch)


def _maps(layers: Sequence[Layer], geometry: Geometry, height: int, width: int) -> list[Map]:
    """Maps of one size have one border, so that their pixels lie alike."""
    sizes, borders = [(height, width)], dict[tuple[int, int], int]()
    for layer in layers:
        size = sizes[layer.sources[0]]
        lines, pixels = map(layer.patches_along, size)
        if min(lines, pixels) < 1 or size != sizes[layer.sources[-1]]:
            raise ValueError(f"the network's layers do not fit an image of {width}x{height}")
        sizes.append((lines * layer.zoom, pixels * layer.zoom))
        borders[size] = max(borders.get(size, 0), layer.padding)
    channels = [layers[0].weights.shape[2], *(layer.channels for layer in layers)]
    return [
        Map(*size, geometry.words(count), borders.get(size, 0))
        for size, count in zip(sizes, channels, strict=True)
    ]


def _placed(maps: list[Map], layers: Sequence[Layer], geometry: Geometry) -> tuple[list[Map], int]:
    """The maps with their places, and the words of scratch that they take.

    All up to some size stay on chip, so the two that a layer adds lie in one memory.
    """
    sizes = {number: each.size for number, each in enumerate(maps[1:-1], 1)}
    last_use = {source: user for user, layer in enumerate(layers, 1) for source in layer.sources}
    for largest in [*sorted(set(sizes.values()), reverse=True), 0]:
        near = _first_fit({n: size for n, size in sizes.items() if size <= largest}, last_use)
        if all(start + sizes[n] <= geometry.map_words for n, start in near.items()):
            break
    far = [number for number in sizes if number not in near]
    offsets = [0, *accumulate(sizes[number] for number in far)]
    starts = {0: place(INPUT), len(layers): place(RESULT)}
    starts |= {n: offset * geometry.word_bytes for n, offset in near.items()}
    starts |= {
        n: place(SCRATCH, offset * geometry.word_bytes)
        for n, offset in zip(far, offsets, strict=False)
    }
    placed = [each._replace(start=starts[n], on_chip=n in near) for n, each in enumerate(maps)]
    return placed, offsets[-1]


def _first_fit(sizes: dict[int, int], last_use: dict[int, int]) -> dict[int, int]:
    """Each map's offset, largest first, in the first gap between those that live while it does."""
    offsets: dict[int, int] = {}
    for number in sorted(sizes, key=lambda number: -sizes[number]):
        offset = 0
        for other in sorted(offsets, key=offsets.__getitem__):
            coexist = max(number, other) <= min(last_use.get(n, n) for n in (number, other))
            if coexist and offsets[other] < offset + sizes[number]:
                offset = max(offset, offsets[other] + sizes[other])
        offsets[number] = offset
    return offsets


def _convolving(layer: Layer, sources: list[Map], result: Map, geometry: Geometry) -> Command:
    source, size, abreast = sources[0], geometry.word_bytes, _abreast(layer, geometry)
    # Each axis: its patches, and the words from one to the next in the source and in the result.
    down = result.height // layer.zoom, layer.stride * source.pitch, layer.zoom * result.pitch
    along = result.width // layer.zoom, layer.stride * source.words, layer.zoom * result.words
    if layer.keeps_size:  # so the map is one long line, which runs on through its side borders
        pixels = result.height * (result.width + 2 * result.border) - 2 * result.border
        down = 1, 0, 0
        along = -(-pixels // abreast), abreast * source.words, abreast * result.words
    # Every line loads the weights again and ends in a part of a tile, so there should be few.
    lines, pixels_of_line = (down, along) if down[0] <= along[0] else (along, down)
    run = (layer.weights.shape[1] + abreast - 1) * source.words
    gap = ((sources[-1].start - source.start) // size or source.pitch) - run
    corner = source.origin - layer.padding * (source.pitch + source.words)
    flags = Flag.BIAS * (layer.bias is not None)
    return {
        "flags": flags | Flag.LEFT_ON_CHIP * source.on_chip | Flag.RESULT_ON_CHIP * result.on_chip,
        "shift": layer.shift,
        "least": layer.limits[0] % 2**32,
        "most": layer.limits[1],
        **dict(zip(("outer", "left_line", "result_line"), lines, strict=True)),
        **dict(zip(("inner", "left_step", "result_step"), pixels_of_line, strict=True)),
        "left": source.start + corner * size,
        "left_run": run,
        "left_gap": gap % 2**32,
        "result": result.start + result.origin * size,
        "result_run": layer.zoom * abreast * result.words,
        "result_gap": result.pitch - layer.zoom * result.words,
    }


def _clearing(target: Map, geometry: Geometry) -> list[Command]:
    """Zero weights clear the border."""
    size, lanes, words = geometry.word_bytes, geometry.lanes, target.words
    zeros = {"left": place(WEIGHTS), "right": place(WEIGHTS), "length": 1, "left_run": 1}
    zeros |= {"flags": Flag.RESULT_ON_CHIP * target.on_chip}
    ends = {"outer": 2, "result": target.start, "inner": target.origin // words}
    ends |= {"result_line": target.origin + target.height * target.pitch, "result_step": words}
    sides = {"outer": 1, "result": target.start + (target.origin + target.width * words) * size}
    sides |= {"inner": target.height, "result_step": target.pitch}
    runs = (ends, words), (sides, 2 * target.border * words)
    return [zeros | each | {"result_run": run, "width": run * lanes} for each, run in runs]
