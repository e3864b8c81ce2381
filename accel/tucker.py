"""The result of a decomposition."""

from collections.abc import Mapping
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from accel.engines.arrays import multiply_mode
from accel.inputs import host_array, is_torch

_GOLDEN_RATIO = (1 + 5**0.5) / 2
_LONGEST_DENSE_IDENTITY = 4096


class Tucker(tuple[Any, list[Any]]):
    """A `(core, factors)` pair, as TensorLy takes it, that also knows its error.

    `error` is ‖x − to_tensor()‖ / ‖x‖ in the Frobenius norm, and 0 for an all-zero x.
    """

    error: float
    _identities: tuple[Any, ...] = ()  # factors that `to_tensor` need not multiply by

    def __new__(cls, core: Any, factors: list[Any], error: float) -> "Tucker":
        self = super().__new__(cls, (core, factors))
        self.error = error
        return self

    def __getnewargs__(self) -> tuple[Any, ...]:
        return self.core, self.factors, self.error

    def __repr__(self) -> str:
        return f"Tucker(shape={self.shape}, ranks={self.ranks}, error={self.error:.4g})"

    @property
    def core(self) -> Any:
        return self[0]

    @property
    def factors(self) -> list[Any]:
        """For each mode, a (length, rank) matrix with orthonormal columns, strongest first."""
        return self[1]

    @property
    def ranks(self) -> tuple[int, ...]:
        return tuple(self.core.shape)

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(len(factor) for factor in self.factors)

    def to_tensor(self) -> Any:
        """The full tensor that the decomposition stands for."""
        tensor = self.core
        for mode, factor in reversed(list(enumerate(self.factors))):
            if not any(factor is identity for identity in self._identities):
                tensor = multiply_mode(tensor, factor.T, mode)
        return tensor * 1 if tensor is self.core else tensor


def assemble(core: Any, factors: Mapping[int, Any], error: float) -> Tucker:
    """A Tucker with its signs fixed, in place. A mode without a factor gets the identity."""
    # One pass over the core for each half of the modes, as NumPy is slow along a short last axis.
    halves: list[Any] = [1, 1]
    for mode, factor in factors.items():
        signs = (
            _signs(factor)
            if isinstance(factor, np.ndarray)
            else factor.new_tensor(_signs(host_array(factor)))
        )
        factor *= signs.conj()
        half = mode >= core.ndim // 2
        halves[half] = halves[half] * signs.reshape(-1, *[1] * (core.ndim - 1 - mode))
    for signs in halves:
        core *= signs
    kept = {mode: _identity(core, mode) for mode in range(core.ndim) if mode not in factors}
    result = Tucker(core, [{**factors, **kept}[mode] for mode in range(core.ndim)], error)
    result._identities = tuple(kept.values())
    return result


def _signs(factor: NDArray[Any]) -> NDArray[Any]:
    """The sign, or the phase, of each column's weighted sum."""
    sums = _sign_weights(len(factor)) @ factor
    return np.exp(1j * np.angle(sums)) if sums.dtype.kind == "c" else np.copysign(1, sums)


@lru_cache(16)
def _sign_weights(length: int) -> NDArray[np.float32]:
    """Positive, and without a pattern. Symmetric data has columns whose plain sum is zero and whose
    largest entries tie, so that rounding would decide a rule that rested on either."""
    return (np.arange(1.0, length + 1) ** 2 * _GOLDEN_RATIO % 1).astype(np.float32)


def _identity(core: Any, mode: int) -> Any:
    """A long one takes memory in proportion to its length, and not to the square."""
    length = core.shape[mode]
    if is_torch(core):
        import torch

        ones = core.new_ones(length)
        if length <= _LONGEST_DENSE_IDENTITY:
            return ones.diag()
        indices = torch.arange(length, device=core.device).expand(2, length)
        # PyTorch 2.11 warns unless this setting has been made, whatever the call itself asks for.
        with torch.sparse.check_sparse_tensor_invariants(False):
            return torch.sparse_coo_tensor(indices, ones)
    line = np.zeros(2 * length - 1, core.dtype)
    line[length - 1] = 1
    identity = np.lib.stride_tricks.sliding_window_view(line, length)[::-1]
    return identity.copy() if length <= _LONGEST_DENSE_IDENTITY else identity
