"""Trellis-coded quantisation, with rate in the cost.

Two quantisers share the levels: the even one has 0, ±2, ±4, ... and the odd one 0, ±1, ±3, ... The
parities of the indices so far choose which applies, by an eight-state machine. Searching its paths
gives nearly the error of the joint grid for the rate of one quantiser.
"""

import math

import numpy as np

from _appkit.jit import as_int, inlined, inner
from mri.codec.entropy.rangecoder import EVEN_LEVELS, LEVELS, PRECISION, TOKENS, Coder, token_of

# The next state after an even and an odd index. Odd states use the odd quantiser.
NEXT_STATE = np.array([[0, 2], [7, 5], [1, 3], [6, 4], [2, 0], [5, 7], [3, 1], [4, 6]], np.int64)


@inner
def price_tokens(coder: Coder, prices: np.ndarray, per_bit: float) -> None:
    """What each token costs in each context of the two quantisers, as squared error."""
    for context in range(2 * LEVELS):
        cumulative = coder.cumulative[EVEN_LEVELS + context]
        if prices[context, TOKENS] == cumulative[1] + cumulative[8]:
            continue
        prices[context, TOKENS] = cumulative[1] + cumulative[8]
        for token in range(TOKENS):
            bits = PRECISION - math.log2(cumulative[token + 1] - cumulative[token])
            if token:
                bits += 1 if token < 8 else token // 2 - 1  # the sign and the plain bits
            prices[context, token] = per_bit * bits


@inlined
def _candidates(size: float, odd: int, prices: np.ndarray) -> tuple[float, float, int, int]:
    """The costs of the best even and the best odd index of one quantiser, then those indices."""
    below = int((size + odd) * 0.5)
    even_index, odd_index = (below + 1) & ~1, below | 1
    even_cost = (size - max(2 * even_index - odd, 0)) ** 2 + prices[token_of(even_index)]
    odd_cost = (size - (2 * odd_index - odd)) ** 2 + prices[token_of(odd_index)]
    zero_cost = size * size + prices[0]
    if zero_cost < even_cost:
        even_cost, even_index = zero_cost, 0
    return even_cost, odd_cost, even_index, odd_index


@inner
def search(
    sizes: np.ndarray,
    levels: np.ndarray,
    prices: np.ndarray,
    choices: np.ndarray,
    indices: np.ndarray,
    state: int,
) -> None:
    """Write the cheapest `indices` for `sizes`, whose contexts are `levels`, from `state` on."""
    # Going backwards, t0 to t7 are the least costs from each state to the end.
    t0 = t1 = t2 = t3 = t4 = t5 = t6 = t7 = 0.0
    for i in range(len(sizes) - 1, -1, -1):
        size, level, choice = np.float64(sizes[i]), levels[i], choices[i]
        a, b, choice[0], choice[1] = _candidates(size, as_int(0), prices[level])
        c, d, choice[2], choice[3] = _candidates(size, as_int(1), prices[LEVELS + level])
        even = (a + t0, c + t7, a + t1, c + t6, a + t2, c + t5, a + t3, c + t4)
        odd = (b + t2, d + t5, b + t3, d + t4, b + t0, d + t7, b + t1, d + t6)
        parities = 0
        for k in range(8):
            parities |= as_int(odd[k] < even[k]) << k
        choice[4] = parities
        t0, t1 = min(even[0], odd[0]), min(even[1], odd[1])
        t2, t3 = min(even[2], odd[2]), min(even[3], odd[3])
        t4, t5 = min(even[4], odd[4]), min(even[5], odd[5])
        t6, t7 = min(even[6], odd[6]), min(even[7], odd[7])
    for i in range(len(sizes)):
        parity = choices[i, 4] >> state & 1
        indices[i] = choices[i, 2 * (state & 1) + parity]
        state = NEXT_STATE[state, parity]
