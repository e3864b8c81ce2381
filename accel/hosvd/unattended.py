"""The decomposition at given ranks, for an engine that runs a whole plan without its host.

It is the sequentially truncated HOSVD again, but no step may depend on a number that the host
would have to fetch. So each basis comes from a fixed number of power steps with Gram-Schmidt,
and the losses are worked out afterwards.
"""

from collections.abc import Sequence
from math import prod, sqrt
from typing import Any, cast

import numpy as np

from accel.engines.protocol import Recorder, Replayer, Rounded, Tensor
from accel.hosvd.operand import Array
from accel.hosvd.truncation import Ranks
from accel.linalg import widened

# The fewer directions are kept, or left out, the more each one depends on the luck of its start.
_STEPS_TIMES_DIRECTIONS, _FEWEST_STEPS, _MOST_STEPS = 320, 5, 16
_NOISE_SHARE = 0.04  # of the loss, which adds 2% to the error at most
_FLOOR_ROUNDOFFS = 4  # no route has a much smaller error than this


def decompose(
    engine: Replayer, tensor: Any, ranks: Ranks, order: Sequence[int], rng: np.random.Generator
) -> tuple[Array, dict[int, Array], float] | None:
    """The core, factors and error; None if the plan does not fit, or rounding spoilt its result."""
    shape = tensor.shape
    wanted = [(mode, rank) for mode in order if (rank := ranks[mode])]
    # A short mode that keeps most of its length loses little, so its turn hardly sways the error.
    # It goes first, as it makes the long modes' passes cheaper.
    modes = dict(
        sorted(wanted, key=lambda pair: not 2 * shape[pair[0]] < min(4 * pair[1], max(shape)))
    )
    sizes = [shape[mode] * rank for mode, rank in modes.items()]
    draws = rng.integers(-(1 << 15), 1 << 15, max(sizes, default=0), np.int16)
    starts = [
        draws[:size].reshape(-1, rank) for size, rank in zip(sizes, modes.values(), strict=True)
    ]
    results = engine.replay(_plan, [tensor, *starts], *modes) if modes else None
    if results is None:
        return None
    (core, noise), *rest = cast(list[Rounded], results)
    factors, energies, lost, blur = {}, [], 0.0, 0.0
    for number, mode in enumerate(modes):
        energy, basis, image, overlaps = rest[4 * number : 4 * number + 4]
        factor, strengths = _kept(basis, image, overlaps)
        ranking = np.argsort(-strengths, kind="stable")
        if (np.diff(ranking) < 0).any():
            factor, core = factor[:, ranking], core.take(ranking, mode)
        factors[mode] = factor.astype(core.dtype)
        energies.append(energy.values.item())
        lost += max(energies[-1] - strengths.sum(), 0.0)
        noise += energies[-1] * basis.noise / len(strengths)
        if len(strengths) < len(factor):  # directions weaker than an image's rounding get mixed up
            blur += sqrt(image.noise * len(strengths))
    harm = noise + min(blur, blur * blur / lost if lost else blur)
    floor = (_FLOOR_ROUNDOFFS * engine.traits.roundoff) ** 2 * energies[0]
    if harm > _NOISE_SHARE * lost and lost + noise > floor:
        return None
    return core, factors, sqrt((lost + noise) / energies[0])


def _plan(engine: Recorder, inputs: list[Tensor], *modes: int) -> list[Tensor | None]:
    """The core, and for each mode what `decompose` needs to know of it."""
    tensor, *starts = inputs
    results: list[Tensor | None] = []
    for mode, basis in zip(modes, starts, strict=True):
        (length, rank), size = basis.shape, prod(tensor.shape)
        directions = max(min(rank, length - rank), 1)
        steps = min(max(_STEPS_TIMES_DIRECTIONS // directions, _FEWEST_STEPS), _MOST_STEPS)
        each = 2 * steps * max(rank, 16)  # a thinner product is no faster
        on_gram = size * length + each * length**2 < each * size
        gram = engine.contract(tensor, tensor, mode) if on_gram else None
        for remaining in reversed(range(steps + 1)):
            reduced = engine.mode_product(tensor, basis, mode)  # it runs only if it is used
            if on_gram:
                image = engine.mode_product(gram, basis, 1)
            else:
                image = engine.contract(tensor, reduced, mode)
            if remaining:
                basis = engine.orthonormalise(image, roughly=remaining > 1)
        overlaps = None if on_gram else engine.contract(reduced, reduced, mode)
        results += [engine.squared_norm(tensor), basis, image, overlaps]
        tensor = reduced
    return [tensor, *results]


def _kept(basis: Rounded, image: Rounded, overlaps: Rounded | None) -> tuple[Array, Array]:
    """The basis Q made exactly orthonormal, and the energy that each of its columns keeps.

    ‖X − Q Z‖² = ‖X‖² − 2⟨Q, X Zᵀ⟩ + ⟨QᵀQ, Z Zᵀ⟩ however Q and Z were rounded. The image is X Zᵀ and
    the overlaps are Z Zᵀ, which is Qᵀ times the image if that came from a Gram matrix.
    """
    q = widened(basis.values)
    lengths, inside = q.T @ q, q.T @ widened(image.values)
    shared = inside if overlaps is None else overlaps.values
    return 1.5 * q - 0.5 * (q @ lengths), 2 * inside.diagonal() - (lengths * shared).sum(axis=0)
