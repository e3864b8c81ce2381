"""Reads an ONNX model as layers, and refuses whatever the core would compute differently."""

from collections import Counter
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

from accel.errors import DeviceError
from accel.rtl.network.layers import Graph, Layer

# The greatest of a square's a, b, c and d, by max(p, q) = relu(p) − relu(−p) + relu(q − p).
_HALVES = np.array([[1, -1, -1], [0, 0, 1]])  # from p and q to those three, before their ReLU
_WHOLE = np.array([[1], [-1], [1]])
_MAXIMUM = (np.kron(np.eye(2), _HALVES), np.kron(np.eye(2), _WHOLE) @ _HALVES, _WHOLE)


def read_graph(model: bytes) -> Graph:
    graph = onnx.load_from_string(model).graph
    reader = _Reader(graph)
    for node in graph.node:
        options = {each.name: helper.get_attribute_value(each) for each in node.attribute}
        read = getattr(reader, f"read_{node.op_type.lower()}", None)
        if read is None or reader.zoom > 1 or not read(node, options):
            raise DeviceError(
                f"the rtl core cannot run the network's {node.op_type} node {node.name!r}; "
                "docs/fpga.md lists what it can"
            )
    if [reader.maps.get(each.name) for each in graph.output] != [len(reader.layers) or -1]:
        raise DeviceError("the rtl core needs a network whose one output is its last layer's")
    return Graph(reader.layers, reader.zoom)


class _Reader:
    """Each `read_` method says whether it could take its node."""

    def __init__(self, graph: Any) -> None:
        self.layers: list[Layer] = []
        self.zoom = 1
        self.maps = {graph.input[0].name: 0}
        self._channels = [graph.input[0].type.tensor_type.shape.dim[1].dim_value]
        self._constants = {each.name: numpy_helper.to_array(each) for each in graph.initializer}
        self._uses = Counter(name for node in graph.node for name in node.input)

    def read_constant(self, node: Any, options: dict[str, Any]) -> bool:
        if "value" in options:
            self._constants[node.output[0]] = numpy_helper.to_array(options["value"])
        return "value" in options

    def read_conv(self, node: Any, options: dict[str, Any]) -> bool:
        if not {name for name in node.input[1:] if name} <= set(self._constants):
            return False
        weights, *bias = (self._constants[name] for name in node.input[1:] if name)
        window = _window(options | {"kernel_shape": weights.shape[2:]})
        if window is None or options.get("group", 1) != 1:
            return False
        layer = Layer(self._sources(node, 1), weights.transpose(2, 3, 1, 0), (*bias, None)[0])
        return self._add(node, layer._replace(stride=window[1], padding=window[2]))

    def read_relu(self, node: Any, options: dict[str, Any]) -> bool:
        (source,) = self._sources(node, 1)
        if not source or self._uses[node.input[0]] > 1:
            return self._add(node, self._copy(source)._replace(relu=True))
        self.layers[source - 1] = self.layers[source - 1]._replace(relu=True)
        self.maps[node.output[0]] = source
        return True

    def read_add(self, node: Any, options: dict[str, Any]) -> bool:
        if not set(node.input) <= set(self.maps):
            return False
        first, second = sorted(self._sources(node, 2))
        if self._channels[first] != self._channels[second]:
            return False
        if first in (0, second):  # both must lie in the core's own buffer, and apart
            self._add(node, self._copy(first))
            first, second = second, len(self.layers)
        if first == 0:
            return False
        return self._add(node, Layer((first, second), self._copy(first).weights.repeat(2, 0)))

    def read_resize(self, node: Any, options: dict[str, Any]) -> bool:
        scales = list(self._constants.get(node.input[2], [])) if len(node.input) > 2 else []
        zoom = int(scales[-1]) if scales else 0
        kind = [options.get(n) for n in ("mode", "coordinate_transformation_mode", "nearest_mode")]
        if scales != [1, 1, zoom, zoom] or kind != [b"nearest", b"asymmetric", b"floor"]:
            return False
        layer = self._copy(*self._sources(node, 1))
        return self._add(node, layer._replace(weights=np.tile(layer.weights, zoom**2), zoom=zoom))

    def read_averagepool(self, node: Any, options: dict[str, Any]) -> bool:
        side, stride, padding = _window(options) or (0, 0, 1)
        if padding:
            return False
        layer = self._copy(*self._sources(node, 1))
        weights = np.tile(layer.weights / side**2, (side, side, 1, 1))
        return self._add(node, layer._replace(weights=weights, stride=stride))

    def read_maxpool(self, node: Any, options: dict[str, Any]) -> bool:
        if _window(options) != (2, 2, 0):
            return False
        (source,) = self._sources(node, 1)
        each = np.eye(self._channels[source])
        for mix, side in zip(_MAXIMUM, (2, 1, 1), strict=True):
            weights = np.kron(mix, each).reshape(side, side, -1, mix.shape[1] * len(each))
            self._add(node, Layer((source,), weights, stride=side, relu=mix is not _WHOLE))
            source = len(self.layers)
        return True

    def read_depthtospace(self, node: Any, options: dict[str, Any]) -> bool:
        """Only at the end, where it is the order in which the host reads the last map."""
        (source,), self.zoom = self._sources(node, 1), options["blocksize"]
        if source != (len(self.layers) or -1) or self.layers[-1].zoom > 1:
            return False
        if options.get("mode") == b"CRD":
            last = self.layers[-1]
            order = np.arange(last.channels).reshape(-1, self.zoom**2).T.ravel()
            bias = None if last.bias is None else last.bias[order]
            self.layers[-1] = last._replace(weights=last.weights[..., order], bias=bias)
        self.maps[node.output[0]] = source
        return True

    def _sources(self, node: Any, count: int) -> tuple[int, ...]:
        return tuple(self.maps[name] for name in node.input[:count])

    def _copy(self, source: int) -> Layer:
        return Layer((source,), np.eye(self._channels[source])[None, None])

    def _add(self, node: Any, layer: Layer) -> bool:
        self.layers.append(layer)
        self._channels.append(layer.channels)
        self.maps[node.output[0]] = len(self.layers)
        return True


def _window(options: dict[str, Any]) -> tuple[int, int, int] | None:
    """The side, stride and padding of a window that is plain, and alike along both axes."""
    usual = {"kernel_shape": (), "strides": [1], "pads": [0], "dilations": [1]}
    sides, strides, pads, dilations = (set(options.get(*pair)) for pair in usual.items())
    is_plain = options.get("auto_pad", b"NOTSET") == b"NOTSET" and not options.get("ceil_mode")
    is_square = len(options["kernel_shape"]) == 2 and len(sides) == len(strides) == len(pads) == 1
    return (*sides, *strides, *pads) if is_plain and is_square and dilations == {1} else None
