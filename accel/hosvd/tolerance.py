"""The ranks that meet a tolerance, found as the tensor is decomposed."""

from collections.abc import Sequence
from math import prod

import numpy as np

from accel.errors import DeviceError
from accel.hosvd import ranges
from accel.hosvd.operand import Operand
from accel.hosvd.truncation import Decomposition, prefers_gram, worthwhile_sketch

_FIRST_GUESS = 32  # the rank that a search for a tolerance starts from
TOLERANCE_ROUNDOFFS = 16  # the part of a tolerance that is set aside for rounding
_BUDGET_SPENT = 0.99  # the rest covers the uncertainty of each loss
_MORE_SWEEPS = 4
_SMALL_CORE = 0.5  # of the input's size; sweeping a larger core again would double the time


def to_tolerance(
    operand: Operand, tol: float, order: Sequence[int], rng: np.random.Generator
) -> Decomposition:
    """Decompose with a relative error of at most `tol`.

    Each mode in turn may lose an equal share of what the modes before it have left unspent.
    """
    state = Decomposition(operand)
    budget = _BUDGET_SPENT * (tol - TOLERANCE_ROUNDOFFS * state.engine.traits.roundoff) ** 2
    if budget > state.gram_resolution:  # losses may be differences of energies, and off by this
        budget -= state.gram_resolution / 16

    def lateness(mode: int) -> tuple[bool, bool, int]:
        """Long modes first, as they shrink most, unless that would mean reading storage again."""
        length = operand.shape[mode]
        searched = operand.costly_to_read and not prefers_gram(operand, mode)
        return operand.is_awkward(mode), searched, -length

    for done, mode in enumerate(sorted(order, key=lateness)):
        spent = state.lost / operand.energy if done else 0.0
        share = (budget - spent) / (len(order) - done)
        _shrink_within(state, mode, share, rng)
        state.apply(mode, _lowest_rank(state, mode, spent + share))
    # A fixed-point engine, whose Gram matrices are exact, would add rounding with every product.
    if state.gram_resolution and prod(state.operand.shape) <= _SMALL_CORE * prod(operand.shape):
        _spend_the_rest(state, list(order), budget)
    return state


def _spend_the_rest(state: Decomposition, modes: list[int], budget: float) -> None:
    """Sweep the core again. Early modes kept noise that later ones have since removed."""
    for _ in range(_MORE_SWEEPS):
        before = state.operand.shape
        for done, mode in enumerate(modes):
            spent = state.lost / state.input.energy
            step = _lowest_rank(state, mode, spent + (budget - spent) / (len(modes) - done))
            if step.operand.shape[mode] < before[mode]:
                state.apply(mode, step)
        modes = [mode for mode in modes if state.operand.shape[mode] < before[mode]]


def _lowest_rank(state: Decomposition, mode: int, spendable: float) -> ranges.Reduction:
    """The deepest truncation that keeps the whole loss within this share of the energy."""
    length = state.operand.shape[mode]
    losses, vectors = state.spectrum(state.operand.gram(mode), length)
    aim = allowed = spendable * state.input.energy - state.lost
    while True:
        rank = max(1, int(np.count_nonzero(losses[:-1] > aim)))
        step = state.truncated(mode, state.leading(vectors, rank), losses[rank])
        if step.lost <= allowed or rank == length:
            return step
        aim = losses[rank] - 2 * (step.lost - allowed)


def _shrink_within(state: Decomposition, mode: int, share: float, rng: np.random.Generator) -> None:
    """Try ever wider sketches until one loses little enough, or a Gram matrix is cheaper."""
    operand, length = state.operand, state.operand.shape[mode]
    limit = state.engine.traits.max_eigen_size or length
    choose = worthwhile_sketch if share > state.gram_resolution else ranges.cheapest_sketch
    rank = min(_FIRST_GUESS, limit, operand.fibre_count(mode))
    while sketch := choose(operand, mode, rank):
        step = sketch.apply(operand, state.lost, rng)
        if sketch.width == length or step.lost <= share * state.input.energy:
            state.apply(mode, step)
            return
        if sketch.width >= limit:
            raise DeviceError(
                f"this tol needs a rank above {limit}, the most that the device finds"
            )
        del step
        rank = min(2 * rank, limit)
