"""The network on the integer FPGA core, which takes all the boxes of a frame in one start."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING

import numpy as np

from accel.devices import Device, open_device
from bgsub.model import network
from bgsub.model.network import Network

if TYPE_CHECKING:
    from accel.engines import device as devices


class OnDevice:
    def __init__(self, run_all: devices.Network) -> None:
        self.run_all = run_all

    def __call__(self, planes: np.ndarray) -> np.ndarray:
        return self.run_all([planes])[0]


def share_out(device: Device) -> tuple[Device, Network]:
    """Where the initial factors are found, and the network: the device takes one of the two.

    An 8-bit network turns any change of rounding into other pixels at the edges of objects. So
    beside a device that runs it, the CPU finds the factors, and the masks are the CPU's own.
    """
    if run_all := device.network(network.WEIGHTS.read_bytes()):
        return open_device("cpu"), OnDevice(run_all)
    return device, network.load(network.WEIGHTS)


def odds_of(decider: Network, boxes: Iterable[np.ndarray]) -> Iterable[np.ndarray]:
    """For each box's planes. The CPU takes them one by one, while they are in its cache."""
    return decider.run_all(list(boxes)) if isinstance(decider, OnDevice) else map(decider, boxes)
