"""What coding a chunk at some step will give, from histograms of its coefficients.

The curves were fitted to real scans. They are good to about 15%, and much better for the change
from one step to one near it, which is what a search needs.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from _appkit.jit import outer

_BIN_SHIFT = 21  # of a float32's bits: four bins to the octave
_BINS = slice(4 * (127 - 26), 4 * (127 + 14))
_CENTRES = ((np.arange(1024, dtype=np.uint32)[_BINS] * 2 + 1) << (_BIN_SHIFT - 1)).view(np.float32)

_WORTH_CODING = 2.5  # steps: smaller coefficients gain about what they cost
_COMPONENT_COST = 64  # in squared steps, and one more for each entry of its column of the factor
_LAST_COST = 4  # of the last component, over that of the first
# A coefficient counts as zeroed below about so many steps. The forecast of size takes the wider
# zone, since the few bits of the zeros are put down to the larger coefficients.
_ERROR_ZONE, _SIZE_ZONE = 1.15, 1.5
_ZEROED_ERROR = 0.92  # of a coefficient's energy; prediction and clipping remove the rest
_CODED_ERROR = 0.16  # squared steps
_CODED_BITS = 5.3
_FLAT_BITS_UP_TO = 12  # steps; from there, a coefficient twice as large takes one more bit


@outer
def _count(words: np.ndarray, counts: np.ndarray) -> None:
    """Words go by turns to the four rows of `counts`, so that none waits for the one before."""
    for i in range(len(words)):
        counts[i & 3, words[i] >> _BIN_SHIFT & 1023] += 1


def _histogram(coefficients: np.ndarray) -> np.ndarray:
    counts = np.zeros((4, 1024), np.uint32)
    _count(coefficients.reshape(-1).view(np.uint32), counts)
    return counts.sum(0)[_BINS]


@dataclass(frozen=True)
class Outline:
    counts: np.ndarray  # (component along time, bin)
    energies: np.ndarray  # of each component's voxels; a lone volume needs none

    @classmethod
    def of(cls, components: Sequence[np.ndarray], energies: Sequence[float]) -> "Outline":
        return cls(np.array([_histogram(each) for each in components], float), np.array(energies))

    def rank(self, step: float) -> int:
        """How many of the first components are worth coding. A lone volume always is."""
        if len(self.counts) == 1:
            return 1
        gains = self.counts @ np.maximum(_in_steps(step) ** 2 - _WORTH_CODING**2, 0)
        return int(np.cumsum(np.append(0, gains - self._costs)).argmax())

    @cached_property
    def _costs(self) -> np.ndarray:
        """Components of noise all gain the same, and a rising cost lets them in one by one."""
        count = len(self.counts)
        return (_COMPONENT_COST + count) * np.linspace(1, _LAST_COST, count)

    def error(self, step: float) -> float:
        """The sum of squares."""
        sizes, rank = _in_steps(step), self.rank(step)
        zeroed = _zeroed(sizes / _ERROR_ZONE)
        each = zeroed * _ZEROED_ERROR * sizes**2 + (1 - zeroed) * _CODED_ERROR
        return float(self.counts[:rank].sum(0) @ each * step**2 + self.energies[rank:].sum())

    def size(self, step: float) -> float:
        """In bytes."""
        sizes = _in_steps(step)
        bits = (1 - _zeroed(sizes / _SIZE_ZONE)) * _CODED_BITS
        bits += np.log2(1 + (sizes / _FLAT_BITS_UP_TO) ** 2) / 2
        return float(self.counts[: self.rank(step)].sum(0) @ bits) / 8 + 4


def _in_steps(step: float) -> np.ndarray:
    return _CENTRES.astype(np.float64) / step


def _zeroed(sizes: np.ndarray) -> np.ndarray:
    """A share that falls from 1 to 0 around a size of 1."""
    return 1 / (1 + sizes**8)
