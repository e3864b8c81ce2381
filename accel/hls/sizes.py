"""The core's constants, for the C++ (as config.hpp), the engine and the model."""

from dataclasses import dataclass

MAX_ELEMENTS = 1 << 30  # of any operand
ADD_DISTANCE = 16  # cycles allowed for reading a sum, adding to it and writing it back
BLOCKS_PER_SUM = 8  # blocks that the array accumulates before it is emptied
CHUNK_BEATS = 1024  # of a squared norm, between compensated additions
CORDIC_STAGES = 30
MAX_SWEEPS = 40
ROTATE_INTERVAL = 2  # cycles to rotate a strip of two rows


@dataclass(frozen=True)
class Sizes:
    pe_rows: int
    pe_columns: int
    tile: int  # the side of a block
    lanes: int  # floats in a beat of a wide port
    burst_beats: int  # enough that the 16 bursts which Vitis keeps open cover the latency
    join_interval: int  # cycles to add up a column of the array
    eigen_lanes: int  # 2 x 2 blocks that are rotated at once
    max_rank: int  # the largest eigenproblem, and the most columns of a QR
    max_qr_length: int

    @property
    def burst_words(self) -> int:
        return self.burst_beats * self.lanes


SIZES = {
    "pynq-z2": Sizes(
        2,
        4,
        tile=32,
        lanes=2,
        burst_beats=8,
        join_interval=2,
        eigen_lanes=1,
        max_rank=128,
        max_qr_length=8192,
    ),
    "kv260": Sizes(
        4,
        16,
        tile=64,
        lanes=4,
        burst_beats=8,
        join_interval=4,
        eigen_lanes=4,
        max_rank=256,
        max_qr_length=32768,
    ),
    "zcu104": Sizes(
        4,
        32,
        tile=128,
        lanes=4,
        burst_beats=8,
        join_interval=4,
        eigen_lanes=8,
        max_rank=256,
        max_qr_length=65536,
    ),
    "xcvu9p": Sizes(
        16,
        32,
        tile=128,
        lanes=16,
        burst_beats=4,
        join_interval=2,
        eigen_lanes=64,
        max_rank=512,
        max_qr_length=65536,
    ),
}
