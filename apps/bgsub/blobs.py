"""The blobs of a mask, found from its runs of foreground, since most of a mask is empty.

OpenCV's statistics visit every pixel, and would cost a third as much as the whole model.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from accel.jit import outer

STRIDE = 64  # pixels that are passed over at once where a row does not change
USUAL_RUNS = 2048
_ROW, _START, _END, _PARENT = range(4)  # a run's columns; it stops before `_END`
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
    mask, runs = np.ascontiguousarray(mask), np.empty((USUAL_RUNS, 4), np.int32)
    while (count := _find_runs(mask, runs)) > len(runs):
        runs = np.empty((count, 4), np.int32)
    if not count:
        return []
    sums = np.empty((count, 7), np.int64)
    blobs = [
        Blob(twice_x / 2 / area, sum_y / area, area, left, top, right - left, bottom - top)
        for left, top, right, bottom, area, twice_x, sum_y in sums[
            : _sum_blobs(runs[:count], sums)
        ].tolist()
    ]
    return sorted(blobs, key=lambda blob: (blob.top, blob.left))


@outer
def _find_runs(mask: np.ndarray, runs: np.ndarray) -> int:
    """Fill `runs` in reading order, as far as it has room. Returns how many there are."""
    height, width = mask.shape
    count = 0
    for y in range(height):
        level, start = np.uint8(0), 0
        for left in range(0, width, STRIDE):
            stretch = mask[y, left : left + STRIDE]
            changes = np.uint8(0)
            for x in range(len(stretch)):
                changes = np.uint8(changes | (stretch[x] ^ level))
            for x in range(len(stretch) if changes else 0):
                if stretch[x] != level:
                    level = stretch[x]
                    if level:
                        count += 1
                        start = left + x
                    if count <= len(runs):
                        run = runs[count - 1]
                        run[_ROW], run[_START], run[_PARENT] = y, start, count - 1
                        run[_END] = width if level else left + x
    return count


@outer
def _sum_blobs(runs: np.ndarray, sums: np.ndarray) -> int:
    """Join the runs that touch, and fill a row of `sums` for each blob. Returns their count."""
    parents = runs[:, _PARENT]  # always an earlier run, or the run itself
    above = 0  # the first run that may still touch one to come
    for index in range(len(runs)):
        y, start, end = runs[index, _ROW], runs[index, _START], runs[index, _END]
        while runs[above, _ROW] < y - 1 or (runs[above, _ROW] < y and runs[above, _END] < start):
            above += 1
        root, other = index, above
        while runs[other, _ROW] < y and runs[other, _START] <= end:
            top = other
            while parents[top] != top:
                parents[top] = parents[parents[top]]
                top = parents[top]
            parents[max(root, top)] = min(root, top)
            root, other = min(root, top), other + 1

    count = 0
    for index in range(len(runs)):  # from here on, a run's parent becomes its blob's number
        y, start, end = runs[index, _ROW], runs[index, _START], runs[index, _END]
        is_first = parents[index] == index
        parents[index] = count if is_first else parents[parents[index]]
        blob = sums[parents[index]]
        if is_first:
            count += 1
            blob[_LEFT], blob[_TOP], blob[_RIGHT] = start, y, end
            blob[_AREA] = blob[_TWICE_X] = blob[_SUM_Y] = 0
        blob[_LEFT], blob[_RIGHT], blob[_BOTTOM] = (
            min(blob[_LEFT], start),
            max(blob[_RIGHT], end),
            y + 1,
        )
        blob[_AREA] += end - start
        blob[_TWICE_X] += (end - start) * (start + end - 1)
        blob[_SUM_Y] += (end - start) * y
    return count
