"""The one kind of layer, and what the core computes for it, to the bit.

A map is (height, width, channels).
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray


class Layer(NamedTuple):
    """A convolution of one map. Of two, the weights' two lines each take a pixel of one."""

    sources: tuple[int, ...]  # map 0 is the input, and layer n gives map n + 1
    weights: NDArray[Any]  # (lines, pixels, channels in, channels out)
    bias: NDArray[Any] | None = None
    stride: int = 1
    padding: int = 0
    relu: bool = False
    zoom: int = 1  # a pixel's channels are those of zoom x zoom pixels, line by line
    zero: int | None = None  # the map holds 8-bit levels less this one; or else finer values
    shift: int = 0  # once it is in integers

    @property
    def channels(self) -> int:
        return self.weights.shape[3] // self.zoom**2

    @property
    def limits(self) -> tuple[int, int]:
        """Of the map's integers."""
        least, most = (-32768, 32767) if self.zero is None else (-self.zero, 255 - self.zero)
        return 0 if self.relu else least, most

    @property
    def keeps_size(self) -> bool:
        return self.stride == self.zoom == 1 and self.weights.shape[1] == 2 * self.padding + 1

    def patches_along(self, length: int) -> int:
        return (length + 2 * self.padding - self.weights.shape[1]) // self.stride + 1


class Graph(NamedTuple):
    layers: list[Layer]
    zeros: tuple[int, int]  # the levels of the input and the result that stand for 0


def modelled(graph: Graph, image: NDArray[np.uint8]) -> NDArray[np.uint8]:
    """What a graph in integers gives on the core."""
    maps = [image.astype(np.int16) - graph.zeros[0]]
    for layer in graph.layers:
        total = np.tensordot(_patches(layer, maps), layer.weights.astype(np.float64), 3)  # exact
        total += 0 if layer.bias is None else layer.bias
        values = np.rint(np.ldexp(total, -layer.shift)).clip(*layer.limits)
        (height, width, _), zoom = values.shape, layer.zoom
        squares = values.reshape(height, width, zoom, zoom, -1)
        maps.append(squares.swapaxes(1, 2).reshape(height * zoom, width * zoom, -1))
    return (maps[-1] + graph.zeros[1]).astype(np.uint8)


def _patches(layer: Layer, maps: list[NDArray[Any]]) -> NDArray[Any]:
    if len(layer.sources) > 1:
        return np.stack([maps[source] for source in layer.sources], 2)[:, :, :, None]
    padded = np.pad(maps[layer.sources[0]], [(layer.padding,) * 2] * 2 + [(0, 0)])
    windows = sliding_window_view(padded, layer.weights.shape[:2], (0, 1))
    return windows[:: layer.stride, :: layer.stride].transpose(0, 1, 3, 4, 2)
