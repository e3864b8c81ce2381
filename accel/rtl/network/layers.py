"""The one kind of layer, and what the core computes for it, to the bit."""

from typing import Any, NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from accel.rtl.geometry import BIAS_INPUT
from accel.rtl.simulation.model import narrow

Map = NDArray[Any]  # (height, width, channels)


class Layer(NamedTuple):
    """A convolution of one map. Of two, the weights' two lines each take a pixel of one."""

    sources: tuple[int, ...]  # map 0 is the input, and layer n gives map n + 1
    weights: NDArray[Any]  # (lines, pixels, channels in, channels out)
    bias: NDArray[Any] | None = None
    stride: int = 1
    padding: int = 0
    relu: bool = False
    zoom: int = 1  # a pixel's channels are those of zoom x zoom pixels, line by line
    shift: int = 0  # once it is in integers

    @property
    def channels(self) -> int:
        return self.weights.shape[3] // self.zoom**2

    def patches_along(self, length: int) -> int:
        return (length + 2 * self.padding - self.weights.shape[1]) // self.stride + 1


class Graph(NamedTuple):
    layers: list[Layer]
    zoom: int = 1  # of the last map, which the host unfolds as it reads it
    exponents: tuple[int, int] = (0, 0)  # of the input and the result, once they are integers


def sums(layer: Layer, maps: list[Map]) -> Map:
    """Without the bias. Exact for integers, whose sums stay far below 2^53."""
    if len(layer.sources) > 1:
        patches = np.stack([maps[source] for source in layer.sources], 2)[:, :, :, None]
    else:
        padded = np.pad(maps[layer.sources[0]], [(layer.padding,) * 2] * 2 + [(0, 0)])
        windows = sliding_window_view(padded, layer.weights.shape[:2], (0, 1))
        patches = windows[:: layer.stride, :: layer.stride].transpose(0, 1, 3, 4, 2)
    return np.tensordot(patches, layer.weights.astype(np.float64), 3)


def zoomed(values: Map, zoom: int) -> Map:
    height, width, _ = values.shape
    squares = values.reshape(height, width, zoom, zoom, -1)
    return squares.swapaxes(1, 2).reshape(height * zoom, width * zoom, -1)


def modelled(graph: Graph, image: NDArray[np.floating]) -> NDArray[np.floating]:
    """What a graph in integers gives on the core, for an image of (channels, height, width)."""
    maps = [np.rint(np.ldexp(image, -graph.exponents[0])).transpose(1, 2, 0)]
    for layer in graph.layers:
        total = sums(layer, maps).astype(np.int64)
        if layer.bias is not None:
            total += BIAS_INPUT * layer.bias.astype(np.int64)
        values = narrow(total, layer.shift, np.int16)
        maps.append(zoomed(values.clip(0) if layer.relu else values, layer.zoom))
    return np.ldexp(zoomed(maps[-1], graph.zoom).transpose(2, 0, 1), graph.exponents[1])
