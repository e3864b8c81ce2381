"""The tensor under decomposition, and the passes that the algorithm makes over it.

Each pass reads the tensor once. `Resident` is a tensor that an engine holds whole;
`accel.hosvd.panels.Paneled` makes the same passes a piece at a time.
"""

from abc import ABC, abstractmethod
from math import prod
from typing import Any, cast

import numpy as np
from numpy.typing import NDArray

from accel.engines.protocol import Engine, Sampler, Tensor, conjugate

Array = NDArray[np.floating]

# A loss is a difference of two energies. Under this many roundoffs of them it has too few digits
# left, so the residual is formed and measured instead.
_TRUSTED_ROUNDOFFS = 256


class OutOfRange(Exception):
    """The input is not finite, is all zero, or has squares that its type cannot hold."""


class Operand(ABC):
    engine: Engine
    shape: tuple[int, ...]
    can_sample = False  # whether it is Samplable
    costly_to_read = False  # on a disk or a cluster, and so read three times at most
    gathered_noise = 0.0  # the fixed-point rounding in panels, which the host's copy forgets
    _energy: float | None = None

    @property
    def noise(self) -> float:
        """The energy of the fixed-point rounding that the engine's tensor holds."""
        return 0.0

    @property
    def energy(self) -> float:
        """The sum of squares. Raises OutOfRange for an input that needs a closer look."""
        if self._energy is None:
            self._learn_energy(self._squared_norm())
        return cast(float, self._energy)

    @property
    def resolution(self) -> float:
        """The share of the energy below which Gram matrices and differences are mostly noise."""
        return _TRUSTED_ROUNDOFFS * self.engine.traits.roundoff

    def _learn_energy(self, energy: float) -> None:
        if self._energy is None:
            limits = np.finfo(self.engine.traits.dtype)
            if not float(limits.tiny) ** 0.4 < energy < float(limits.max) ** 0.75:
                raise OutOfRange
            self._energy = energy

    def fibre_count(self, mode: int) -> int:
        return prod(self.shape) // self.shape[mode]

    def is_awkward(self, mode: int) -> bool:
        """Whether the storage makes whole fibres of this mode expensive to bring together."""
        return False

    @abstractmethod
    def _squared_norm(self) -> float: ...

    @abstractmethod
    def gram(self, mode: int) -> Tensor:
        """X Xᴴ, where X is the unfolding along `mode`."""

    @abstractmethod
    def power_step(self, basis: Tensor, mode: int) -> Tensor:
        """X Xᴴ basis."""

    @abstractmethod
    def product(self, factor: Tensor, mode: int, energy: float | None = None) -> "Operand":
        """factorᴴ X, refolded. `energy` is that of the result, if the caller knows it."""

    @abstractmethod
    def project(self, basis: Tensor, mode: int) -> tuple["Operand", float]:
        """The product with an orthonormal basis, and the energy that it loses."""

    @abstractmethod
    def whole(self) -> Tensor:
        """A product in one piece: the engine's tensor, or a host array if it was gathered."""


class Samplable(Operand):
    """A NumPy array in memory, whose single fibres can be picked out."""

    can_sample = True

    @property
    def sampler(self) -> Sampler:
        return cast(Sampler, self.engine)

    @abstractmethod
    def fibres(self, mode: int) -> NDArray[Any]:
        """A view in the stored type, with `mode` first and the others in any order."""

    @abstractmethod
    def fibre_energies(self, mode: int) -> Array:
        """Each fibre's sum of squares."""

    @abstractmethod
    def sample(self, mode: int, numbers: NDArray[np.intp], weights: Array) -> "Resident":
        """A matrix with the chosen fibres, weighted, as its rows."""

    @abstractmethod
    def project_fibres(self, basis: Tensor, mode: int, energies: Array) -> tuple[Operand, Array]:
        """`project`, with the energy that each fibre loses."""


class Resident(Operand):
    """`tensor` holds the modes in rotated order, starting from mode `first`."""

    def __init__(
        self, engine: Engine, tensor: Tensor, energy: float | None = None, first: int = 0
    ) -> None:
        self.engine, self.tensor, self._energy = engine, tensor, energy
        stored = tuple(tensor.shape)
        self.first = first % len(stored)
        self.shape = stored[-self.first :] + stored[: -self.first]

    @classmethod
    def measured(cls, engine: Engine, tensor: Tensor, first: int = 0) -> "Resident":
        """A piece or a product of an input. Only the whole input's energy must be in range."""
        return cls(engine, tensor, _number(engine, engine.squared_norm(tensor)), first)

    @property
    def noise(self) -> float:
        return getattr(self.tensor, "noise", 0.0)

    def _axis(self, mode: int) -> int:
        return (mode - self.first) % len(self.shape)

    def _squared_norm(self) -> float:
        return _number(self.engine, self.engine.squared_norm(self.tensor))

    def _checked(self) -> Tensor:
        """The tensor, once it is known to be finite and in range."""
        _ = self.energy
        return self.tensor

    def gram(self, mode: int) -> Tensor:
        return self.engine.contract(self._checked(), self.tensor, self._axis(mode))

    def power_step(self, basis: Tensor, mode: int) -> Tensor:
        return self.engine.contract(self.tensor, self._reduced(basis, mode), self._axis(mode))

    def _reduced(self, factor: Tensor, mode: int) -> Tensor:
        engine = self.engine
        return engine.mode_product(self._checked(), conjugate(engine, factor), self._axis(mode))

    def product(self, factor: Tensor, mode: int, energy: float | None = None) -> "Resident":
        if energy is None:
            return self.measured(self.engine, self._reduced(factor, mode), self.first)
        return type(self)(self.engine, self._reduced(factor, mode), energy, self.first)

    def project(self, basis: Tensor, mode: int) -> tuple["Resident", float]:
        engine, reduced = self.engine, self.product(basis, mode)
        lost = self.energy - reduced.energy
        if lost < self.resolution * self.energy:
            residual = engine.squared_residual(self.tensor, reduced.tensor, basis, self._axis(mode))
            lost = _number(engine, residual)
        return reduced, lost

    def whole(self) -> Tensor:
        return self.tensor


class ResidentArray(Resident, Samplable):
    """Held by the NumPy engine, whose products rotate the modes where that is faster."""

    def gram(self, mode: int) -> Tensor:
        gram = self.engine.contract(self.tensor, self.tensor, self._axis(mode))
        if self._energy is None:
            self._learn_energy(total(gram.diagonal().real))  # which saves a pass
        return gram

    def product(self, factor: Tensor, mode: int, energy: float | None = None) -> Resident:
        axis = self._axis(mode)
        if energy is None or axis not in (0, len(self.shape) - 1):
            return super().product(factor, mode, energy)
        rotated = self.sampler.rotating_product(self._checked(), factor.conj(), axis)
        return ResidentArray(self.engine, rotated, energy, self.first + (-1 if axis else 1))

    def fibres(self, mode: int) -> NDArray[Any]:
        return np.moveaxis(self.tensor, self._axis(mode), 0)

    def fibre_energies(self, mode: int) -> Array:
        energies = self.sampler.fibre_energies(self.tensor, self._axis(mode))
        self._learn_energy(total(energies))
        return energies

    def sample(self, mode: int, numbers: NDArray[np.intp], weights: Array) -> Resident:
        rows = self.sampler.take_fibres(self.tensor, self._axis(mode), numbers, weights)
        return self.measured(self.engine, rows)

    def project_fibres(self, basis: Tensor, mode: int, energies: Array) -> tuple[Resident, Array]:
        reduced, axis = self._reduced(basis, mode), self._axis(mode)
        kept = self.sampler.fibre_energies(reduced, axis)
        lost = energies - kept
        if total(lost) < self.resolution * self.energy:
            lost = self.sampler.residual_energies(self.tensor, reduced, basis, axis)
        return ResidentArray(self.engine, reduced, total(kept), self.first), lost

    def whole(self) -> Tensor:
        axes = [self._axis(mode) for mode in range(len(self.shape))]
        return self.engine.upload(self.tensor.transpose(axes))


def total(energies: Array) -> float:
    return float(energies.sum(dtype=np.float64))


def _number(engine: Engine, scalar: Any) -> float:
    return float(engine.download(scalar).item())
