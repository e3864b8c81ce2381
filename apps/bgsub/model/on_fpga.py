"""The network on the integer FPGA core, which takes all the boxes of a frame in one start."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING

import numpy as np

from accel.devices import Device
from bgsub.model import network
from bgsub.model.evidence import LIMIT
from bgsub.model.network import Network

if TYPE_CHECKING:
    from accel.engines import device as devices


class OnDevice:
    def __init__(self, run_all: devices.Network) -> None:
        self.run_all = run_all

    def __call__(self, planes: np.ndarray) -> np.ndarray:
        return self.run_all([planes])[0]


def network_for(device: Device) -> Network:
    """On the device if it runs networks, and else on the CPU."""
    run_all = device.network(network.WEIGHTS.read_bytes(), LIMIT)
    return network.load(network.WEIGHTS) if run_all is None else OnDevice(run_all)


def odds_of(decider: Network, boxes: Iterable[np.ndarray]) -> Iterable[np.ndarray]:
    """For each box's planes. The CPU takes them one by one, while they are in its cache."""
    return decider.run_all(list(boxes)) if isinstance(decider, OnDevice) else map(decider, boxes)
