"""A caller's array on its way to a device, and results on their way back."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from math import frexp
from typing import Any

import numpy as np
from numpy.typing import NDArray

from accel.checks import working_type
from accel.devices import Device, open_device
from accel.engines.arrays import ArrayEngine
from accel.errors import DeviceError
from accel.linalg import widened
from accel.storage import scaled, unmasked, with_masks


@dataclass(frozen=True)
class Input:
    source: Any  # what the device's engine takes
    dtype: type[np.inexact]  # the narrowest to work in
    device: Device
    place: Any = None  # the torch.device that results go to, if the caller gave a torch tensor

    @contextmanager
    def array_engine(self, job: str) -> Iterator[ArrayEngine]:
        """For work that needs arithmetic on single entries, which the FPGA cores lack."""
        with self.device.engine(self.dtype) as engine:
            if not isinstance(engine, ArrayEngine):
                raise DeviceError(
                    f"{job} cannot run on the device {self.device.name}; use cpu or cuda"
                )
            yield engine

    def returned(self, part: Any) -> Any:
        """A part of the result, of the kind that the caller gave and in the same place."""
        if self.place is None:
            return part
        from accel.engines.cuda import as_torch

        return as_torch(part).to(self.place)


def admit(x: Any, device: str | Device | None) -> Input:
    """Choose the working type, and open the device: by default, the one where `x` is."""
    if not is_torch(x):
        return Input(x, working_type(x.dtype), open_device("cpu" if device is None else device))
    from accel.engines import cuda

    x, dtype = x.detach(), cuda.working_type(x)
    is_in_place = device is None or (device == "cuda" and x.is_cuda)
    opened = cuda.TorchDevice(x.device) if is_in_place else open_device(device or "cpu")
    place = x.device if x.device.type in cuda.PLACES else "cpu"
    if isinstance(opened, cuda.TorchDevice):
        return Input(x, dtype, opened.holding(x), place)
    return Input(cuda.as_numpy(x), dtype, opened, place)


def is_torch(x: Any) -> bool:
    return "torch" in sys.modules and isinstance(x, sys.modules["torch"].Tensor)


def is_sparse(x: Any) -> bool:
    return x.layout != sys.modules["torch"].strided if is_torch(x) else hasattr(x, "nnz")


def host_array(x: Any) -> NDArray[Any]:
    """Anything small as a NumPy array, wherever it is. Masked values are refused."""
    if not is_torch(x):
        return unmasked(x)
    from accel.engines.cuda import as_numpy

    return as_numpy(x)


def with_nans(x: Any) -> Any:
    """A dense tensor in memory, with NaN in place of any masked values."""
    if is_sparse(x):
        raise ValueError("the tensor is sparse; pass a dense array, with NaN for what is missing")
    if is_torch(x):
        is_masked = isinstance(x, sys.modules["torch"].masked.MaskedTensor)
        return x.get_data().where(x.get_mask(), np.nan) if is_masked else x
    array = with_masks(x)
    if np.ma.is_masked(array):
        return np.ma.filled(array.astype(working_type(array.dtype)), np.nan)
    return np.asarray(array)


def unscaled(parts: list[Any], exponent: int) -> list[Any]:
    """The first part times 2**exponent; all in double precision, if single would not hold it."""
    top = exponent + frexp(float(abs(parts[0]).max()))[1]
    if top > np.finfo(np.float64).maxexp:
        raise ValueError("the result is too large for float64; scale the data down")
    if not -100 < top <= np.finfo(np.float32).maxexp:
        parts = [_doubled(part) for part in parts]
    return [scaled(parts[0], exponent), *parts[1:]]


def _doubled(part: Any) -> Any:
    if not is_torch(part):
        return widened(part)
    return part.cdouble() if part.is_complex() else part.double()
