"""From pixels to whole objects: a median filter, blobs that hold a seed, and filled holes.

Blobs are found as *runs*: rows of (y, left, right, parent), with `right` one past the end. So the
work goes with the length of the outlines, where OpenCV's labels cost by the pixel.
"""

import cv2
import numpy as np

from bgsub.model.filters import grow, thin
from bgsub.model.kernels import inlined, kernel

SMALL_HOLE = 0.002  # share of the frame
HOLE_SCORE = 0.7  # mean score of a hole that is part of the object
STRIDE = 64  # pixels that are passed over at once where a row does not change

Y, LEFT, RIGHT, PARENT = range(4)


def objects(
    pixels: np.ndarray, seeds: np.ndarray, score: np.ndarray, median: int, *, gap: int = 1
) -> np.ndarray:
    """The median-filtered blobs of `pixels` that hold a seed, with their gaps closed."""
    mask = touching(cv2.medianBlur(pixels, median), seeds)
    if cv2.countNonZero(mask):
        mask = thin(grow(mask, gap), gap)
        runs = runs_of(mask, inside=False)
        _fill_holes(runs, score, np.zeros((len(runs), 2)), mask)
    return mask


def touching(mask: np.ndarray, seeds: np.ndarray) -> np.ndarray:
    """The blobs of `mask` that hold a pixel of `seeds`."""
    runs, kept = runs_of(mask, inside=True), np.zeros(mask.shape, np.uint8)
    _paint_seeded(runs, seeds, np.zeros(len(runs), np.uint8), kept)
    return kept


def drop_small(mask: np.ndarray, least_area: int) -> None:
    """Clear a mask's blobs of fewer than `least_area` pixels."""
    runs = runs_of(mask, inside=True)
    areas = np.bincount(runs[:, PARENT], runs[:, RIGHT] - runs[:, LEFT])
    for y, left, right, _ in runs[areas[runs[:, PARENT]] < least_area].tolist():
        mask[y, left:right] = 0


def runs_of(mask: np.ndarray, *, inside: bool) -> np.ndarray:
    """The runs of a mask's blobs, or of the spaces between. A blob's first is their parent."""
    height, width = mask.shape
    runs = np.empty((height * (width // 2 + 1), 4), np.int32)
    runs = runs[: _find_runs(mask, inside, np.empty(width + 2, np.int32), runs)]
    _join(runs, int(inside))  # blobs meet at corners too, so the spaces between them do not
    return runs


@kernel
def _find_runs(mask: np.ndarray, inside: bool, edges: np.ndarray, runs: np.ndarray) -> int:
    height, width = mask.shape
    count = 0
    for y in range(height):
        edges[0], found, last = 0, np.int64(not inside), False
        for left in range(0, width, STRIDE):
            stretch, changes = mask[y, left : left + STRIDE], False
            for x in range(len(stretch)):
                changes |= (stretch[x] != 0) != last
            for x in range(len(stretch) if changes else 0):
                if (stretch[x] != 0) != last:
                    edges[found] = left + x
                    found += 1
                    last = not last
        edges[found] = width
        for i in range(0, found, 2):
            if edges[i] < edges[i + 1]:
                runs[count, Y], runs[count, LEFT], runs[count, RIGHT] = y, edges[i], edges[i + 1]
                runs[count, PARENT] = count
                count += 1
    return count


@kernel
def _join(runs: np.ndarray, reach: int) -> None:
    """Give each run the first of its blob for a parent, by union and find."""
    above = 0
    for run in range(len(runs)):
        y, left, right = runs[run, Y], runs[run, LEFT] - reach, runs[run, RIGHT] + reach
        while runs[above, Y] < y - 1 or (runs[above, Y] < y and runs[above, RIGHT] <= left):
            above += 1
        other = above
        while runs[other, Y] < y and runs[other, LEFT] < right:
            first, second = _root(runs, run), _root(runs, other)
            runs[max(first, second), PARENT] = min(first, second)
            other += 1
    for run in range(len(runs)):
        runs[run, PARENT] = runs[runs[run, PARENT], PARENT]


@inlined
def _root(runs: np.ndarray, run: int) -> int:
    while runs[run, PARENT] != run:
        runs[run, PARENT] = runs[runs[run, PARENT], PARENT]
        run = runs[run, PARENT]
    return run


@kernel
def _paint_seeded(runs: np.ndarray, seeds: np.ndarray, seeded: np.ndarray, out: np.ndarray) -> None:
    for run in range(len(runs)):
        if not seeded[runs[run, PARENT]]:
            for x in range(runs[run, LEFT], runs[run, RIGHT]):
                seeded[runs[run, PARENT]] |= seeds[runs[run, Y], x]
    for run in range(len(runs)):
        if seeded[runs[run, PARENT]]:
            out[runs[run, Y], runs[run, LEFT] : runs[run, RIGHT]] = 1


@kernel
def _fill_holes(spaces: np.ndarray, score: np.ndarray, sums: np.ndarray, mask: np.ndarray) -> None:
    """Fill holes that are small or differ a little; clean background seen through one stays."""
    height, width = mask.shape
    areas, scores = sums[:, 0], sums[:, 1]  # an area of -1 marks a space that is open
    for run in range(len(spaces)):
        y, left, right = spaces[run, Y], spaces[run, LEFT], spaces[run, RIGHT]
        if y == 0 or y == height - 1 or left == 0 or right == width:
            areas[spaces[run, PARENT]] = -1
    for run in range(len(spaces)):
        hole = spaces[run, PARENT]
        if areas[hole] >= 0:
            for x in range(spaces[run, LEFT], spaces[run, RIGHT]):
                areas[hole] += 1
                scores[hole] += score[spaces[run, Y], x]
    for run in range(len(spaces)):
        area, total = areas[spaces[run, PARENT]], scores[spaces[run, PARENT]]
        if area > 0 and (area < SMALL_HOLE * mask.size or total > HOLE_SCORE * area):
            mask[spaces[run, Y], spaces[run, LEFT] : spaces[run, RIGHT]] = 1
