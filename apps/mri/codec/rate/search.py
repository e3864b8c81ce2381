"""Finds the steps at which the chunks' errors, or their sizes, add up to just under a limit.

Coding is dear, so steps are chosen on forecasts, which every chunk that is coded corrects. Later
chunks make up for what earlier ones missed, and then as few as possible are coded again.
"""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Literal

import numpy as np

_CLOSE = 0.008  # of the limit: about 0.035 dB
_RELENTING = 1.4  # each repair accepts so much more, since the trellis makes the total jitter
_SPREAD = 1.07  # how far some chunks' steps may stray, to spare coding the rest again
_REACH = 2.0  # how far a step may lie from those that were tried
_GRAIN = 5e-4  # of a step: the format tells none apart that are closer
_TINY = 1e-30

Measure = Literal["error", "size"]  # of a trial, and of an outline


@dataclass(frozen=True)
class Trial:
    step: float
    error: float  # the sum of squares, on the unit scale
    size: int
    part: bytes | None  # not kept when there are too many


class Search:
    """`run` codes the chunks of the given numbers at one step. `measure` is what must add up to at
    most `limit`, and `forecasts` has each chunk's forecast of it, for any step between `ends`. The
    first of the ends gives the least."""

    def __init__(
        self,
        run: Callable[[Sequence[int], float], Iterable[Trial]],
        measure: Callable[[Trial], float],
        forecasts: Sequence[Callable[[float], float]],
        limit: float,
        ends: tuple[float, float],
    ) -> None:
        self._run, self._measure, self._forecasts = run, measure, list(map(cache, forecasts))
        self._limit, self._ends, self._slack = float(limit), ends, _CLOSE
        self._all = list(range(len(forecasts)))
        self._trials: dict[int, Trial] = {}  # each chunk's latest
        # By step, what was measured over what was forecast: of each chunk, and of each batch.
        self._ratios: dict[int, dict[float, float]] = {}
        self._pooled: dict[float, float] = {}

    def result(self) -> list[Trial] | None:
        """A trial for each chunk, or None if even the first end gives too much."""
        self._code_all()
        best, most = None, -math.inf
        while True:
            trials = [self._trials[i] for i in self._all]
            if most < (total := self._total(self._all)) <= self._limit:
                best, most = trials, total
            end = self._ends[total <= self._limit]
            if most >= (1 - self._slack) * self._limit or all(t.step == end for t in trials):
                return best
            self._code(*self._repair())
            self._slack *= _RELENTING

    def _total(self, chunks: Iterable[int]) -> float:
        return sum(self._measure(self._trials[i]) for i in chunks)

    def _code(self, chunks: list[int], step: float) -> None:
        chunks = [i for i in chunks if i not in self._trials or self._trials[i].step != step]
        forecasts = [self._forecasts[i](step) + _TINY for i in chunks]
        for i, trial, forecast in zip(chunks, self._run(chunks, step), forecasts, strict=True):
            self._trials[i] = trial
            self._ratios.setdefault(i, {})[step] = self._measure(trial) / forecast
        if chunks:
            self._pooled[step] = self._total(chunks) / sum(forecasts)

    def _expected(self, chunk: int, step: float) -> float:
        ratios = self._ratios.get(chunk) or self._pooled or {step: 1.0}
        steps, values = zip(*sorted(ratios.items()), strict=True)
        return (self._forecasts[chunk](step) + _TINY) * float(np.interp(step, steps, values))

    def _solve(self, free: list[int]) -> float:
        """The step for the `free` chunks that is expected to bring the total near the limit."""
        room = self._limit * (1 - self._slack / 2) - self._total(self._trials.keys() - set(free))
        under, over = self._ends
        while abs(math.log(over / under)) > _GRAIN:
            middle = math.sqrt(under * over)
            fits = sum(self._expected(i, middle) for i in free) <= room
            under, over = (middle, over) if fits else (under, middle)
        step = over if over == self._ends[1] else under
        tried = self._pooled or [step]
        return min(max(step, min(tried) / _REACH), max(tried) * _REACH)

    def _code_all(self) -> None:
        # Heavy chunks go first, so that light ones are left for the fine adjustment.
        step = self._solve(self._all)
        waiting = sorted(self._all, key=lambda i: -self._forecasts[i](step))
        while waiting:
            even = self._solve(self._all)
            step = float(np.clip(self._solve(waiting), even / _SPREAD, even * _SPREAD))
            wave = max(2, min(2 * len(self._trials), len(waiting) // 4 * 2))
            self._code(waiting[:wave], step)
            del waiting[:wave]

    def _repair(self) -> tuple[list[int], float]:
        """The fewest chunks to code again, and their step. Those furthest off go first."""
        even = self._solve(self._all)
        too_much = self._total(self._all) > self._limit
        lower = too_much == (self._ends[0] < self._ends[1])
        order = sorted(self._all, key=lambda i: self._trials[i].step, reverse=lower)
        count = 1
        while count < len(order):
            step = self._solve(order[:count])
            if even / _SPREAD <= step <= even * _SPREAD and step not in self._ends:
                return order[:count], step
            count += (count + 1) // 2
        return order, even
