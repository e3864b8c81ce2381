"""A network in int16. The weights take up the ratios of the maps' steps, and each layer shifts.

A map of 8-bit levels holds just those, so a model whose multipliers are short binary fractions is
computed exactly. Any other map spreads the largest range that its weights can give over 16 bits.
"""

import numpy as np

from accel.errors import DeviceError
from accel.rtl.geometry import BIAS_INPUT, LAYER_SHIFT
from accel.rtl.network.layers import Graph
from accel.rtl.scaling import FULL_SCALE, shift_for


def quantised(graph: Graph) -> Graph:
    steps, reaches, layers = [1.0], [255.0], []
    for number, layer in enumerate(graph.layers, 1):
        bias = np.zeros(1) if layer.bias is None else layer.bias
        largest = max(reaches[source] for source in layer.sources)
        bound = (largest * abs(layer.weights).sum(axis=(0, 1, 2)) + abs(bias)).max() or 1.0
        reaches.append(bound if layer.zero is None else 255.0)
        steps.append(bound / FULL_SCALE if layer.zero is None else 1.0)
        # Each line of the weights, for its source's integers.
        ratios = np.array([steps[source] for source in layer.sources]) / steps[-1]
        weights, bias = layer.weights * ratios[:, None, None, None], bias / steps[-1]
        shift = min(-shift_for(max(abs(weights).max(), abs(bias).max() / BIAS_INPUT)), LAYER_SHIFT)
        if shift < 0:
            raise DeviceError(f"the weights of the network's layer {number} do not fit 16 bits")
        weights, bias = (np.rint(np.ldexp(part, shift)).astype(int) for part in (weights, bias))
        layers.append(
            layer._replace(weights=weights, bias=bias if bias.any() else None, shift=shift)
        )
    return graph._replace(layers=layers)
