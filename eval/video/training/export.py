"""A trained network as an ONNX model of 8-bit integers, which runs far faster than floats.

It is written in levels: every step is 1, and each multiplier a short binary fraction. So float32
computes it without error, and ONNX Runtime on any processor and the FPGA core give the same bits.
"""

from pathlib import Path
from typing import Any

import numpy as np
import onnx
import torch
from onnx import helper, numpy_helper

from bgsub.model.evidence import EVEN, LEVELS, ODDS_LEVELS, PLANES
from eval.video.training.unet import LAYERS, UNet, is_coarser

LARGEST_WEIGHT = 63  # x86 without VNNI adds two products in 16 bits, which 127 could overflow
LANES = 16  # ONNX Runtime's fast convolution needs a multiple of so many channels
CLIPPED = 1e-5  # the share of a map's values that may lie outside its range
OPSETS = [helper.make_opsetid("", 13), helper.make_opsetid("rhosvd", 1)]
WEIGHT_BITS, SUMMAND_BITS = 9, 14  # of multipliers: times a weight, they fit the core's int16
FINEST_BITS = 16  # after the point, which with a level's 8 fills a float32

Coding = tuple[float, int]  # a level stands for (level - zero) * step: the step and the zero


class _Graph:
    def __init__(self) -> None:
        self.nodes: list[onnx.NodeProto] = []
        self.constants: list[onnx.TensorProto] = []

    def add(self, kind: str, *inputs: Any, name: str | None = None, **options: Any) -> str:
        """A node, whose inputs are names or constants. Returns the name of its output."""
        name = name or f"{kind}{len(self.nodes)}"
        names = [each if type(each) is str else f"{name}.{i}" for i, each in enumerate(inputs)]
        self.constants += [
            numpy_helper.from_array(np.asarray(each), label)
            for each, label in zip(inputs, names, strict=True)
            if each is not label
        ]
        self.nodes.append(helper.make_node(kind, names, [name], name, **options))
        return name

    def coded(self, values: str, zero: int) -> str:
        return self.add("QuantizeLinear", values, np.float32(1), np.uint8(zero))

    def decoded(self, levels: str, zero: int, gain: float = 1) -> str:
        return self.add("DequantizeLinear", levels, np.float32(gain), np.uint8(zero))

    def convolved(self, values: str, conv: Any, step_in: float, step_out: float) -> str:
        weights, bias = (each.numpy(force=True) / step_out for each in (conv.weight, conv.bias))
        spare = -len(bias) % LANES
        weights = np.pad(weights * step_in, [(0, spare), *[(0, 0)] * 3])
        steps = _short(np.abs(weights).max(axis=(1, 2, 3)) / LARGEST_WEIGHT, WEIGHT_BITS)
        weights = np.rint(weights / steps[:, None, None, None]).astype(np.int8)
        bias = np.rint(np.pad(bias, (0, spare)) / steps).astype(np.int32)
        parts = [
            self.add("DequantizeLinear", levels, steps, np.zeros(len(bias), levels.dtype), axis=0)
            for levels in (weights, bias)
        ]
        return self.add("Conv", values, *parts, strides=conv.stride, pads=conv.padding * 2)


def _short(multipliers: np.ndarray, bits: int) -> np.ndarray:
    """Rounded up to whole numbers of so many bits, times one power of two."""
    unit = 2.0 ** max(np.frexp(multipliers.max())[1] - bits, -FINEST_BITS)
    return (np.ceil(multipliers / unit).clip(1) * unit).astype(np.float32)


def _doubling() -> onnx.FunctionProto:
    """Nearest-neighbour doubling, by copying whole pixels and rows: Resize copies each byte."""
    graph = _Graph()

    def reshaped(levels: str, *shape: int) -> str:
        return graph.add("Reshape", levels, graph.add("Constant", value_ints=shape))

    levels = graph.add("Transpose", "small", perm=(0, 2, 3, 1))
    wide = graph.add("Reshape", graph.add("Concat", levels, levels, axis=3), "pixels")
    rows = reshaped(wide, -1, 1, 0, 0)
    large = reshaped(graph.add("Concat", rows, rows, axis=1), 1, -1, 0, 0)
    graph.add("Transpose", large, name="large", perm=(0, 3, 1, 2))
    inputs = ["small", "pixels"]  # a map, and (1, 0, -1, its channels)
    return helper.make_function("rhosvd", "Double", inputs, ["large"], graph.nodes, OPSETS[:1])


def _coding_of(values: torch.Tensor) -> Coding:
    flat = values.float().flatten()
    outside = 1 + int(CLIPPED * len(flat))
    least, most = (float(flat.topk(outside, largest=side).values[-1]) for side in (False, True))
    step = (max(most, 1e-3) - min(least, 0)) / 255
    return step, round(-min(least, 0) / step)


@torch.no_grad()
def export(network: UNet, examples: torch.Tensor, path: Path) -> None:
    """Write the model that `bgsub.model.network` describes. The `examples` set the maps' ranges."""
    codings = {name: _coding_of(values) for name, values in network.maps(examples).items()}
    codings |= {"planes": (1 / LEVELS, EVEN), "odds1": (1 / ODDS_LEVELS, EVEN)}
    graph = _Graph()
    maps = {"planes": graph.add("Transpose", "planes", perm=(0, 3, 1, 2))}
    for name, layer in LAYERS.items():
        (step_in, zero_in), (step, zero) = codings[layer.source], codings[name]
        own_step, own_zero = codings[f"{name}.conv" if layer.plus else name]
        values = graph.decoded(maps[layer.source], zero_in)
        values = graph.convolved(values, network[name], step_in, own_step)
        if layer.plus:
            added, (added_step, added_zero) = maps[layer.plus], codings[layer.plus]
            if is_coarser(layer.plus, name):
                pixels = np.array([1, 0, -1, layer.channels], np.int64)
                added = graph.add("Double", added, pixels, domain="rhosvd")
            gains = _short(np.array([own_step, added_step]) / step, SUMMAND_BITS)
            values = graph.decoded(graph.coded(values, own_zero), own_zero, gains[0])
            values = graph.add("Add", values, graph.decoded(added, added_zero, gains[1]))
        maps[name] = graph.coded(graph.add("Relu", values) if layer.relu else values, zero)
    graph.add("Transpose", maps["odds1"], name="odds", perm=(0, 2, 3, 1))

    planes, odds = (
        helper.make_tensor_value_info(name, onnx.TensorProto.UINT8, (1, None, None, channels))
        for name, channels in (("planes", len(PLANES)), ("odds", LANES))
    )
    whole = helper.make_graph(graph.nodes, "masks", [planes], [odds], graph.constants)
    onnx.save(
        helper.make_model(whole, opset_imports=OPSETS, ir_version=8, functions=[_doubling()]), path
    )
