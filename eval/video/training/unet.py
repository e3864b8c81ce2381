"""The mask network: convolutions, ReLUs, additions and nearest-neighbour doubling.

It works at half the model's size and below: each 2x2 square goes in as one pixel, and comes out as
one. Its size is what the integer FPGA core runs on 1080p at 100 frames a second.
"""

from typing import NamedTuple

from torch import Tensor, nn
from torch.nn import functional

from bgsub.model.evidence import PLANES


class Layer(NamedTuple):
    """A convolution of an earlier map, `plus` another, which is doubled if it is coarser."""

    source: str
    channels: int
    side: int = 3
    stride: int = 1
    plus: str | None = None
    relu: bool = True


# A name ends in the number of times that the planes have been halved.
LAYERS = {
    "down1": Layer("planes", 32, 2, 2),
    "down2": Layer("down1", 32, 2, 2),
    "across2": Layer("down2", 32, plus="down2"),
    "down3": Layer("across2", 32, stride=2),
    "across3": Layer("down3", 32, plus="down3"),
    "down4": Layer("across3", 64, stride=2),
    "first4": Layer("down4", 64),
    "second4": Layer("first4", 64, plus="down4"),
    "third4": Layer("second4", 64, plus="second4"),
    "back4": Layer("third4", 32, 1, relu=False),
    "up3": Layer("across3", 32, plus="back4"),
    "back3": Layer("up3", 32, plus="up3"),
    "up2": Layer("across2", 32, 1, plus="back3"),
    "back2": Layer("up2", 16, relu=False),
    "up1": Layer("down1", 16, 1, plus="back2"),
    "back1": Layer("up1", 16, 1),
    "odds1": Layer("back1", 8, 1, relu=False),
}


def is_coarser(name: str, other: str) -> bool:
    return name[-1] > other[-1]


class UNet(nn.ModuleDict):
    def __init__(self) -> None:
        super().__init__()
        for name, (source, channels, side, stride, _, _) in LAYERS.items():
            inputs = LAYERS[source].channels if source in LAYERS else len(PLANES)
            self[name] = nn.Conv2d(inputs, channels, side, stride, (side - 1) // 2)

    def forward(self, planes: Tensor) -> Tensor:
        """(batch, 2, height, width): the log odds of foreground, and of a stale background."""
        return functional.pixel_shuffle(self.maps(planes)["odds1"], 2)

    def maps(self, planes: Tensor) -> dict[str, Tensor]:
        """What each layer gives, and as "name.conv" what its convolution does."""
        maps = {"planes": planes}
        for name, layer in LAYERS.items():
            values = maps[f"{name}.conv"] = self[name](maps[layer.source])
            if layer.plus:
                added = maps[layer.plus]
                if is_coarser(layer.plus, name):
                    added = functional.interpolate(added, scale_factor=2.0)
                values = values + added
            maps[name] = functional.relu(values) if layer.relu else values
        return maps
