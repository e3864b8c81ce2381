"""Reads an ONNX model of 8-bit maps as layers, and refuses what the core cannot compute."""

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
        if read is None or not reader.knows(node) or not read(node, options):
            raise DeviceError(
                f"the rtl core cannot run the network's {node.op_type} node {node.name!r}; "
                "docs/fpga.md lists what it can"
            )
    if not reader.is_whole or len(graph.output) > 1:
        raise DeviceError(
            "the rtl core needs a network from one uint8 input to one uint8 output, "
            "each with its channels last"
        )
    layers = [each._replace(zero=reader.zeros.get(n)) for n, each in enumerate(reader.layers, 1)]
    return Graph(layers, (reader.zeros[0], reader.zeros[len(layers)]))


class _Reader:
    """Each `read_` method says whether it could take its node."""

    def __init__(self, graph: Any) -> None:
        self.layers: list[Layer] = []
        self.is_whole = False
        self.zeros: dict[int, int] = {}  # of the maps that hold levels
        self._gains: dict[str, float] = {}  # of names that stand for a multiple of their map
        self.maps: dict[str, int] = {}  # several names may stand for one
        self._ends = graph.input[0].name, graph.output[0].name
        self._fresh: set[str] = set()  # names whose layer nothing else sees, so that it may change
        self._channels = [graph.input[0].type.tensor_type.shape.dim[-1].dim_value]
        self._constants = {each.name: numpy_helper.to_array(each) for each in graph.initializer}
        self._uses = Counter(name for node in graph.node for name in node.input)

    def knows(self, node: Any) -> bool:
        """Whether its inputs are maps or constants, or it is the input's own transposition."""
        known = {"", *self.maps, *self._constants}
        return set(node.input) <= known or node.op_type == "Transpose"

    def read_constant(self, node: Any, options: dict[str, Any]) -> bool:
        if "value" in options:
            self._constants[node.output[0]] = numpy_helper.to_array(options["value"])
        return "value" in options

    def read_transpose(self, node: Any, options: dict[str, Any]) -> bool:
        """Only at the ends, which have their channels last, as the core's maps do."""
        if node.input[0] == self._ends[0]:
            self.maps[node.output[0]] = 0
            return options.get("perm") == [0, 3, 1, 2]
        if node.output[0] == self._ends[1] and self.maps.get(node.input[0]) == len(self.layers) > 0:
            self.is_whole = 0 in self.zeros and self._zero_of(node.input[0]) is not None
            return options.get("perm") == [0, 2, 3, 1]
        return False

    def read_dequantizelinear(self, node: Any, options: dict[str, Any]) -> bool:
        if node.input[0] in self._constants:
            levels, step, *zeros = (self._constants[name] for name in node.input)
            axis = options.get("axis", 1) if step.ndim else 0
            values = (levels.swapaxes(axis, -1) - np.array((*zeros, 0)[0], np.float64)) * step
            self._constants[node.output[0]] = values.swapaxes(axis, -1)
            return True
        source, coding = self.maps[node.input[0]], self._coding_in(node)
        if coding is None:
            return False
        self.maps[node.output[0]], (self._gains[node.output[0]], zero) = source, coding
        if not source:
            self.zeros.setdefault(0, zero)
        return zero == self.zeros.get(source)

    def read_quantizelinear(self, node: Any, options: dict[str, Any]) -> bool:
        if (coding := self._coding_in(node)) is None:
            return False
        (step, zero), number = coding, self._taken_over(node)
        layer = self.layers[number - 1]
        bias = None if layer.bias is None else layer.bias / step
        self.layers[number - 1] = layer._replace(weights=layer.weights / step, bias=bias)
        self.zeros[number] = zero
        return True

    def read_conv(self, node: Any, options: dict[str, Any]) -> bool:
        if not {name for name in node.input[1:] if name} <= set(self._constants):
            return False
        weights, *bias = (self._constants[name].astype(float) for name in node.input[1:] if name)
        window = _window(options | {"kernel_shape": weights.shape[2:]})
        if window is None or options.get("group", 1) != 1:
            return False
        weights = weights.transpose(2, 3, 1, 0) * self._gains.get(node.input[0], 1)
        sources = (self.maps[node.input[0]],)
        return self._add(node, Layer(sources, weights, (*bias, None)[0], *window[1:]))

    def read_relu(self, node: Any, options: dict[str, Any]) -> bool:
        number = self._taken_over(node)
        self.layers[number - 1] = self.layers[number - 1]._replace(relu=True)
        return True

    def read_add(self, node: Any, options: dict[str, Any]) -> bool:
        if not set(node.input) <= set(self.maps):
            return False
        one, other = sorted(map(self._copy, node.input), key=lambda layer: layer.sources)
        if one.channels != other.channels or other.sources == (0,):
            return False
        if one.sources == (0,):  # both must lie in the core's own buffer
            self._add(node, one)
            one, other = other, self._copy(node.output[0])
        weights = np.concatenate([one.weights, other.weights])
        if one.sources == other.sources:
            return self._add(node, one._replace(weights=weights.sum(axis=0, keepdims=True)))
        return self._add(node, Layer(one.sources + other.sources, weights))

    def read_resize(self, node: Any, options: dict[str, Any]) -> bool:
        scales = list(self._constants.get(node.input[2], [])) if len(node.input) > 2 else []
        zoom = int(scales[-1]) if scales else 0
        kind = [options.get(n) for n in ("mode", "coordinate_transformation_mode", "nearest_mode")]
        if scales != [1, 1, zoom, zoom] or kind != [b"nearest", b"asymmetric", b"floor"]:
            return False
        return self._enlarge(node, zoom)

    def read_double(self, node: Any, options: dict[str, Any]) -> bool:
        """The function that stands for `Resize` in bgsub's network."""
        return node.domain == "rhosvd" and self._enlarge(node, 2)

    def read_averagepool(self, node: Any, options: dict[str, Any]) -> bool:
        side, stride, padding = _window(options) or (0, 0, 1)
        if padding:
            return False
        layer = self._copy(node.input[0])
        weights = np.tile(layer.weights / side**2, (side, side, 1, 1))
        return self._add(node, layer._replace(weights=weights, stride=stride))

    def read_maxpool(self, node: Any, options: dict[str, Any]) -> bool:
        if _window(options) != (2, 2, 0):
            return False
        name = node.input[0]
        each = self._copy(name).weights[0, 0]
        for mix, side in zip(_MAXIMUM, (2, 1, 1), strict=True):
            weights = np.kron(mix, each).reshape(side, side, -1, mix.shape[1] * len(each))
            self._add(node, Layer((self.maps[name],), weights, stride=side, relu=mix is not _WHOLE))
            name, each = node.output[0], np.eye(len(each))
        return self._keep_levels(node)

    def _enlarge(self, node: Any, zoom: int) -> bool:
        layer = self._copy(node.input[0])
        self._add(node, layer._replace(weights=np.tile(layer.weights, zoom**2), zoom=zoom))
        return self._keep_levels(node)

    def _keep_levels(self, node: Any) -> bool:
        """A node that only picks values gives levels if it is given levels."""
        if (zero := self._zero_of(node.input[0])) is not None:
            self.zeros[len(self.layers)] = zero
        return True

    def _zero_of(self, name: str) -> int | None:
        return None if name in self._gains else self.zeros.get(self.maps[name])

    def _coding_in(self, node: Any) -> tuple[float, int] | None:
        """The step and the zero; None unless it is uint8, with one step for the whole map."""
        step, *zeros = (self._constants[name] for name in node.input[1:] if name)
        zero = zeros[0] if zeros else np.zeros((), np.uint8)
        return (float(step), int(zero)) if not step.ndim and zero.dtype == np.uint8 else None

    def _taken_over(self, node: Any) -> int:
        """The map whose layer is to do a node's work too: its input's, or else a copy of that."""
        if node.input[0] not in self._fresh:
            self._add(node, self._copy(node.input[0]))
            return len(self.layers)
        self._name(node, self.maps[node.input[0]])
        return self.maps[node.input[0]]

    def _copy(self, name: str) -> Layer:
        source, gain = self.maps[name], self._gains.get(name, 1)
        return Layer((source,), gain * np.eye(self._channels[source])[None, None])

    def _add(self, node: Any, layer: Layer) -> bool:
        self.layers.append(layer)
        self._channels.append(layer.channels)
        self._name(node, len(self.layers))
        return True

    def _name(self, node: Any, number: int) -> None:
        self.maps[node.output[0]] = number
        if self._uses[node.output[0]] == 1:
            self._fresh.add(node.output[0])


def _window(options: dict[str, Any]) -> tuple[int, int, int] | None:
    """The side, stride and padding of a window that is plain, and alike along both axes."""
    usual = {"kernel_shape": (), "strides": [1], "pads": [0], "dilations": [1]}
    sides, strides, pads, dilations = (set(options.get(*pair)) for pair in usual.items())
    is_plain = options.get("auto_pad", b"NOTSET") == b"NOTSET" and not options.get("ceil_mode")
    is_square = len(options["kernel_shape"]) == 2 and len(sides) == len(strides) == len(pads) == 1
    return (*sides, *strides, *pads) if is_plain and is_square and dilations == {1} else None
