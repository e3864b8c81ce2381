"""Devices by name. Importing this module loads nothing heavy, so `--help` can list them."""

from __future__ import annotations

import re
from abc import ABC, abstractmethod
from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from contextlib import AbstractContextManager
    from os import PathLike

    import numpy as np

    from accel.engines.protocol import Engine

# Each names a callable that takes (name, bitstream), and returns a Device or raises DeviceError.
_OPENERS = {
    "cpu": ("accel.engines.cpu", "open_cpu"),
    "cuda": ("accel.engines.cuda", "open_cuda"),
    "fpga": ("accel.fpga", "open_fpga"),
    "hls-sim": ("accel.fpga", "open_fpga"),
    "rtl-sim": ("accel.fpga", "open_fpga"),
}
DEVICE_NAMES = tuple(_OPENERS)


class Device(ABC):
    """An open device. It serves any number of decompositions, one at a time."""

    name: str

    @abstractmethod
    def engine(self, dtype: type[np.floating]) -> AbstractContextManager[Engine]:
        """An engine for one decomposition, in `dtype` or the nearest that the device has.

        Leaving the context frees all that the engine holds on the device.
        """

    def report(self) -> dict[str, Any]:
        """What ran since the device was opened, as the fields that `--json` prints."""
        return {"device": self.name}


def open_device(
    device: str | Device = "cpu", *, bitstream: str | PathLike[str] | None = None
) -> Device:
    """Open a device by name, or raise DeviceError with the reason. An open one passes through."""
    if isinstance(device, Device):
        return device
    kind = re.sub(r"(?<=^cuda):\d+$", "", name := str(device))  # a torch.device serves too
    if kind not in _OPENERS:
        raise ValueError(f"unknown device {device!r}; use one of {', '.join(DEVICE_NAMES)}")
    if bitstream is not None and device != "fpga":
        raise ValueError(f"a bitstream is for the device fpga, not {device}")
    module, opener = _OPENERS[kind]
    return getattr(import_module(module), opener)(name, bitstream)
