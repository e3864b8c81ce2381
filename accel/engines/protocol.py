"""What a device must do for `accel.rhosvd` to run on it.

A tensor is whatever the engine keeps on its device: the algorithm reads only its `shape`, and
never changes one in place. An engine may queue operations until `download` needs a result.
A fixed-point tensor also has `noise`, the energy of the rounding error that it has gathered.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

Tensor = Any


@dataclass(frozen=True)
class Traits:
    """What the algorithm needs to know of an engine to choose a route."""

    dtype: type[Any]  # of downloaded arrays
    roundoff: float  # relative error of one stored result
    exact_gram: bool = False  # Gram matrices are exact sums, however coarse a stored result is
    in_place: bool = False  # a Sampler, in host memory: uploading another type or layout is a copy
    replays: bool = False  # a Replayer
    max_elements: int | None = None  # a larger input is passed through in panels
    max_eigen_size: int | None = None  # the largest matrix that `eigenvectors` takes
    eigen_cost: float = 100.0  # an n x n eigenproblem takes as long as this many n³ multiply-adds
    qr_cost: float = 100.0  # orthonormalising m x n takes as long as this many m n² multiply-adds
    step_cost: float = 0.0  # the calls of one power step, whatever its size, in multiply-adds


class Engine(Protocol):
    traits: Traits

    def upload(self, array: Any) -> Tensor:
        """Take an array of any type and any strides."""

    def download(self, tensor: Tensor) -> NDArray[np.floating]:
        """Wait for a result, and return it as a host array."""

    def mode_product(self, tensor: Tensor, factor: Tensor, mode: int) -> Tensor:
        """tensor ×_mode factorᵀ: a factor of (I, R) takes that mode's length from I to R."""

    def contract(self, left: Tensor, right: Tensor, mode: int) -> Tensor:
        """Sum left * conj(right) over the other modes: (left.shape[mode], right.shape[mode])."""

    def squared_norm(self, tensor: Tensor) -> Tensor:
        """‖tensor‖², as a tensor of one element. Not finite if an entry is not."""

    def squared_residual(
        self, tensor: Tensor, reduced: Tensor, factor: Tensor, mode: int
    ) -> Tensor:
        """‖tensor − reduced ×_mode factor‖², for errors too small to take from two norms."""

    def orthonormalise(self, matrix: Tensor) -> Tensor:
        """Q of a QR of an (m, n) matrix with m ≥ n, orthonormal whatever the matrix's rank."""

    def eigenvectors(self, gram: Tensor, count: int) -> tuple[Tensor, Tensor]:
        """All n eigenvalues of a Gram matrix, largest first, and the first `count` vectors."""


class Sampler(Protocol):
    """An engine whose tensors are NumPy arrays, so that single fibres can be picked out.

    The fibres along a mode are numbered in C order of the other modes.
    """

    def rotating_product(self, tensor: Tensor, factor: Tensor, mode: int) -> Tensor:
        """`mode_product` on the first or last mode, which moves to the other end.

        The next mode is then outermost or innermost, and its passes are single matrix products.
        """

    def fibre_energies(self, tensor: Tensor, mode: int) -> NDArray[np.floating]:
        """Each fibre's sum of squares, on the host."""

    def residual_energies(
        self, tensor: Tensor, reduced: Tensor, factor: Tensor, mode: int
    ) -> NDArray[np.floating]:
        """The fibre energies of tensor − reduced ×_mode factor, on the host."""

    def take_fibres(
        self, tensor: Tensor, mode: int, numbers: NDArray[np.intp], weights: NDArray[np.floating]
    ) -> Tensor:
        """The chosen fibres as weighted rows. `tensor` may be an array not yet uploaded."""


# Takes an engine, a list of tensors, and any settings. It downloads nothing and solves no
# eigenproblem, and only the operations that its results depend on will run.
Plan = Callable[..., list[Tensor]]


class Rounded(NamedTuple):
    values: NDArray[np.floating]
    noise: float


class Replayer(Engine, Protocol):
    """An engine that records a plan once for each set of shapes, and then runs it unattended."""

    def replay(self, plan: Plan, arrays: Sequence[Any], *settings: int) -> list[Any] | None:
        """The plan's results as `Rounded`, from a tensor and some matrices on the host.

        None if the device has no room for them, or they need a closer look.
        """


def on_host(engine: Engine, tensor: Tensor) -> NDArray[np.floating]:
    """Download a tensor, unless it is a host array already."""
    return tensor if isinstance(tensor, np.ndarray) else engine.download(tensor)


def conjugate(engine: Engine, tensor: Tensor) -> Tensor:
    """Only engines whose tensors are arrays take complex values."""
    return tensor.conj() if issubclass(engine.traits.dtype, np.complexfloating) else tensor


def resized(shape: Sequence[int], mode: int, length: int) -> tuple[int, ...]:
    """`shape` with another length along one mode."""
    return (*shape[:mode], length, *shape[mode + 1 :])
