"""The decomposition at given ranks, for every engine.

Modes that are long for their rank are first shrunk, by a randomized sketch, to a few more columns
than asked for. An exact sequentially truncated HOSVD (Vannieuwenhoven et al., 2012) of what is left
then trims every mode. Each step is an orthogonal projection, so the squared error is the sum of
the energies that the steps lose.
"""

from collections.abc import Sequence
from math import inf, prod, sqrt

import numpy as np

from accel.engines.protocol import Tensor
from accel.hosvd import ranges
from accel.hosvd.iteration import Iteration, power_steps
from accel.hosvd.operand import Array, Operand
from accel.hosvd.ranges import Reduction

_STORED_GRAM_LIMIT = 4096  # the longest mode of a tensor in storage that takes the exact route
_SMALL_ELEMENTS = 1 << 20  # a copy of a tensor up to this size does not matter
_FEW_SPARE = 1.5  # columns for each of the rank

Ranks = Sequence[int | None]  # None keeps a mode as it is


class Decomposition:
    """A tensor on its way to a core: what is left of it, the factors so far, and the loss."""

    def __init__(self, operand: Operand) -> None:
        self.input = self.operand = operand
        self.engine = operand.engine
        self.factors: dict[int, Tensor] = {}
        self.lost = 0.0
        self.gram_resolution = 0.0 if self.engine.traits.exact_gram else operand.resolution

    @property
    def error(self) -> float:
        return sqrt((max(self.lost, 0.0) + self.operand.noise) / self.input.energy)

    def apply(self, mode: int, step: Reduction) -> None:
        earlier = self.factors.get(mode)
        self.factors[mode] = (
            step.basis if earlier is None else self.engine.mode_product(earlier, step.basis, 1)
        )
        self.operand = step.operand
        self.lost += step.lost + step.operand.gathered_noise

    def spectrum(self, gram: Tensor, count: int) -> tuple[Array, Tensor]:
        """The energy that each rank from 0 up would lose, and the leading vectors."""
        values, vectors = self.engine.eigenvectors(gram, count)
        losses = np.zeros(gram.shape[0] + 1)
        self.engine.download(values).ravel()[::-1].cumsum(dtype=np.float64, out=losses[-2::-1])
        return losses, vectors

    def leading(self, vectors: Tensor, count: int) -> Tensor:
        if count == vectors.shape[1]:
            return vectors
        return self.engine.upload(self.engine.download(vectors)[:, :count])

    def is_unresolved(self, loss: float, margin: float = 1.0) -> bool:
        """Whether a loss, taken from eigenvalues, is too small to be believed."""
        return max(self.lost + loss, 0.0) < margin * self.gram_resolution * self.operand.energy

    def truncated(self, mode: int, basis: Tensor, loss: float) -> Reduction:
        """Project on eigenvectors whose discarded eigenvalues add up to `loss`."""
        # Rounding spreads the weak eigenvalues, so that the weakest add up to too little, and more
        # so the more there are. A loss that this could sway is measured on the product.
        length = self.operand.shape[mode]
        if basis.shape[1] < length and self.is_unresolved(loss, 2 * sqrt(length)):
            return Reduction(basis, *self.operand.project(basis, mode))
        return Reduction(basis, self.operand.product(basis, mode, self.operand.energy - loss), loss)


def truncate(
    state: Decomposition, ranks: Ranks, order: Sequence[int], rng: np.random.Generator
) -> Decomposition:
    """Bring each mode that has a rank down to it, in `order`."""
    pending = {mode: rank for mode in order if (rank := ranks[mode])}
    untrimmed = {}
    while pending:
        mode = min(pending, key=lambda mode: _should_wait(state.operand, mode, pending[mode]))
        rank = pending.pop(mode)
        if sketch := worthwhile_sketch(state.operand, mode, rank):
            state.apply(mode, sketch.apply(state.operand, state.lost, rng))
        # A few spare columns hardly sway the later modes, and are cheaper to trim after them. A
        # rough sketch is trimmed better then, when those modes have shed what it confuses.
        if sketch and (sketch.is_rough or state.operand.shape[mode] <= _FEW_SPARE * rank):
            untrimmed[mode] = rank
        else:
            _trim(state, mode, rank, rng)
    for mode, rank in untrimmed.items():
        _trim(state, mode, rank, rng)
    return state


def _should_wait(operand: Operand, mode: int, rank: int) -> tuple[bool, bool]:
    """The order decides the error, so a mode gives up its turn for two reasons only.

    It keeps most of its length, so that it loses little and its product would be nearly a copy of
    a large tensor; or the storage makes its fibres expensive to gather.
    """
    keeps_most = 2 * rank > operand.shape[mode] and not _needs_sketch(operand, mode)
    return keeps_most and prod(operand.shape) > _SMALL_ELEMENTS, operand.is_awkward(mode)


def worthwhile_sketch(operand: Operand, mode: int, rank: int) -> ranges.Sketch | None:
    """The sketch that beats the eigenvectors of this mode's Gram matrix, if one does."""
    if _needs_sketch(operand, mode):
        return ranges.cheapest_sketch(operand, mode, rank)
    length = operand.shape[mode]
    keeps_half = operand.can_sample and length <= min(2 * rank, operand.fibre_count(mode))
    if keeps_half or ranges.oversampled(rank) >= length or prefers_gram(operand, mode):
        return None
    sketch = ranges.cheapest_sketch(operand, mode, rank)
    return sketch if sketch.cost < ranges.exact_cost(operand, mode, rank) else None


def prefers_gram(operand: Operand, mode: int) -> bool:
    """Whether one read of storage for a Gram matrix is worth its cost: it never needs a retry."""
    return operand.costly_to_read and operand.shape[mode] <= _STORED_GRAM_LIMIT


def _needs_sketch(operand: Operand, mode: int) -> bool:
    """Whether the mode is longer than the largest eigenproblem that the engine solves."""
    return operand.shape[mode] > (operand.engine.traits.max_eigen_size or inf)


def _trim(state: Decomposition, mode: int, rank: int, rng: np.random.Generator) -> None:
    length = state.operand.shape[mode]
    gram = state.operand.gram(mode)
    losses, vectors = state.spectrum(gram, rank)
    if mode not in state.factors and rank < length and state.is_unresolved(losses[rank]):
        # Squaring has drowned the weak directions. Power steps find them again and sort them,
        # and the Gram matrix of sorted rows is accurate in each entry.
        _, start = state.engine.eigenvectors(gram, min(length, ranges.oversampled(rank)))
        if state.operand.costly_to_read:
            basis = power_steps(state.operand, mode, start, 1)
        else:
            basis = Iteration(state.operand, mode, rank, state.lost, False, rng).on_tensor(start)
        state.apply(mode, Reduction(basis, *state.operand.project(basis, mode)))
        losses, vectors = state.spectrum(state.operand.gram(mode), rank)
    state.apply(mode, state.truncated(mode, vectors, losses[rank]))


def by_kronecker_sketch(
    operand: Operand, ranks: Ranks, steps: int, rng: np.random.Generator
) -> Decomposition:
    """Algorithm 1 of the paper: each mode's basis from the whole tensor, then the projection."""
    state = Decomposition(operand)
    for mode, rank in enumerate(ranks):
        if rank is None:
            continue
        basis = state.leading(ranges.kronecker_basis(operand, mode, rank, steps, rng), rank)
        state.apply(mode, Reduction(basis, *state.operand.project(basis, mode)))
    return state
