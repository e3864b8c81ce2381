"""The mask network, and its export.

It holds convolutions, ReLUs, additions and nearest-neighbour doubling, and nothing else. It works
at half the model's size and below: each 2x2 square goes in as one pixel, and comes out as one.
"""

import warnings
from pathlib import Path

import torch
from torch import Tensor, nn
from torch.nn import functional

from bgsub.model.evidence import PLANES


def _conv(inputs: int, outputs: int, stride: int = 1) -> nn.Conv2d:
    return nn.Conv2d(inputs, outputs, 3, stride, 1)


class UNet(nn.Module):
    """Layers are numbered by how many times the planes have been halved."""

    def __init__(self) -> None:
        super().__init__()
        self.down1 = nn.Conv2d(len(PLANES), 32, 2, 2)
        self.down2, self.a2 = nn.Conv2d(32, 32, 2, 2), _conv(32, 32)
        self.down3, self.across3 = _conv(32, 32, 2), _conv(32, 32)
        self.down4 = _conv(32, 48, 2)
        self.first4, self.second4 = _conv(48, 48), _conv(48, 48)
        self.up4 = nn.Conv2d(48, 32, 1)
        self.up3, self.b3 = _conv(32, 32), _conv(32, 32)
        self.p2, self.up2 = nn.Conv2d(32, 32, 1), _conv(32, 16)
        self.mix, self.up1 = nn.Conv2d(32, 16, 1), nn.Conv2d(16, 16, 1)
        self.head = nn.Conv2d(16, 8, 1)

    def forward(self, planes: Tensor) -> Tensor:
        """(batch, 2, height, width): the log odds of foreground, and of a stale background."""
        relu = functional.relu

        def doubled(values: Tensor) -> Tensor:
            return functional.interpolate(values, scale_factor=2.0)

        one = relu(self.down1(planes))
        two = relu(self.down2(one))
        two = relu(two + self.a2(two))
        three = relu(self.down3(two))
        three = relu(three + self.across3(three))
        four = relu(self.down4(three))
        four = relu(four + self.second4(relu(self.first4(four))))
        three = relu(three + doubled(self.up4(four)))
        three = three + self.b3(relu(self.up3(three)))
        two = self.up2(relu(self.p2(two) + doubled(three)))
        one = relu(self.up1(relu(self.mix(one) + doubled(two))))
        return functional.pixel_shuffle(self.head(one), 2)


def export(network: UNet, path: Path) -> None:
    sizes = {2: "height", 3: "width"}
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", DeprecationWarning)  # the newer exporter needs onnxscript
        torch.onnx.export(
            network,
            (torch.zeros(1, len(PLANES), 32, 32),),
            path,
            input_names=["planes"],
            output_names=["odds"],
            dynamic_axes={"planes": sizes, "odds": sizes},
            opset_version=13,
            dynamo=False,
        )
