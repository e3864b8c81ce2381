"""The small U-Net that decides, run by ONNX Runtime on the parts of a frame that differ.

`eval/video/` defines and trains it. It gives two planes of log odds: that a pixel is foreground,
and that it is background which the model has wrong, as at a ghost or in new light.
"""

import os
from collections.abc import Callable
from functools import cache
from pathlib import Path

import cv2
import numpy as np

from bgsub.model.evidence import Box
from bgsub.model.tuning import CONTEXT
from bgsub.settings import TILE

WEIGHTS = Path(__file__).with_name("network.onnx")
_CALL_TILES = 6  # the fixed cost of one call, in tiles

Network = Callable[[np.ndarray], np.ndarray]  # (planes, height, width) to (2, height, width)


@cache
def load(path: Path) -> Network:
    # Read as the library starts. Without it, ONNX Runtime reports its use to Microsoft.
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1  # decoding and writing have the other cores
    options.enable_mem_pattern = False  # it would keep a plan for every size of box
    options.log_severity_level = 3
    session = onnxruntime.InferenceSession(path.read_bytes(), options, ["CPUExecutionProvider"])
    return lambda planes: session.run(None, {"planes": planes[None]})[0][0]


def boxes_around(differing: np.ndarray) -> tuple[list[Box], np.ndarray]:
    """Disjoint boxes around the differing tiles and their context, and the tiles in them."""
    tiles = cv2.dilate(differing, np.ones((2 * CONTEXT + 1,) * 2, np.uint8))
    while True:
        found = cv2.connectedComponentsWithStats(tiles, connectivity=4)[2][1:].tolist()
        if all(width * height == area for _, _, width, height, area in found):
            break
        for left, top, width, height, _ in found:
            tiles[top : top + height, left : left + width] = 1
    if sum(area + _CALL_TILES for *_, area in found) > tiles.size + _CALL_TILES:
        tiles.fill(1)
        found = [[0, 0, *tiles.shape[::-1], tiles.size]]
    return [(TILE * y, TILE * x, TILE * h, TILE * w) for x, y, w, h, _ in found], tiles
