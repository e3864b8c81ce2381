"""The PyTorch engine: a CUDA GPU, or a caller's torch tensor on the CPU.

It takes no samples. A GPU makes a few full passes sooner than the host could look at the energy of
every fibre, and nothing that grows with the tensor's volume comes back to the host.
"""

import threading
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import numpy as np
from numpy.typing import NDArray

from accel.engines.arrays import SUM_LENGTH, ArrayEngine, around, multiply_mode, unfolded
from accel.engines.device import Device
from accel.engines.protocol import Traits, resized
from accel.errors import DeviceError
from accel.linalg import gram_eigenvectors
from accel.storage import MASKED

try:
    import torch
except ImportError as error:
    raise DeviceError("the device cuda needs PyTorch; install rhosvd's torch extra") from error

PLACES = ("cpu", "cuda")  # others, such as Apple's mps, lack float64 or a way to fix the precision
_BYTES_PER_ELEMENT = 3  # times an element's own: its stored form, its float form, and a product
_GPU_COST = 2000.0  # small factorisations, against a GPU's multiply-adds; estimated
_GPU_STEP_COST = 2e9  # the launches and waits of one power step; likewise
_LONGEST_PRODUCT = 4 * SUM_LENGTH  # the rounding of a mode product averages out over its fibres


class TorchEngine(ArrayEngine):
    """cuBLAS may add a product's terms in one chain, whose rounding grows with its length. So
    long sums are cut into short ones, which are added in double precision."""

    xp = torch

    def __init__(self, place: torch.device, dtype: type[Any], max_elements: int | None) -> None:
        on_gpu = place.type == "cuda"
        self.place = place
        self.dtype = _torch_type(dtype)
        self._wide = torch.promote_types(self.dtype, torch.float64)
        self.block_elements = 1 << (25 if on_gpu else 19)
        self.traits = Traits(
            dtype,
            float(np.finfo(dtype).eps),
            max_elements=max_elements,
            eigen_cost=_GPU_COST if on_gpu else 25.0,
            qr_cost=_GPU_COST if on_gpu else 40.0,
            step_cost=_GPU_STEP_COST if on_gpu else 0.0,
        )

    def upload(self, array: Any) -> torch.Tensor:
        return as_torch(array).to(self.place).to(self.dtype).contiguous()  # sent in its stored type

    def upload_sparse(self, matrix: torch.Tensor) -> torch.Tensor:
        return matrix.to(self.dtype)

    def empty(self, shape: tuple[int, ...]) -> torch.Tensor:
        return torch.empty(shape, dtype=self.dtype, device=self.place)

    def download(self, tensor: torch.Tensor) -> NDArray[Any]:
        return as_numpy(tensor)

    def mode_product(self, tensor: torch.Tensor, factor: torch.Tensor, mode: int) -> torch.Tensor:
        if len(factor) <= _LONGEST_PRODUCT:
            return multiply_mode(tensor, factor, mode)
        parts = around(tensor, mode).split(_LONGEST_PRODUCT, 1), factor.split(_LONGEST_PRODUCT)
        total: Any = sum(
            multiply_mode(*pair, 1).to(self._wide) for pair in zip(*parts, strict=True)
        )
        return total.to(self.dtype).reshape(resized(tensor.shape, mode, factor.shape[1]))

    def contract(self, left: torch.Tensor, right: torch.Tensor, mode: int) -> torch.Tensor:
        a, b = around(left, mode), around(right, mode)
        total = a.new_zeros(a.shape[1], b.shape[1], dtype=self._wide)
        for block in self._blocks(a, max(a.shape[1], total.numel() // SUM_LENGTH)):
            rows, columns = unfolded(a[block]), unfolded(b[block]).conj()
            count, rest = divmod(rows.shape[1], SUM_LENGTH)
            total += rows[:, :rest] @ columns[:, :rest].T
            rows, columns = (m[:, rest:].unflatten(1, (count, SUM_LENGTH)) for m in (rows, columns))
            total += (rows.permute(1, 0, 2) @ columns.permute(1, 2, 0)).sum(0, dtype=self._wide)
        return total.to(self.dtype)

    def orthonormalise(self, matrix: torch.Tensor) -> torch.Tensor:
        return torch.linalg.qr(matrix).Q.contiguous()

    def eigenvectors(self, gram: torch.Tensor, count: int) -> tuple[torch.Tensor, torch.Tensor]:
        # On the host: the matrix is small, and the eigenvalues are needed there anyway.
        values, vectors = gram_eigenvectors(self.download(gram))
        return as_torch(values), self.upload(vectors[:, :count])

    def row_energies(self, matrix: torch.Tensor) -> torch.Tensor:
        return torch.linalg.vector_norm(matrix, dim=1).double().square()


class TorchDevice(Device):
    def __init__(
        self, place: torch.device, max_elements: int | None = None, held: torch.Tensor | None = None
    ) -> None:
        if place.type not in PLACES:
            raise DeviceError(f"tensors on {place.type} are not supported; pass device='cpu'")
        self.place, self.max_elements, self.name, self._held = place, max_elements, place.type, held

    def holding(self, x: torch.Tensor) -> "TorchDevice":
        """This device, for work on `x`, which needs no room if it can be used as it is."""
        is_ready = x.device == self.place and x.layout == torch.strided and x.is_contiguous()
        return TorchDevice(self.place, self.max_elements, x if is_ready else None)

    @contextmanager
    def engine(self, dtype: type[Any]) -> Iterator[TorchEngine]:
        try:
            # TensorFloat-32 and autocast would cut the products to three digits.
            with _FULL_PRECISION, torch.autocast(self.place.type, enabled=False):
                yield TorchEngine(self.place, dtype, self.max_elements or self._room(dtype))
        except torch.cuda.OutOfMemoryError as error:
            raise DeviceError("the GPU ran out of memory; free some, or lower the ranks") from error

    def _room(self, dtype: type[Any]) -> int | None:
        if self._held is not None and self._held.dtype == _torch_type(dtype):
            return None
        free = _free_bytes(self.place)
        if free is None:
            return None
        return max(1, free // (_BYTES_PER_ELEMENT * np.dtype(dtype).itemsize))


def _free_bytes(place: torch.device) -> int | None:
    if place.type != "cuda":
        return None
    cached = torch.cuda.memory_reserved(place) - torch.cuda.memory_allocated(place)
    return torch.cuda.mem_get_info(place)[0] + cached


class _FullPrecision:
    """Keeps float32 products exact while any thread is inside, then restores the caller's settings.

    A setting of "none" follows the one above it, and reads as that one, so writing back what was
    read would pin it. From the top down, one that still reads otherwise is known to be its own.
    """

    def __init__(self) -> None:
        self._lock, self._users, self._undo = threading.Lock(), 0, ExitStack()

    def __enter__(self) -> None:
        backends: Any = torch.backends
        with self._lock:
            self._users += 1
            # torch keeps the setting for all of CUDA under cudnn.
            for level in (backends, backends.cudnn, backends.cuda.matmul, backends.mkldnn.matmul):
                if level.fp32_precision != "ieee":
                    self._undo.callback(setattr, level, "fp32_precision", level.fp32_precision)
                    level.fp32_precision = "ieee"

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._users -= 1
            if not self._users:
                self._undo.close()


_FULL_PRECISION = _FullPrecision()


def open_cuda(name: str, bitstream: None) -> TorchDevice:
    if not torch.cuda.is_available():
        cause = "finds no GPU" if torch.version.cuda else "was built without CUDA"
        raise DeviceError(f"the device cuda is not usable: PyTorch {torch.__version__} {cause}")
    number = int(name.partition(":")[2] or torch.cuda.current_device())
    if number >= (count := torch.cuda.device_count()):
        raise DeviceError(f"there is no device {name}; the last GPU is cuda:{count - 1}")
    return TorchDevice(torch.device("cuda", number))


def working_type(x: torch.Tensor) -> type[Any]:
    """As `accel.checks.working_type`, for torch's types."""
    if isinstance(x, torch.masked.MaskedTensor):
        raise ValueError(MASKED)
    if x.is_complex():
        return np.complex128 if x.element_size() > 8 else np.complex64
    return np.float64 if x.element_size() > (4 if x.is_floating_point() else 2) else np.float32


def _torch_type(dtype: type[Any]) -> torch.dtype:
    return getattr(torch, np.dtype(dtype).name)


def as_numpy(x: torch.Tensor) -> NDArray[Any]:
    if x.dtype in (torch.bfloat16, torch.complex32):  # which NumPy lacks
        x = x.cpu().to(_torch_type(working_type(x)))
    return x.numpy(force=True)


def as_torch(array: Any) -> torch.Tensor:
    if isinstance(array, torch.Tensor):
        return array
    widest = np.dtype(np.complex128 if array.dtype.kind == "c" else np.float64)
    stored = widest if array.dtype.itemsize > widest.itemsize else array.dtype.newbyteorder("=")
    native = np.asarray(array, dtype=stored, order="C")
    if any(step < 0 for step in native.strides):  # NumPy calls a reversed axis of 1 contiguous
        native = native.copy()
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "The given NumPy array is not writable")  # never written
        return torch.from_numpy(native)
