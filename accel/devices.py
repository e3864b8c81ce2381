"""Devices by name. Importing this module loads nothing heavy, so `--help` can list them."""

import re
from importlib import import_module
from os import PathLike

from accel.engines.device import Device

# Each names a callable that takes (name, bitstream), and returns a Device or raises DeviceError.
_OPENERS = {
    "cpu": ("accel.engines.cpu", "open_cpu"),
    "cuda": ("accel.engines.cuda", "open_cuda"),
    "fpga": ("accel.fpga", "open_fpga"),
    "hls-sim": ("accel.fpga", "open_fpga"),
    "rtl-sim": ("accel.fpga", "open_fpga"),
}
DEVICE_NAMES = tuple(_OPENERS)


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
