"""The blobs of a mask, found from its runs of foreground, since most of a mask is empty.

OpenCV's statistics visit every pixel, and take 10 to 30 times as long.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from _appkit.jit import inlined, inner, outer
from bgsub.tracking import looks

STRETCH = 64  # pixels that are passed over at once where a row does not change
BODY_CELLS = 24  # along each side of a square blob, in the grid on which it is examined
BOX_CELLS = 60  # the most along each side of a square box
MARGIN = 2  # cells around the box

_Y, _START, _END, _PARENT, _NEXT = range(5)  # a run's; it ends before _END
X, Y, AREA, LEFT, TOP, WIDTH, HEIGHT, BODY_X, BODY_Y, _LOOKS = range(10)  # a blob's
LEVEL = _LOOKS + 4


class Blob(NamedTuple):
    """In pixels, with (0, 0) the centre of the top left one. `looks.py` defines the last six."""

    x: float
    y: float
    area: float
    left: float
    top: float
    width: float
    height: float
    body_x: float  # the centre of its thick part, which a tail or a leg hardly moves
    body_y: float
    contrast: float
    brighter: float
    sharpness: float
    clearness: float
    level: float
    lettering: float


def find_blobs(mask: np.ndarray, luma: np.ndarray, plate: np.ndarray) -> np.ndarray:
    """A mask's 8-connected blobs as rows of `Blob`, from top to bottom, then from left to right.

    `luma` is the frame, and `plate` the same view without its foreground.
    """
    height, width = mask.shape
    if not len(runs := _runs_of(mask)):
        return np.empty((0, len(Blob._fields)))
    blobs = np.empty((_join(runs), len(Blob._fields)))
    cells = np.empty(BOX_CELLS**2 + (2 * MARGIN + 2) * (height + width + 2 * MARGIN + 2), np.int32)
    _measure(runs, _plain(luma), _plain(plate), cells, blobs)
    return blobs[np.lexsort((blobs[:, LEFT], blobs[:, TOP]))] if len(blobs) > 1 else blobs


def drop_small(mask: np.ndarray, least_area: int) -> None:
    """Erase the blobs of fewer pixels from a contiguous mask."""
    _join(runs := _runs_of(mask))
    _erase_small(runs, int(least_area), mask)


def _runs_of(mask: np.ndarray) -> np.ndarray:
    height, width = mask.shape
    runs = np.empty((height * (width // 2 + 1), 5), np.int32)
    return runs[: _find_runs(_plain(mask), np.empty(width + 2, np.int32), runs)]


def _plain(plane: np.ndarray) -> np.ndarray:
    """Numba would compile the kernels again for each layout, and for read-only arrays."""
    view = np.ascontiguousarray(plane).view()
    view.flags.writeable = False
    return view


@outer
def _find_runs(mask: np.ndarray, edges: np.ndarray, runs: np.ndarray) -> int:
    height, width = mask.shape
    count = 0
    for y in range(height):
        found, last = 0, False
        for left in range(0, width, STRETCH):
            stretch, changes = mask[y, left : left + STRETCH], False
            for x in range(len(stretch)):
                changes |= (stretch[x] != 0) != last
            for x in range(len(stretch) if changes else 0):
                if (stretch[x] != 0) != last:
                    edges[found] = left + x
                    found += 1
                    last = not last
        edges[found] = width
        for i in range(0, found, 2):
            runs[count, _Y], runs[count, _START], runs[count, _END] = y, edges[i], edges[i + 1]
            runs[count, _PARENT], runs[count, _NEXT] = count, -1
            count += 1
    return count


@outer
def _join(runs: np.ndarray) -> int:
    """Chain each blob's runs to its first, by union and find. Returns the number of blobs."""
    above = count = 0
    for run in range(len(runs)):
        y, left, right = runs[run, _Y], runs[run, _START] - 1, runs[run, _END] + 1
        while runs[above, _Y] < y - 1 or (runs[above, _Y] < y and runs[above, _END] <= left):
            above += 1
        other = above
        while runs[other, _Y] < y and runs[other, _START] < right:
            first, second = _root(runs, run), _root(runs, other)
            runs[max(first, second), _PARENT] = min(first, second)
            other += 1
    for run in range(len(runs)):
        first = _root(runs, run)
        if first == run:
            count += 1
        else:
            runs[run, _NEXT], runs[first, _NEXT] = runs[first, _NEXT], run
    return count


@inlined
def _root(runs: np.ndarray, run: int) -> int:
    while runs[run, _PARENT] != run:
        runs[run, _PARENT] = runs[runs[run, _PARENT], _PARENT]
        run = runs[run, _PARENT]
    return run


@outer
def _erase_small(runs: np.ndarray, least_area: int, mask: np.ndarray) -> None:
    for first in range(len(runs)):
        if runs[first, _PARENT] != first:
            continue
        area, run = 0, first
        while run >= 0:
            area, run = area + runs[run, _END] - runs[run, _START], runs[run, _NEXT]
        run = first if area < least_area else -1
        while run >= 0:
            mask[runs[run, _Y], runs[run, _START] : runs[run, _END]] = 0
            run = runs[run, _NEXT]


@outer
def _measure(
    runs: np.ndarray, luma: np.ndarray, plate: np.ndarray, cells: np.ndarray, blobs: np.ndarray
) -> None:
    count = 0
    for first in range(len(runs)):
        if runs[first, _PARENT] != first:
            continue
        blob = blobs[count]
        count += 1
        _sum_runs(runs, first, blob)
        left, top, width, height = int(blob[LEFT]), int(blob[TOP]), blob[WIDTH], blob[HEIGHT]
        step = 1 + int(
            max(math.sqrt(blob[AREA]) / BODY_CELLS, math.sqrt(width * height) / BOX_CELLS)
        )
        x, y = (left // step - MARGIN) * step, (top // step - MARGIN) * step
        columns = int(left + width - 1 - x) // step + 1 + MARGIN
        rows = int(top + height - 1 - y) // step + 1 + MARGIN
        grid = (x, y, step, columns, rows)
        _paint(runs, first, grid, cells)
        _fill(grid, cells)
        _find_body(grid, cells, blob)
        looks.compare(luma, plate, grid, cells, blob[_LOOKS:])
        blob[LEVEL + 1] = looks.lettering(luma, left, top, int(width), int(height))


@inner
def _sum_runs(runs: np.ndarray, run: int, blob: np.ndarray) -> None:
    left, top, right, bottom = runs[run, _START], runs[run, _Y], runs[run, _END], runs[run, _Y]
    area = twice_x = sum_y = 0
    while run >= 0:
        y, start, end = runs[run, _Y], runs[run, _START], runs[run, _END]
        left, right, bottom = min(left, start), max(right, end), max(bottom, y)
        area += end - start
        twice_x += (end - start) * (start + end - 1)
        sum_y += (end - start) * y
        run = runs[run, _NEXT]
    blob[X], blob[Y], blob[AREA] = twice_x / 2 / area, sum_y / area, area
    blob[LEFT], blob[TOP], blob[WIDTH], blob[HEIGHT] = left, top, right - left, bottom + 1 - top


@inner
def _paint(runs: np.ndarray, run: int, grid: looks.Grid, cells: np.ndarray) -> None:
    """Set the cells that lie on the blob to 1, and the others to 0."""
    x, y, step, columns, rows = grid
    for cell in range(rows * columns):
        cells[cell] = 0
    while run >= 0:
        if (runs[run, _Y] - y) % step == 0:
            row = (runs[run, _Y] - y) // step * columns
            for column in range(
                -((x - runs[run, _START]) // step), -((x - runs[run, _END]) // step)
            ):
                cells[row + column] = 1
        run = runs[run, _NEXT]


@inner
def _fill(grid: looks.Grid, cells: np.ndarray) -> None:
    """Close the holes that a plain object's mask has: cells with the blob on all four sides."""
    columns, rows = grid[3], grid[4]
    for line in range(rows + columns):
        first = line * columns if line < rows else line - rows
        stride, length = (1, columns) if line < rows else (columns, rows)
        last = first + stride * (length - 1)
        while first < last and cells[first] <= 0:
            first += stride
        while first < last and cells[last] <= 0:
            last -= stride
        for cell in range(first, last, stride):
            cells[cell] -= cells[cell] <= 0
    for cell in range(rows * columns):
        cells[cell] = cells[cell] > 0 or cells[cell] == -2


@inner
def _find_body(grid: looks.Grid, cells: np.ndarray, blob: np.ndarray) -> None:
    """Turn the cells into depths below the outline, and weigh each by the cube of its depth."""
    x, y, step, columns, rows = grid
    for cell in range(columns, rows * columns):
        if cells[cell]:
            cells[cell] = 1 + min(cells[cell - 1], cells[cell - columns])
    total = sum_x = sum_y = 0
    for row in range(rows - 1, 0, -1):
        for column in range(columns - 1, 0, -1):
            cell = row * columns + column
            if cells[cell]:
                depth = min(cells[cell], 1 + min(cells[cell + 1], cells[cell + columns]))
                cells[cell] = depth
                total += depth**3
                sum_x += depth**3 * column
                sum_y += depth**3 * row
    blob[BODY_X] = x + step * sum_x / total if total else blob[X]
    blob[BODY_Y] = y + step * sum_y / total if total else blob[Y]
