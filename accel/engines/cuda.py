"""The PyTorch engine: a CUDA GPU, or wherever a caller's torch tensor is.

It takes no samples. A GPU makes a few full passes sooner than the host could look at the energy of
every fibre, and nothing that grows with the tensor's volume comes back to the host.
"""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from numpy.typing import NDArray

from accel.devices import Device, open_device
from accel.engines.arrays import ArrayEngine
from accel.engines.protocol import Traits
from accel.errors import DeviceError
from accel.linalg import gram_eigenvectors

try:
    import torch
except ImportError as error:
    raise DeviceError("the device cuda needs PyTorch; install rhosvd's torch extra") from error

_BYTES_PER_ELEMENT = 3  # times an element's own: its stored form, its float form, and a product
_GPU_COST = 2000.0  # small factorisations, against a GPU's multiply-adds; estimated


class TorchEngine(ArrayEngine):
    xp = torch

    def __init__(
        self, place: torch.device, dtype: type[np.floating], max_elements: int | None
    ) -> None:
        on_gpu = place.type == "cuda"
        self.place = place
        self.dtype = torch.float32 if dtype == np.float32 else torch.float64
        self.block_elements = 1 << (25 if on_gpu else 19)
        self.traits = Traits(
            dtype,
            float(np.finfo(dtype).eps),
            max_elements=max_elements,
            eigen_cost=_GPU_COST if on_gpu else 25.0,
            qr_cost=_GPU_COST if on_gpu else 40.0,
        )

    def upload(self, array: Any) -> torch.Tensor:
        if not isinstance(array, torch.Tensor):
            array = _as_torch(array)
        return array.to(self.place).to(self.dtype).contiguous()  # sent in its stored type

    def download(self, tensor: torch.Tensor) -> NDArray[np.floating]:
        return tensor.cpu().numpy()

    def orthonormalise(self, matrix: torch.Tensor) -> torch.Tensor:
        return torch.linalg.qr(matrix).Q.contiguous()

    def eigenvectors(self, gram: torch.Tensor, count: int) -> tuple[torch.Tensor, torch.Tensor]:
        # On the host: the matrix is small, and the eigenvalues are needed there anyway.
        values, vectors = gram_eigenvectors(self.download(gram))
        return _as_torch(values), self.upload(vectors[:, :count])

    def row_energies(self, matrix: torch.Tensor) -> torch.Tensor:
        return torch.linalg.vector_norm(matrix, dim=1).double().square()


def _as_torch(array: NDArray[Any]) -> torch.Tensor:
    stored = np.float64 if array.dtype.itemsize > 8 else array.dtype.newbyteorder("=")
    native = np.asarray(array, dtype=stored, order="C")
    if any(step < 0 for step in native.strides):  # NumPy calls a reversed axis of 1 contiguous
        native = native.copy()
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "The given NumPy array is not writable")  # never written
        return torch.from_numpy(native)


class TorchDevice(Device):
    def __init__(self, place: torch.device, max_elements: int | None = None) -> None:
        self.place, self.max_elements, self.name = place, max_elements, place.type

    @contextmanager
    def engine(self, dtype: type[np.floating]) -> Iterator[TorchEngine]:
        # TensorFloat-32 and autocast would cut the products to three digits.
        backend = torch.backends.cuda if self.place.type == "cuda" else torch.backends.mkldnn
        precision, backend.matmul.fp32_precision = backend.matmul.fp32_precision, "ieee"
        try:
            with torch.autocast(self.place.type, enabled=False):
                yield TorchEngine(self.place, dtype, self.max_elements or self._room(dtype))
        except torch.cuda.OutOfMemoryError as error:
            raise DeviceError("the GPU ran out of memory; free some, or lower the ranks") from error
        finally:
            backend.matmul.fp32_precision = precision

    def _room(self, dtype: type[np.floating]) -> int | None:
        if self.place.type != "cuda":
            return None
        cached = torch.cuda.memory_reserved(self.place) - torch.cuda.memory_allocated(self.place)
        free = torch.cuda.mem_get_info(self.place)[0] + cached
        return max(1, free // (_BYTES_PER_ELEMENT * np.dtype(dtype).itemsize))


def open_cuda(name: str, bitstream: None) -> TorchDevice:
    if not torch.cuda.is_available():
        cause = "finds no GPU" if torch.version.cuda else "was built without CUDA"
        raise DeviceError(f"the device cuda is not usable: PyTorch {torch.__version__} {cause}")
    number = int(name.partition(":")[2] or torch.cuda.current_device())
    if number >= (count := torch.cuda.device_count()):
        raise DeviceError(f"there is no device {name}; the last GPU is cuda:{count - 1}")
    return TorchDevice(torch.device("cuda", number))


def admit(x: torch.Tensor, device: str | Device | None) -> tuple[Any, type[np.floating], Device]:
    """A caller's torch tensor as a source, with its working type and the device to run on."""
    if x.is_complex() or x.layout != torch.strided:
        raise ValueError(f"a tensor must be dense and real, not {x.layout} {x.dtype}")
    x = x.detach()
    wide = x.element_size() > (4 if x.is_floating_point() else 2)
    dtype = np.float64 if wide else np.float32
    if device is None or (device == "cuda" and x.is_cuda):
        # What is already in place, and needs no converting, needs no room.
        ready = x.is_floating_point() and x.element_size() >= 4 and x.is_contiguous()
        return x, dtype, TorchDevice(x.device, x.numel() if ready else None)
    opened = open_device(device)
    if isinstance(opened, TorchDevice):
        return x, dtype, opened
    return (x.float() if x.dtype == torch.bfloat16 else x).cpu().numpy(), dtype, opened


def beside(x: torch.Tensor, part: Any) -> torch.Tensor:
    """A part of the result, as a torch tensor that is where `x` is."""
    return (part if isinstance(part, torch.Tensor) else _as_torch(part)).to(x.device)
