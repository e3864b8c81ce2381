"""The blobs of a mask, found from its runs of foreground, since most of a mask is empty.

OpenCV's statistics visit every pixel, and would cost a third as much as the whole model.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from accel.jit import outer
from bgsub.model.blobs import LEFT, PARENT, RIGHT, Y, runs_of

_LEFT, _TOP, _RIGHT, _BOTTOM, _AREA, _TWICE_X, _SUM_Y = range(7)  # a blob's


class Blob(NamedTuple):
    """In pixels, with (0, 0) the centre of the top left one."""

    x: float
    y: float
    area: int
    left: int
    top: int
    width: int
    height: int


def find_blobs(mask: np.ndarray) -> list[Blob]:
    """A 0/255 mask's 8-connected blobs, from top to bottom and then from left to right."""
    runs = runs_of(np.ascontiguousarray(mask), inside=True)
    sums = np.empty((len(runs), 7), np.int64)
    _sum_blobs(runs, sums)
    firsts = runs[:, PARENT] == np.arange(len(runs))
    blobs = [
        Blob(twice_x / 2 / area, sum_y / area, area, left, top, right - left, bottom - top)
        for left, top, right, bottom, area, twice_x, sum_y in sums[firsts].tolist()
    ]
    return sorted(blobs, key=lambda blob: (blob.top, blob.left))


@outer
def _sum_blobs(runs: np.ndarray, sums: np.ndarray) -> None:
    """Fill the row of `sums` that belongs to each blob's first run."""
    for index in range(len(runs)):
        y, start, end = runs[index, Y], runs[index, LEFT], runs[index, RIGHT]
        blob = sums[runs[index, PARENT]]
        if runs[index, PARENT] == index:
            blob[_LEFT], blob[_TOP], blob[_RIGHT] = start, y, end
            blob[_AREA] = blob[_TWICE_X] = blob[_SUM_Y] = 0
        blob[_LEFT], blob[_RIGHT] = min(blob[_LEFT], start), max(blob[_RIGHT], end)
        blob[_BOTTOM] = y + 1
        blob[_AREA] += end - start
        blob[_TWICE_X] += (end - start) * (start + end - 1)
        blob[_SUM_Y] += (end - start) * y
