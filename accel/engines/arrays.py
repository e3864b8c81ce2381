"""Tensor products for NumPy and torch alike, written as matrix products on views.

A C-ordered tensor seen from one mode is a (before, length, after) array. No operation here
copies or transposes more than one block of it at a time.
"""

from collections.abc import Callable, Iterator
from math import prod
from typing import Any

from accel.engines.protocol import Engine, Tensor, resized

SUM_LENGTH = 1024  # terms that are added in the working type


def around(tensor: Tensor, mode: int) -> Tensor:
    """View a tensor as (before, length, after)."""
    shape = tensor.shape
    return tensor.reshape(prod(shape[:mode]), shape[mode], prod(shape[mode + 1 :]))


def multiply_mode(tensor: Tensor, factor: Tensor, mode: int) -> Tensor:
    """tensor ×_mode factorᵀ, for a factor of (length, rank)."""
    view = around(tensor, mode)
    product = view[:, :, 0] @ factor if view.shape[2] == 1 else factor.T @ view
    return product.reshape(resized(tensor.shape, mode, factor.shape[1]))


class ArrayEngine(Engine):
    """The volume-sized operations of an engine whose tensors are arrays of the library `xp`."""

    xp: Any
    block_elements: int  # the most that one temporary should hold

    def mode_product(self, tensor: Tensor, factor: Tensor, mode: int) -> Tensor:
        return multiply_mode(tensor, factor, mode)

    def squared_norm(self, tensor: Tensor) -> Tensor:
        # Short sums, added in float64: one long float32 sum would drop the small terms.
        flat = tensor.reshape(-1)
        split = len(flat) - len(flat) % SUM_LENGTH
        total = self.row_energies(flat[:split].reshape(-1, SUM_LENGTH)).sum(dtype=self.xp.float64)
        return total + self.row_energies(flat[None, split:])[0] if split < len(flat) else total

    def squared_residual(
        self, tensor: Tensor, reduced: Tensor, factor: Tensor, mode: int
    ) -> Tensor:
        blocks = self._residual_blocks(tensor, reduced, factor, mode)
        return sum(self.squared_norm(block) for block in blocks)

    def empty(self, shape: tuple[int, ...]) -> Tensor:
        raise NotImplementedError

    def upload_sparse(self, matrix: Any) -> Any:
        """A sparse matrix that `@` multiplies with this engine's vectors, on either side."""
        raise NotImplementedError

    def for_each(self, work: Callable[[slice], None], spans: list[slice]) -> None:
        """Do independent pieces of work, in any order."""
        for span in spans:
            work(span)

    def row_energies(self, matrix: Tensor) -> Tensor:
        raise NotImplementedError

    def _residual_blocks(
        self, tensor: Tensor, reduced: Tensor, factor: Tensor, mode: int
    ) -> Iterator[Tensor]:
        """The residual, sign aside, as (before, length, after) blocks in the order of fibres."""
        full, small = around(tensor, mode), around(reduced, mode)
        for block in self._blocks(full, full.shape[1]):
            residual = multiply_mode(small[block], factor.T, 1)
            residual -= full[block]
            yield residual

    def _blocks(self, view: Tensor, each: int) -> Iterator[tuple[slice, ...]]:
        """Boxes of whole fibres of a (before, length, after) view, counting `each` for a fibre."""
        before, _, after = view.shape
        for rows in self.spans(before, each * after):
            for columns in self.spans(after, each):
                yield rows, slice(None), columns

    def spans(self, count: int, elements_each: int) -> list[slice]:
        step = max(1, self.block_elements // elements_each)
        return [slice(start, start + step) for start in range(0, count, step)]


def unfolded_along(tensor: Tensor, mode: int) -> Tensor:
    """A matrix with the mode's fibres as its columns."""
    return unfolded(around(tensor, mode))


def unfolded(block: Tensor) -> Tensor:
    """(before, length, after) as (length, before * after)."""
    return block.swapaxes(0, 1).reshape(block.shape[1], -1)
