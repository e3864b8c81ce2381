"""Lossless coding of arrays that are flat almost everywhere: masks and label maps."""

import numpy as np

from _appkit.jit import as_int, inlined, inner, outer
from mri.codec.entropy.rangecoder import FLAGS, NUMBERS, Coder, code_flag, code_magnitude
from mri.codec.entropy.stream import Stream

# Neighbours, as (t, z, y, x) steps back. A voxel is offered the values of the first _OFFERS.
_NEIGHBOURS = np.array(
    [
        (0, 0, 0, 1),
        (0, 0, 1, 0),
        (0, 1, 0, 0),
        (0, 0, 1, -1),
        (0, 1, -1, 0),
        (0, 1, 0, -1),
        (0, 0, 1, 1),
        (0, 1, 0, 1),
        (0, 1, 1, 0),
        (0, 0, 0, 2),
        (0, 0, 2, 0),
        (1, 0, 0, 0),
    ]
)
_OFFERS = 6
_ALL_ALIKE = (1 << len(_NEIGHBOURS)) - 1
_ROW_FLAGS, _RUN_FLAG = FLAGS - 3, FLAGS - 1
_LONGEST_RUN = 24


@inlined
def _pattern(labels: np.ndarray, i: int, steps: np.ndarray, offer: int) -> int:
    """A bit for each neighbour that has the value `offer`."""
    pattern = as_int(0)
    for j in range(len(_NEIGHBOURS)):
        pattern |= as_int(labels[np.uint64(i - steps[j])] == offer) << j
    return pattern


@inner
def _code_row(
    coder: Coder,
    data: np.ndarray,
    labels: np.ndarray,
    i: int,
    end: int,
    steps: np.ndarray,
    most: int,
) -> None:
    above = steps[3]
    below = steps[4] if steps[4] > 1 else above
    singly_until = i
    while i < end:
        offer = as_int(labels[i - 1])
        pattern = _pattern(labels, i, steps, offer)
        if pattern == _ALL_ALIKE and i >= singly_until:
            # One flag covers the stretch where the neighbours ahead stay alike.
            ahead, behind = labels[i - above :], labels[i - below :]
            stop = min(i + min(above, below, _LONGEST_RUN), end)
            for x in range(1, stop - i):
                if (ahead[x] ^ offer) | (behind[x] ^ offer):
                    stop = i + x
                    break
            run, alike = labels[i:stop], as_int(1)
            for x in range(0 if coder.reading else len(run)):
                alike &= run[x] == offer
            if code_flag(coder, data, alike, as_int(_RUN_FLAG)):
                for x in range(len(run)):
                    run[x] = offer
                i = stop
                continue
            singly_until = stop
        for k in range(_OFFERS):
            if k:
                offer = as_int(labels[i - steps[k]])
                pattern = _pattern(labels, i, steps, offer)
            is_new = pattern & ((1 << k) - 1) == 0
            if is_new and code_flag(coder, data, as_int(labels[i] == offer), pattern):
                break
        else:
            offer = code_magnitude(coder, data, as_int(labels[i]), as_int(NUMBERS))
        labels[i] = min(offer, most)
        i += 1


@outer
def _code_labels(
    coder: Coder,
    data: np.ndarray,
    labels: np.ndarray,
    margin: int,
    steps: np.ndarray,
    strides: np.ndarray,
    most: int,
) -> None:
    width, repeated = strides[2], as_int(0)
    for start in range(margin, len(labels), width):
        # A row may repeat that of the volume before or, in the first, the slice or row before.
        back = width
        for stride in strides:
            if back <= stride <= start - margin:
                back = stride
        row, model = labels[start : start + width], labels[start - back :]
        same = as_int(1)
        for x in range(0 if coder.reading else width):
            same &= row[x] == model[x]
        repeated = code_flag(coder, data, same, _ROW_FLAGS + repeated)
        if repeated:
            for x in range(width):
                row[x] = model[x]
        else:
            _code_row(coder, data, labels, start, start + width, steps, most)


def steps_back(neighbours: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """How far back each neighbour lies in the flat array. Rows and slices run into each other.

    Along an axis of length 1 there is no neighbour, and the voxel before stands in.
    """
    strides = np.cumprod((1, *shape[:0:-1]))[::-1]
    absent = (neighbours[:, np.equal(shape, 1)] != 0).any(1)
    return np.where(absent, 1, np.maximum(neighbours @ strides, 1))


def code_labels(stream: Stream, labels: np.ndarray, most: int) -> np.ndarray:
    """A (t, z, y, x) array of integers from 0 to `most`, which is below 65,536."""
    steps = steps_back(_NEIGHBOURS, labels.shape)
    margin = max(int(steps.max()), labels.shape[3])
    flat = np.zeros(margin + labels.size, np.uint16)
    if not stream.reading:
        flat[margin:].reshape(labels.shape)[...] = labels
    strides = np.cumprod(labels.shape[:0:-1])[::-1].copy()
    _code_labels(stream.coder, stream.data, flat, margin, steps, strides, most)
    return flat[margin:].reshape(labels.shape)
