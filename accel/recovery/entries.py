"""The entries of a tensor that are present, and the passes that completion makes over them.

They are held densely on the engine, beside weights of 0 and 1: masked matrix products outrun
gathering single entries until nearly all are missing. Models are small, and stay on the host.
"""

from math import frexp, prod
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from accel.checks import finite_peak
from accel.engines.arrays import ArrayEngine, unfolded_along
from accel.engines.protocol import on_host
from accel.hosvd.panels import load
from accel.hosvd.ranges import Reduction
from accel.hosvd.truncation import Decomposition, Ranks, truncate
from accel.linalg import widened
from accel.storage import scaled

Array = NDArray[Any]

_LONGEST_PAIRED = 512  # a longer mode's start comes from a sketch
_FEWEST_ROWS = 32  # in a block; fewer, and its products no longer run at matrix speed
_PEAKED = 0.5  # a place's share of a slice's pattern, over the density; any less, and gaps even out


class Model(NamedTuple):
    core: Array
    factors: dict[int, Array]  # by mode; a mode that is kept has none


class Entries:
    """A tensor, with NaN for what is missing, over 2**exponent. Its last mode needs a factor."""

    def __init__(self, engine: ArrayEngine, tensor: Any) -> None:
        self.engine, self.shape = engine, tuple(tensor.shape)
        is_present = ~engine.xp.isnan(tensor)
        self.weights = engine.upload(is_present)
        values = engine.upload(engine.xp.where(is_present, tensor, 0))
        self.exponent = frexp(finite_peak(values, remedy="mark missing ones with NaN"))[1]
        self.values = scaled(values, -self.exponent)
        self.energy = float(engine.squared_norm(self.values))
        # For each mode, how many are present in each slice.
        self.counts = [self.sums(is_present, mode) for mode in range(len(self.shape))]
        self.count = int(self.counts[0].sum())
        self.density = self.count / prod(self.shape)

    def sums(self, tensor: Any, *modes: int) -> Array:
        """Over all the other modes."""
        others = tuple(mode for mode in range(len(self.shape)) if mode not in modes)
        return self.engine.download(tensor.sum(others) if others else tensor)

    def first_model(self, ranks: Ranks, rng: np.random.Generator) -> Model:
        """Each factor from the mean products of pairs of slices, where both are present.

        The Gram matrix of a filled tensor would not do: the filling adds noise to its diagonal.
        """
        engine, mean = self.engine, (self.values.sum() / self.count).item()
        tensor = self.values - mean
        tensor *= self.weights
        bases = {}
        for mode, rank in enumerate(ranks):
            if rank and self.shape[mode] <= min(_LONGEST_PAIRED, prod(self.shape) ** 0.5):
                products, pairs = (
                    engine.download(engine.contract(t, t, mode)) for t in (tensor, self.weights)
                )
                offsets = self.sums(tensor, mode) / self.counts[mode]
                means = np.outer(offsets + mean, np.conj(offsets + mean))
                moments = products / (pairs + 1) + means - np.outer(offsets, offsets.conj())
                bases[mode] = engine.eigenvectors(engine.upload(moments), rank)[1]
        tensor /= self.density
        tensor += mean
        state = Decomposition(load(engine, tensor))
        for mode, basis in bases.items():
            state.apply(mode, Reduction(basis, *state.operand.project(basis, mode)))
        return _truncated(state, ranks, rng)

    def grown_model(self, model: Model, ranks: Ranks, rng: np.random.Generator) -> Model:
        """With the strongest directions in what `model` leaves, where the ranks have room."""
        engine = self.engine
        tensor = engine.upload(model.core)
        for mode, factor in model.factors.items():
            tensor = engine.mode_product(tensor, engine.upload(factor.T), mode)
        residual = self.values - tensor
        residual *= self.weights
        residual /= self.density
        tensor += residual
        return _truncated(Decomposition(load(engine, tensor)), ranks, rng)

    def unlinked(self) -> Array:
        """The slices of the last mode to which no chain of crossing slices leads from its first."""
        last = len(self.shape) - 1
        crosses = np.vstack([self.sums(self.weights, mode, last) != 0 for mode in range(last)])
        others, own = np.ones(len(crosses), bool), np.ones(self.shape[last], bool)
        newest = np.arange(len(own)) == 0
        while newest.any():
            own &= ~newest
            met = others & crosses[:, newest].any(1)
            others &= ~met
            newest = own & crosses[met].any(0)
        return own

    def least_seen(self, model: Model, mode: int) -> Array:
        """For each slice, how much of its worst pattern is present, where 1 is a fair share.

        A slice is a mix of patterns, one for each slice of the core along `mode`. These must be
        orthogonal, and what one lacks of unit length counts as seen.
        """
        engine, patterns = self.engine, self.engine.upload(model.core)
        for other, factor in model.factors.items():
            if other != mode:
                patterns = engine.mode_product(patterns, engine.upload(factor.T), other)
        if float((abs(patterns) ** 2).sum(mode).max()) < _PEAKED * self.density:
            return np.ones(self.shape[mode])
        rank, before = patterns.shape[mode], (slice(None),) * mode
        products = (patterns * patterns[(*before, slice(i, i + 1))].conj() for i in range(rank))
        rows = [engine.download(engine.contract(self.weights, each, mode)) for each in products]
        lengths = (abs(unfolded_along(model.core, mode)) ** 2).sum(1)
        grams = widened(np.stack(rows, 1)) / self.density + np.diag(1 - lengths)
        return np.linalg.eigvalsh(grams)[:, 0].clip(engine.traits.roundoff)

    def misfit(self, model: Model) -> tuple[float, Model]:
        """The squared error on the entries that are present, and half of its gradient."""
        engine = self.engine
        *factors, (last_mode, last) = ((m, engine.upload(f)) for m, f in model.factors.items())
        stages = [engine.upload(model.core)]
        for mode, factor in factors:
            stages.append(engine.mode_product(stages[-1], factor.T, mode))
        lost, slope, last_slope = self._last_stage(stages.pop(), last)
        slopes = {last_mode: engine.download(last_slope)}
        for mode, factor in reversed(factors):
            slopes[mode] = engine.download(engine.contract(slope, stages.pop(), mode))
            slope = engine.mode_product(slope, factor.conj(), mode)
        return float(lost), Model(engine.download(slope), slopes)

    def _last_stage(self, stage: Any, factor: Any) -> tuple[Any, Any, Any]:
        """The squared error and the slopes of both arguments, a block in the cache at a time."""
        engine, (length, rank) = self.engine, factor.shape
        rows = stage.reshape(-1, rank)
        values, weights = self.values.reshape(-1, length), self.weights.reshape(-1, length)
        spreading, gathering = engine.upload(factor.T), factor.conj()
        lost, row_slopes, factor_slope = 0, engine.empty(rows.shape), 0
        step = max(_FEWEST_ROWS, engine.block_elements // 8 // length)
        for block in (slice(start, start + step) for start in range(0, len(rows), step)):
            residual = rows[block] @ spreading
            residual -= values[block]
            residual *= weights[block]
            lost += engine.squared_norm(residual)
            row_slopes[block] = residual @ gathering
            factor_slope += engine.contract(residual, rows[block], 1)
        return lost, row_slopes.reshape(stage.shape), factor_slope


def _truncated(state: Decomposition, ranks: Ranks, rng: np.random.Generator) -> Model:
    truncate(state, ranks, range(len(ranks)), rng)
    factors = {mode: on_host(state.engine, state.factors[mode]) for mode in sorted(state.factors)}
    return Model(on_host(state.engine, state.operand.whole()), factors)
