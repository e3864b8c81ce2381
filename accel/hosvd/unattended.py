"""The decomposition at given ranks, for an engine that runs a whole plan without its host.

It is the sequentially truncated HOSVD again, but no step may depend on a number that the host
would have to fetch. So each basis comes from a fixed number of power steps with Gram-Schmidt,
and the losses are worked out afterwards.
"""

from collections.abc import Sequence
from math import nan, prod, sqrt
from typing import Any, cast

import numpy as np

from accel.engines.protocol import Engine, Replayer, Rounded, Tensor
from accel.hosvd.iteration import image_of, power_steps
from accel.hosvd.operand import Array, Resident
from accel.hosvd.truncation import Ranks

# The fewer directions are kept, or left out, the more each one depends on the luck of its start.
_STEPS_TIMES_DIRECTIONS, _FEWEST_STEPS, _MOST_STEPS = 320, 5, 16
_NOISE_SHARE = 0.04  # of the loss, which adds 2% to the error at most
_FLOOR_ROUNDOFFS = 2  # no route has a much smaller error than this
_UNKNOWN = nan  # an energy that is not to be fetched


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
    if not rest[0].values.item():  # an energy of zero needs a closer look
        return None
    factors, energies, lost, blur = {}, [], 0.0, 0.0
    for number, mode in enumerate(modes):
        energy, basis, image, overlaps = rest[4 * number : 4 * number + 4]
        factor, strengths = _kept(basis, image, overlaps)
        ranking = (-strengths).argsort(kind="stable")
        (moved,) = (ranking != np.arange(len(ranking))).nonzero()  # few, after the power steps
        for slices in (factor.T, core.swapaxes(0, mode)):
            slices[moved] = slices[ranking[moved]]
        factors[mode] = factor
        energies.append(energy.values.item())
        lost += max(energies[-1] - float(strengths.sum()), 0.0)
        noise += energies[-1] * basis.noise / len(strengths)
        if len(strengths) < len(factor):  # directions weaker than an image's rounding get mixed up
            blur += sqrt(image.noise * len(strengths))
    harm = noise + min(blur, blur * blur / lost if lost else blur)
    floor = (_FLOOR_ROUNDOFFS * engine.traits.roundoff) ** 2 * energies[0]
    if harm > _NOISE_SHARE * lost and lost + noise > floor:
        return None
    return core, factors, sqrt((lost + noise) / energies[0])


def _plan(engine: Engine, inputs: list[Tensor], *modes: int) -> list[Tensor | None]:
    """The core, and for each mode what `decompose` needs to know of it."""
    tensor, *starts = inputs
    operand = Resident(engine, tensor, _UNKNOWN)
    results: list[Tensor | None] = []
    for mode, start in zip(modes, starts, strict=True):
        (length, rank), size = start.shape, prod(operand.shape)
        directions = max(min(rank, length - rank), 1)
        steps = min(max(_STEPS_TIMES_DIRECTIONS // directions, _FEWEST_STEPS), _MOST_STEPS)
        each = 2 * steps * max(rank, 16)  # a thinner product is no faster
        gram = operand.gram(mode) if size * length + each * length**2 < each * size else None
        basis = power_steps(operand, mode, start, steps, gram)
        reduced = operand.product(basis, mode, _UNKNOWN)
        results += [engine.squared_norm(operand.whole()), basis]
        results += [image_of(operand, mode, basis, gram), None if gram else reduced.gram(mode)]
        operand = reduced
    return [operand.whole(), *results]


def _kept(basis: Rounded, image: Rounded, overlaps: Rounded | None) -> tuple[Array, Array]:
    """The basis Q made exactly orthonormal, and the energy that each of its columns keeps.

    ‖X − Q Z‖² = ‖X‖² − 2⟨Q, X Zᵀ⟩ + ⟨QᵀQ, Z Zᵀ⟩ however Q and Z were rounded. The image is X Zᵀ and
    the overlaps are Z Zᵀ, which is Qᵀ times the image if that came from a Gram matrix.
    """
    q, y = basis.values, image.values
    factor = q.astype(np.float32)
    excess = factor.T @ factor  # QᵀQ − I, of which only the diagonal needs more than float32
    excess.flat[:: len(excess) + 1] = np.einsum("ij,ij->j", q, q) - 1
    drift = factor @ excess
    factor -= 0.5 * drift
    if overlaps is None:
        return factor, np.einsum("ij,ij->j", q - drift, y)
    shared = overlaps.values.diagonal() + np.einsum("ij,ij->j", excess, overlaps.values)
    return factor, 2 * np.einsum("ij,ij->j", q, y) - shared
