"""The engine protocol as commands for the float core.

Commands queue until the algorithm needs a number (an energy, or eigenvalues), so the tensor is sent
once, products stay on the device, and the core is started once for a whole list.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from accel.engines.protocol import Tensor, Traits, resized
from accel.errors import DeviceError
from accel.fpga.layout import SCRATCH_ROW, Flag, Opcode, seen_from
from accel.fpga.session import Session
from accel.hls import model
from accel.hls.sizes import MAX_ELEMENTS, SIZES

# Room for the input, what it has shrunk to, a product and a residual, and gaps between them.
_TENSORS_IN_MEMORY = 6


class HlsEngine:
    def __init__(self, session: Session) -> None:
        self.session = session
        sizes = self._sizes = SIZES[session.board.name]
        length, width = sizes.max_rank, sizes.max_rank // 4  # where the choice of route is close
        cycles_each = model.contract_cycles(sizes, 1, length, length**2, length) / length**4
        self.traits = Traits(
            dtype=np.float32,
            roundoff=float(np.finfo(np.float32).eps),
            max_elements=min(self.session.capacity // 4 // _TENSORS_IN_MEMORY, MAX_ELEMENTS),
            max_eigen_size=sizes.max_rank,
            eigen_cost=model.eigen_cycles(sizes, 2 * width, width) / (2 * width) ** 3 / cycles_each,
            qr_cost=model.qr_cycles(sizes, length, width) / (length * width**2) / cycles_each,
        )

    def upload(self, array: Any) -> Tensor:
        with np.errstate(over="ignore"):  # infinities show in the squared norm
            return self.session.write(array, np.float32)

    def download(self, tensor: Tensor) -> NDArray[np.floating]:
        return self.session.read(tensor)

    def mode_product(self, tensor: Tensor, factor: Tensor, mode: int) -> Tensor:
        return self._multiply(tensor, factor, mode, factor.shape[1], Flag(0))

    def contract(self, left: Tensor, right: Tensor, mode: int) -> Tensor:
        width = right.shape[mode]
        return self._compute(
            Opcode.CONTRACT,
            (left.shape[mode], width),
            left=left,
            right=right,
            width=width,
            **seen_from(left.shape, mode),
        )

    def squared_norm(self, tensor: Tensor) -> Tensor:
        return self._compute(Opcode.SQUARED_NORM, (1,), left=tensor, **seen_from(tensor.shape, 0))

    def squared_residual(
        self, tensor: Tensor, reduced: Tensor, factor: Tensor, mode: int
    ) -> Tensor:
        restored = self._multiply(reduced, factor, mode, factor.shape[0], Flag.TRANSPOSED)
        return self._compute(
            Opcode.SQUARED_DISTANCE, (1,), left=tensor, right=restored, **seen_from(tensor.shape, 0)
        )

    def orthonormalise(self, matrix: Tensor) -> Tensor:
        length, width = matrix.shape
        self._check_rank(width)
        if length > self._sizes.max_qr_length:
            raise DeviceError(
                f"an axis of {length} is too long for the {self.session.board.title}'s HLS core, "
                f"which takes up to {self._sizes.max_qr_length}; use the device cpu"
            )
        scratch = self.session.empty((width, -(-length // SCRATCH_ROW) * SCRATCH_ROW), np.float32)
        return self._compute(
            Opcode.ORTHONORMALISE,
            matrix.shape,
            left=matrix,
            extra=scratch,
            length=length,
            width=width,
        )

    def eigenvectors(self, gram: Tensor, count: int) -> tuple[Tensor, Tensor]:
        length = gram.shape[0]
        self._check_rank(length)
        values = self.session.empty((length,), np.float32)
        return values, self._compute(
            Opcode.EIGENVECTORS,
            (length, count),
            left=gram,
            extra=values,
            length=length,
            width=count,
        )

    def _multiply(
        self, tensor: Tensor, factor: Tensor, mode: int, width: int, flags: Flag
    ) -> Tensor:
        return self._compute(
            Opcode.MODE_PRODUCT,
            resized(tensor.shape, mode, width),
            left=tensor,
            right=factor,
            width=width,
            flags=flags,
            **seen_from(tensor.shape, mode),
        )

    def _compute(self, opcode: Opcode, shape: Sequence[int], **fields: Any) -> Tensor:
        result = self.session.empty(shape, np.float32)
        self.session.submit(opcode, result=result, **fields)
        return result

    def _check_rank(self, columns: int) -> None:
        limit = self._sizes.max_rank
        if columns > limit:
            raise DeviceError(
                f"an axis needs {columns} basis vectors, and the {self.session.board.title}'s HLS "
                f"core holds {limit}; ask for lower ranks or a larger error, or use the device cpu"
            )
