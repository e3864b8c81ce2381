"""An exported network as floats again, to train it further.

The file holds levels and not their steps. Any steps give the same function, as ReLUs scale, so they
are chosen to give the weights the size that training does.
"""

from pathlib import Path

import numpy as np
import onnx
import torch
from onnx import numpy_helper

from bgsub.model.evidence import LEVELS, ODDS_LEVELS
from eval.video.training.unet import LAYERS, UNet

NORM = 1.5  # of a channel's weights


@torch.no_grad()
def restore(path: Path) -> UNet:
    graph, network = onnx.load(path).graph, UNet()
    constants = {each.name: numpy_helper.to_array(each) for each in graph.initializer}
    convolutions = (node for node in graph.node if node.op_type == "Conv")
    sums = (node for node in graph.node if node.op_type == "Add")
    steps = {"planes": 1 / LEVELS, "odds1": 1 / ODDS_LEVELS}
    for (name, layer), node in zip(LAYERS.items(), convolutions, strict=True):
        weights, bias = (
            constants[f"{each}.0"].T * constants[f"{each}.1"] for each in node.input[1:]
        )
        weights, bias = weights.T[: layer.channels] / steps[layer.source], bias[: layer.channels]
        step = steps.setdefault(name, NORM * len(bias) ** 0.5 / float(np.linalg.norm(weights)))
        if layer.plus:
            own_gain, added_gain = (float(constants[f"{each}.1"]) for each in next(sums).input)
            steps[name] = steps[layer.plus] / added_gain
            step = steps[name] * own_gain
        network[name].load_state_dict(
            {"weight": torch.tensor(step * weights), "bias": torch.tensor(step * bias)}
        )
    return network
