"""Tucker decomposition by randomized HOSVD, on the CPU, a GPU, a Dask cluster or an FPGA."""

from typing import TYPE_CHECKING

from accel.devices import Device, open_device
from accel.errors import ConvergenceWarning, DeviceError
from accel.exports import lazy_exports

if TYPE_CHECKING:
    from accel.hosvd.decompose import rhosvd
    from accel.recovery.completion import complete
    from accel.recovery.sensing import Tubal, recover
    from accel.streaming.incremental import IncrementalTucker
    from accel.tucker import Tucker

__all__ = [
    "ConvergenceWarning",
    "Device",
    "DeviceError",
    "IncrementalTucker",
    "Tubal",
    "Tucker",
    "complete",
    "open_device",
    "recover",
    "rhosvd",
]

__getattr__, __dir__ = lazy_exports(
    __name__,
    rhosvd="hosvd.decompose",
    complete="recovery.completion",
    recover="recovery.sensing",
    Tubal="recovery.sensing",
    IncrementalTucker="streaming.incremental",
    Tucker="tucker",
)
