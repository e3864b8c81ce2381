"""A network in int16: each map and each layer's weights get one power of two.

A bound on a map's values would loosen tenfold with every layer. So its scale is a guess, from
what it holds for random inputs that span the whole range. The runner notices if one is too fine.
"""

import math

import numpy as np

from accel.rtl.geometry import BIAS_INPUT
from accel.rtl.network.layers import Graph, Map, sums, zoomed
from accel.rtl.scaling import shift_for

_HEADROOM = 4
_PROBE_SQUARES = (1, 2, 4, 8)  # sides of a probe's even patches, in its parts from top to bottom
_PROBE_SIDE = 32  # of a part, at least


def quantised(graph: Graph, limit: float) -> Graph:
    """For inputs within ±limit."""
    maps, exponents, layers = [_probe(graph, limit)], [shift_for(limit)], []
    for layer in graph.layers:
        values = sums(layer, maps) + (0 if layer.bias is None else layer.bias)
        maps.append(zoomed(values.clip(0) if layer.relu else values, layer.zoom))
        # Each line of the weights, for its source's integers; the bias, for its constant input.
        powers = np.array([exponents[source] for source in layer.sources])
        weights = np.ldexp(layer.weights.astype(np.float64), powers[:, None, None, None])
        bias: Map = (
            np.zeros(1) if layer.bias is None else layer.bias.astype(np.float64) / BIAS_INPUT
        )
        of_sums = shift_for(max(abs(weights).max(), abs(bias).max()) or 1.0)
        exponents.append(max(shift_for(_HEADROOM * abs(values).max()), of_sums))
        weights, bias = (np.rint(np.ldexp(w, -of_sums)).astype(np.int16) for w in (weights, bias))
        shift = exponents[-1] - of_sums
        layers.append(
            layer._replace(weights=weights, bias=bias if bias.any() else None, shift=shift)
        )
    return graph._replace(layers=layers, exponents=(exponents[0], exponents[-1]))


def _probe(graph: Graph, limit: float) -> Map:
    side = math.lcm(_PROBE_SIDE, math.prod(layer.stride for layer in graph.layers))
    rng, channels = np.random.default_rng(0), graph.layers[0].weights.shape[2]
    parts = (
        rng.uniform(-limit, limit, (side // n, side // n, channels)).repeat(n, 0).repeat(n, 1)
        for n in _PROBE_SQUARES
    )
    return np.concatenate(list(parts))
