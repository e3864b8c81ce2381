"""How a blob looks against the scene behind it, which tells a bird from a raindrop.

contrast   the mean difference from the scene, in grey levels
brighter   the share of that difference which is brighter: 1 for whatever only adds light
sharpness  the usual step of the difference from cell to cell, over the contrast; low if blurred
clearness  the correlation of its texture with the scene's: near 1 if the scene shows through
level      its own mean grey level
lettering  the hard edges, up and down in turn, along a row through it and its neighbours
"""

from __future__ import annotations

import math

import cv2
import numpy as np

from _appkit.jit import as_int, inlined, inner

PLATE_SECONDS = 0.4  # between renewals of the plate
NOISE = 2.0  # grey levels of texture that say nothing
STROKE = 60  # grey levels across two pixels at the edge of a burnt-in letter
TALLEST_TEXT = 0.1  # share of the frame's height

Grid = tuple[int, int, int, int, int]  # the first cell's x and y, the step, columns, rows


class Plate:
    """The frame as it last was wherever there was no foreground."""

    def __init__(self) -> None:
        self._luma: np.ndarray | None = None
        self._renewed = -math.inf

    def behind(self, luma: np.ndarray, mask: np.ndarray, seconds: float) -> np.ndarray:
        if self._luma is None:  # what has never been seen is taken to be plain
            self._luma = luma.copy()
            rim = cv2.subtract(cv2.dilate(mask, np.ones((3, 3), np.uint8)), mask)
            self._luma[mask != 0] = cv2.mean(luma, rim)[0]
        elif seconds - self._renewed < PLATE_SECONDS:
            return self._luma
        cv2.copyTo(luma, cv2.bitwise_not(mask), self._luma)
        self._renewed = seconds
        return self._luma


@inner
def compare(
    luma: np.ndarray, plate: np.ndarray, grid: Grid, depths: np.ndarray, out: np.ndarray
) -> None:
    """Write a blob's contrast, brighter, sharpness, clearness and level, from its depths."""
    left, top, step, columns, rows = grid
    height, width = luma.shape
    count = level = signed = unsigned = steps = squared_steps = inside = shared = own = scenes = 0
    for row in range(max(0, -(top // step)), min(rows, (height - 1 - top) // step)):
        y = top + row * step
        for column in range(max(0, -(left // step)), min(columns, (width - 1 - left) // step)):
            x, depth = left + column * step, depths[row * columns + column]
            across, down = _slopes(luma, y, x, step)
            scene_across, scene_down = _slopes(plate, y, x, step)
            slope = max(abs(across - scene_across), abs(down - scene_down))
            steps += slope * slope
            squared_steps += slope**4
            if depth:
                difference = as_int(luma[y, x]) - as_int(plate[y, x])
                count += 1
                level += luma[y, x]
                signed += difference
                unsigned += abs(difference)
            if depth > 2:
                inside += 1
                shared += across * scene_across + down * scene_down
                own += across * across + down * down
                scenes += scene_across * scene_across + scene_down * scene_down
    floor = 1 + inside * NOISE**2
    out[0] = unsigned / max(count, 1)
    out[1] = 0.5 + 0.5 * signed / max(unsigned, 1)
    out[2] = math.sqrt(squared_steps / max(steps, 1)) / max(out[0], NOISE)
    out[3] = shared / math.sqrt((own + floor) * (scenes + floor))
    out[4] = level / max(count, 1)


@inlined
def _slopes(plane: np.ndarray, y: int, x: int, step: int) -> tuple[int, int]:
    here = as_int(plane[y, x])
    return as_int(plane[y, x + step]) - here, as_int(plane[y + step, x]) - here


@inner
def lettering(luma: np.ndarray, left: int, top: int, width: int, height: int) -> float:
    if height > TALLEST_TEXT * luma.shape[0]:
        return 0.0
    reach = max(2 * height, luma.shape[0] // 16)
    start, end = max(0, left - reach), min(luma.shape[1] - 2, left + width + reach)
    edges = 0
    for quarter in range(1, 4):
        row, last = luma[top + height * quarter // 4], 0
        for x in range(start, end):
            rise = as_int(row[x + 2]) - as_int(row[x])
            if abs(rise) >= STROKE and rise * last <= 0:
                edges, last = edges + 1, rise
    return edges / 3
