"""A Tucker model of the entries that are present, by rounds of quasi-Newton steps.

Plain least squares would fit noise wherever entries are scarce, and go astray between them. So each
round draws the core towards zero as a Wiener filter would, taking the misfit for noise and the
model's own spectra for the signal. That pull fades as the misfit does, so data of the given ranks
are fitted exactly.
"""

from collections.abc import Sequence
from functools import reduce
from itertools import islice
from math import prod
from typing import NamedTuple

import numpy as np

from accel.engines.arrays import multiply_mode, unfolded_along
from accel.hosvd.truncation import Ranks
from accel.linalg import gram_eigenvectors, widened
from accel.recovery.descent import Vector, descend, inner
from accel.recovery.entries import Array, Entries, Model

_ROUND_STEPS = 6
_GROWTH, _STAGE_STEPS = 1.2, 18  # of the ranks from stage to stage; at each stage but the last
_FEW_SLICES = 4  # as of a colour image
_PLENTY = 8  # entries for each unknown
_CLOSE = 0.03  # a relative error so small that it may all be components that were missed
_DROPPED, _SLACK = (1, 2, 4), 0.1  # components, in each try; the share of the pull that is left
_CLEAR_GAIN = 0.02  # nats for each entry
# The noise that a round allows for falls threefold at most, until the misfit is far below it. Any
# faster, and spare ranks keep whatever they had put among the missing entries.
_FADING, _FAR_BELOW = 3, 300
_ENTRY_PULL = 0.5  # on a core entry for its own weakness, beside 1 for each of its modes'
_CHANCE_GAIN = 0.05  # the last round gains under this share of what fitting noise gains anyway
_LEAST_GAIN = 1e-4  # or under this share of the cost
_EXACT_ROUNDOFFS, _EXACT = 8, 1e-10  # an error under either is none
_LOOSE = 50  # times the squared error that a slice's gaps would have with a fair share present
_HEAVY = 0.1  # a slice with less of its factor's energy than this counts in proportion
_HARMLESS = 1e5  # in the gaps, times the squared error that is none


class Fit(NamedTuple):
    model: Model  # with orthonormal factors
    lost: float  # the squared error
    is_exact: bool  # and no slice is loose
    has_converged: bool
    may_be_stuck: bool  # entries are scarce, or the pull holds a direction at zero
    surprise: float  # nats for each entry, up to a constant, to state the model and its misfit


def count_unknowns(shape: Sequence[int], sizes: Sequence[int]) -> int:
    """The model's degrees of freedom. A rank above the product of the others adds none."""
    useful = [min(size, prod(sizes) // size) for size in sizes]
    return prod(useful) + sum(r * (length - r) for r, length in zip(useful, shape, strict=True))


def fit(entries: Entries, ranks: Ranks, max_steps: int, rng: np.random.Generator) -> Fit:
    """For a matrix, or a few that share their factors, the ranks are raised by stages.

    Until the strong components are fitted, their gaps drown the weak ones, which would start on
    single rows or columns and stay there. A longer third mode averages most of that noise away.
    A fit that may still be stuck drops its weakest components and finds them again, for as long as
    that clearly helps. The pull is slack meanwhile, or it would take them for noise.
    """
    shrunk = {mode: rank for mode, rank in enumerate(ranks) if rank and rank < entries.shape[mode]}
    highest = max(shrunk.values(), default=1)

    def at_most(limit: int) -> Ranks:
        return [min(rank, limit) if m in shrunk and rank else rank for m, rank in enumerate(ranks)]

    def raised(model: Model, limits: Sequence[int], pull: float) -> Fit:
        for limit in limits:
            model = _improved(entries, model, min(_STAGE_STEPS, max_steps), pull).model
            model = entries.grown_model(model, at_most(limit), rng)
        return _improved(entries, model, max_steps, pull)

    def better_than(old: Fit) -> Fit | None:
        is_close = old.lost < _CLOSE**2 * entries.energy
        for dropped in _DROPPED if is_close else _DROPPED[: old.may_be_stuck]:
            kept = max(highest - dropped, 1)
            trial = raised(_cut(old.model, at_most(kept)), range(kept + 1, highest + 1), _SLACK)
            trial = _improved(entries, trial.model, max_steps)
            if trial.is_exact or trial.surprise < old.surprise - _CLEAR_GAIN:
                return trial
            if kept == 1:
                break
        return None

    limits = [highest]
    others = prod(length for mode, length in enumerate(entries.shape) if mode not in shrunk)
    if len(shrunk) < 2 or (len(shrunk) == 2 and others <= _FEW_SLICES):
        while lower := int(limits[0] / _GROWTH):
            limits.insert(0, lower)
    best = raised(entries.first_model(at_most(limits[0]), rng), limits[1:], 1)
    while best.has_converged and not best.is_exact and (better := better_than(best)):
        best = better
    return best


def _cut(model: Model, ranks: Ranks) -> Model:
    """Its strongest directions."""
    factors = {mode: factor[:, : ranks[mode]] for mode, factor in model.factors.items()}
    return Model(model.core[tuple(map(slice, ranks))], factors)


def _improved(entries: Entries, model: Model, max_steps: int, pull: float = 1) -> Fit:
    missing, unknowns = 1 - entries.density, count_unknowns(entries.shape, model.core.shape)
    enough = max(_CHANCE_GAIN * missing * unknowns / entries.count, _LEAST_GAIN)
    exact = _exact_loss(entries)
    lost, allowed, has_converged = entries.misfit(model)[0], 0.0, False
    for done in range(0, max_steps, _ROUND_STEPS):
        allowed = max(lost, exact, min(allowed / _FADING, _FAR_BELOW * lost))
        noise = pull * missing * allowed / max(entries.count - unknowns, entries.count / 10)
        current = _Round(entries, model, noise)
        steps = descend(current.cost, current.origin)
        path = list(islice(steps, 1 + min(_ROUND_STEPS, max_steps - done)))
        (before, _), (after, point) = path[0], path[-1]
        model, lost = current.model_at(point), current.misfits[after]
        has_settled = before - after < enough * before and allowed < 2 * lost
        if has_converged := lost <= exact or has_settled:
            break
    model, spectra = _normalised(model)
    is_idle = any(spectra[m][-1] * entries.density < d for m, d in current.damping.items())
    may_be_stuck = is_idle or entries.count < _PLENTY * unknowns
    surprise = _surprise(entries, model, spectra, max(lost, exact))
    is_exact = lost <= exact and not is_loose(entries, model, lost)
    return Fit(model, lost, is_exact, has_converged, may_be_stuck, surprise)


def _exact_loss(entries: Entries) -> float:
    return max(_EXACT_ROUNDOFFS * entries.engine.traits.roundoff, _EXACT) ** 2 * entries.energy


def is_loose(entries: Entries, model: Model, lost: float) -> bool:
    """Whether some slice's gaps could be far off with little more misfit.

    That is so where a part of the model lies almost wholly in the gaps, as the tip of a peak may.
    A part that is weaker than the noise does no harm. `model` is a normalised one.
    """
    exact = _exact_loss(entries)
    lost, energies = max(lost, exact), abs(widened(model.core)) ** 2
    limit = max(_LOOSE, _HARMLESS * exact / lost)
    for mode, factor in model.factors.items():
        noise = lost / entries.count / entries.density * len(factor)
        lengths = np.sqrt(unfolded_along(energies, mode).sum(1) + noise)
        core = (model.core / _along(lengths, mode, energies.ndim)).astype(model.core.dtype)
        weights = np.minimum((abs(factor) ** 2).sum(1) / _HEAVY, 1)
        if (weights > limit * entries.least_seen(Model(core, model.factors), mode)).any():
            return True
    return False


def _surprise(entries: Entries, model: Model, spectra: list[Array], lost: float) -> float:
    """Each number costs the log of its size, in units of what the noise lets one know of it."""
    noise = lost / entries.count / entries.density
    nats = np.log1p(abs(widened(model.core)) ** 2 / noise).sum()
    for mode, factor in model.factors.items():
        nats += len(factor) * np.log1p(spectra[mode] / (noise * len(factor))).sum()
    return float(np.log(noise) + nats / entries.count) / 2


class _Round:
    """The cost around a model, in coordinates in which its curvature is about 1.

    Factors move only at right angles to themselves, since the core can make up the rest.
    """

    def __init__(self, entries: Entries, model: Model, noise: float) -> None:
        self.entries, (self.start, spectra) = entries, _normalised(model)
        core, density = self.start.core, np.asarray(entries.density)
        real = core.real.dtype
        self.misfits: dict[float, float] = {}  # by the cost that each is part of
        self.damping = {mode: noise * len(factor) for mode, factor in self.start.factors.items()}

        # Each direction's energy, no less than what noise would give it.
        strengths = [
            _along(spectrum + self.damping.get(mode, noise) / density, mode, core.ndim)
            for mode, spectrum in enumerate(spectra)
        ]
        energy = float(strengths[0].sum())
        expected = energy * reduce(np.multiply, (each / each.sum() for each in strengths))
        pull = _ENTRY_PULL * noise / (expected + abs(core) ** 2)
        pull += sum(damping / strengths[mode] for mode, damping in self.damping.items())
        self.pull = pull.astype(real)

        curvatures, shares = [], [counts / counts.mean() for counts in entries.counts]
        for mode, spectrum in enumerate(spectra):
            if mode in self.damping:
                curvatures.append(
                    np.outer(shares[mode], spectrum) * entries.density + self.damping[mode]
                )
            else:
                density = density * _along(shares[mode], mode, core.ndim)
        self.scales = [(each**-0.5).astype(real) for each in (density + pull, *curvatures)]
        self.origin = np.zeros(sum(scale.size for scale in self.scales), core.dtype)

    def model_at(self, point: Vector) -> Model:
        pieces = np.split(point, np.cumsum([scale.size for scale in self.scales[:-1]]))
        core_step, *steps = (
            p.reshape(s.shape) * s for p, s in zip(pieces, self.scales, strict=True)
        )
        pairs = zip(self.start.factors.items(), steps, strict=True)
        factors = {mode: factor + _outside(factor, step) for (mode, factor), step in pairs}
        return Model(self.start.core + core_step, factors)

    def cost(self, point: Vector) -> tuple[float, Vector]:
        model = self.model_at(point)
        misfit, slope = self.entries.misfit(model)
        pulled = self.pull * model.core
        value, slopes = misfit + inner(model.core, pulled), [slope.core + pulled]
        for mode, factor in self.start.factors.items():
            moved = model.factors[mode] - factor
            value += self.damping[mode] * inner(moved, moved)
            slopes.append(_outside(factor, slope.factors[mode]) + self.damping[mode] * moved)
        self.misfits[value] = misfit
        pairs = zip(slopes, self.scales, strict=True)
        return value, np.concatenate([(slope * scale).ravel() for slope, scale in pairs])


def _outside(basis: Array, matrix: Array) -> Array:
    return matrix - basis @ (basis.conj().T @ matrix)


def _along(vector: Array, mode: int, modes: int) -> Array:
    return vector.reshape(-1, *[1] * (modes - 1 - mode))


def _normalised(model: Model) -> tuple[Model, list[Array]]:
    """The same tensor as its HOSVD, and for each mode the energy of each slice of that core."""
    core, factors, dtype = widened(model.core), {}, model.core.dtype
    for mode, factor in model.factors.items():
        factors[mode], triangle = np.linalg.qr(widened(factor))
        core = multiply_mode(core, triangle.T, mode)
    for mode, factor in factors.items():
        rows = unfolded_along(core, mode)
        rotation = gram_eigenvectors(rows @ rows.conj().T)[1]
        core, factors[mode] = multiply_mode(core, rotation.conj(), mode), factor @ rotation
    energies = abs(core) ** 2
    spectra = [unfolded_along(energies, mode).sum(1) for mode in range(core.ndim)]
    return Model(core.astype(dtype), {m: f.astype(dtype) for m, f in factors.items()}), spectra
