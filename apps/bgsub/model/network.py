"""The small U-Net that decides, run by ONNX Runtime on the parts of a frame that differ.

`eval/video/training/` defines and trains it. It takes the uint8 planes of evidence, as (height,
width, planes). For each 2x2 square, row by row, it gives four levels of the odds that the pixel is
foreground, then four that it is stale: background that the model has wrong, as at a ghost or in new
light. Further channels are padding.
"""

import os
from collections.abc import Callable, Iterable
from functools import cache, partial
from pathlib import Path

import cv2
import numpy as np

from accel.devices import Device, open_device
from bgsub.model.evidence import Box
from bgsub.model.kernels import kernel
from bgsub.model.tuning import CONTEXT
from bgsub.settings import TILE

WEIGHTS = Path(__file__).with_name("network.onnx")
CALL_TILES = 12  # the fixed cost of one call, in tiles, on the FPGA; it is about half on a CPU

Network = Callable[[Iterable[np.ndarray]], Iterable[np.ndarray]]  # for all the boxes of a frame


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
    # One box at a time, while its planes are in the processor's cache.
    return partial(map, lambda planes: session.run(None, {"planes": planes[None]})[0][0])


def share_out(device: Device) -> tuple[Device, Network]:
    """Where the initial factors are found, and the network: the device takes one of the two.

    An 8-bit network turns any change of rounding into other pixels at the edges of objects. So
    beside a device that runs it, the CPU finds the factors, and the masks are the CPU's own.
    """
    if in_one_start := device.network(WEIGHTS.read_bytes()):
        return open_device("cpu"), lambda boxes: in_one_start(list(boxes))
    return device, load(WEIGHTS)


@kernel
def spread(squares: np.ndarray, top: int, left: int, answers: np.ndarray) -> None:
    """Put what the network gave for a box into the frame's two planes of `answers`."""
    rows = min(2 * squares.shape[0], answers.shape[1] - top)
    columns = min(2 * squares.shape[1], answers.shape[2] - left)
    for plane in range(2):
        for y in range(rows):
            source, target = squares[y // 2], answers[plane, top + y, left:]
            first = 4 * plane + y % 2 * 2
            for x in range(columns):
                target[x] = source[x >> 1, np.uintp(first + (x & 1))]


def boxes_around(differing: np.ndarray) -> tuple[list[Box], np.ndarray]:
    """Disjoint boxes around the differing tiles and their context, and the tiles in them."""
    tiles = cv2.dilate(differing, np.ones((2 * CONTEXT + 1,) * 2, np.uint8))
    while True:
        found = cv2.connectedComponentsWithStats(tiles, connectivity=4)[2][1:].tolist()
        if all(width * height == area for _, _, width, height, area in found):
            break
        for left, top, width, height, _ in found:
            tiles[top : top + height, left : left + width] = 1
    if sum(area + CALL_TILES for *_, area in found) > tiles.size + CALL_TILES:
        tiles.fill(1)
        found = [[0, 0, *tiles.shape[::-1], tiles.size]]
    return [(TILE * y, TILE * x, TILE * h, TILE * w) for x, y, w, h, _ in found], tiles
