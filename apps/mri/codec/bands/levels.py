"""Quantises some of a band's coefficients to levels, whole numbers of steps, and codes those."""

from typing import NamedTuple

import numpy as np

from _appkit.jit import as_int, inner
from mri.codec.bands import trellis
from mri.codec.bands.contexts import BATCH, LARGEST
from mri.codec.bands.trellis import NEXT_STATE
from mri.codec.entropy.rangecoder import (
    EVEN_LEVELS,
    FRACTION,
    GAPS,
    LEVELS,
    TOKENS,
    Coder,
    code_magnitude,
    level_of,
    load,
    step_magnitude,
    step_sign,
    store,
)

_LARGEST_LEVEL = np.float32(1 << 31)
_PER_BIT = 0.22  # squared error, in steps, that one bit is worth
_QUIET_THRESHOLD = 2.0  # steps: smaller coefficients are dropped where nothing is expected


class Batch(NamedTuple):
    levels: np.ndarray  # of context
    residuals: np.ndarray
    sizes: np.ndarray
    indices: np.ndarray
    choices: np.ndarray
    prices: np.ndarray


def empty_batch() -> Batch:
    return Batch(
        levels=np.zeros(BATCH, np.uint8),
        residuals=np.zeros(BATCH, np.float32),
        sizes=np.zeros(BATCH, np.float32),
        indices=np.zeros(BATCH, np.int32),
        choices=np.zeros((BATCH, 5), np.int32),
        prices=np.zeros((2 * LEVELS, TOKENS + 1)),
    )


@inner
def code_quiet(
    coder: Coder,
    data: np.ndarray,
    source: np.ndarray,
    scale: float,
    places: np.ndarray,
    quiet: np.ndarray,
    found: np.ndarray,
    own: np.ndarray,
    values: np.ndarray,
    usual: int,
) -> int:
    """Code the few nonzero levels among the `quiet` cells; returns how many there are."""
    count = as_int(0)
    if not coder.reading:
        limit = _QUIET_THRESHOLD / scale
        for i in range(len(quiet)):
            if abs(source[places[quiet[i]]]) > limit:
                found[count] = i
                count += 1
    count = min(code_magnitude(coder, data, count, GAPS + level_of(usual)), len(quiet))
    i = 0
    for k in range(count):
        mean_gap = (len(quiet) - i << FRACTION) // (count - k + 1)
        i += code_magnitude(coder, data, found[k] - i, GAPS + level_of(mean_gap))
        if i >= len(quiet):
            break
        value = 0.0 if coder.reading else source[places[quiet[i]]] * scale
        index = max(int(min(abs(value), _LARGEST_LEVEL) * 0.5 + 0.5), 1)
        size = 2 + 2 * code_magnitude(coder, data, index - 1, as_int(EVEN_LEVELS - 1))
        state, values[quiet[i]] = step_sign(load(coder), data, value < 0, size)
        store(coder, state)
        own[quiet[i]] = min(size, LARGEST)
        i += 1
    return count


@inner
def code_batch(coder: Coder, data: np.ndarray, batch: Batch, count: int, state: int) -> int:
    """Quantise and code the residuals, and replace them by their levels; returns the state."""
    residuals, indices = batch.residuals, batch.indices
    if not coder.reading:
        sizes = batch.sizes[:count]
        for i in range(count):
            sizes[i] = min(abs(residuals[i]), _LARGEST_LEVEL)
        trellis.price_tokens(coder, batch.prices, _PER_BIT)
        trellis.search(sizes, batch.levels, batch.prices, batch.choices, indices, state)
    coding = load(coder)
    for i in range(count):
        odd = state & 1
        context = EVEN_LEVELS + odd * LEVELS + batch.levels[i]
        coding, index = step_magnitude(coder, coding, data, as_int(indices[i]), context)
        state = NEXT_STATE[state & 7, index & 1]
        coding, residuals[i] = step_sign(coding, data, residuals[i] < 0, max(2 * index - odd, 0))
    store(coder, coding)
    return state
