"""Where the coder keeps what it knows of a volume.

The rows of a volume, slice after slice, are coded side by side, each `skew` voxels behind the one
before. A plane holds a float for each voxel, with those of one step next to each other. So a
neighbour is a fixed distance away, and 16 voxels' neighbours are one vector. The next volume
overwrites the planes: a neighbour that it has not reached yet is that of the volume before.
"""

from typing import NamedTuple

import numpy as np

from mri.codec.arrays.lanes import LANES

# Each plane is 0 where no voxel has been coded. Values count from the chunk's origin.
CHANGE = 0  # the value less PRIOR
ERROR = 1  # of the linear prediction; 0 in the background
LIVE = 2  # 1, or 0 in the background
PRIOR = 3  # the prediction along time, for the whole volume at once
NOISE = 4  # the mean magnitude of ERROR over the volumes so far
PLANES = 5
LIMIT = 1 << 22  # of a prediction, so that damaged parts cannot run away

Tap = tuple[int, int, int, int]  # a plane, and steps back along z, y and x
REACH = 5  # of a tap along y and x, at most; along z it is 2
_LEAST_SKEW = 3
_LEAST_ROWS = 4  # for each lane


class Fold(NamedTuple):
    """A volume as rows."""

    rows: int
    height: int  # rows in a slice
    width: int
    lanes: int  # rows that are coded side by side
    skew: int
    steps: int
    margin: int  # cells before and after those of the steps
    area: int  # cells of a plane

    @classmethod
    def of(cls, voxels: int, height: int, width: int) -> "Fold":
        rows = -(-voxels // width)
        lanes = LANES * max(1, min(width // _LEAST_SKEW, rows // _LEAST_ROWS) // LANES)
        skew = max(-(-width // lanes), _LEAST_SKEW)
        steps = skew * (rows - 1) + width
        reach = (2 * height * (height < rows) + REACH + 2) * (skew * lanes + 1) + REACH * lanes
        area = -(-(steps * lanes + steps // skew + 2 * reach) // LANES) * LANES
        return cls(rows, height, width, lanes, skew, steps, reach, area)

    def back(self, taps: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The rows and the columns that each tap lies back. A lone slice is its own neighbour."""
        _, z, y, x = taps.T
        return z * self.height * (self.height < self.rows) + y, x

    def offsets(self, taps: np.ndarray) -> np.ndarray:
        """From a voxel's cell in the first plane to each tap's."""
        rows, columns = self.back(taps)
        return taps[:, 0] * self.area - rows - self.lanes * (columns + self.skew * rows)


def around(plane: int, z: int, first: int, last: int) -> list[Tap]:
    """Taps in the slice `z` back, the nearest first: those from `first` to before `last`."""
    return [(plane, z, y, x) for y, x in _NEAREST[first:last]]


def before(plane: int, first: int, last: int) -> list[Tap]:
    """The same in the voxel's own slice, of those that are coded before it at any skew."""
    coded = [(y, x) for y, x in _NEAREST if y >= 0 and x + _LEAST_SKEW * y > 0]
    return [(plane, 0, y, x) for y, x in coded[first:last]]


_NEAREST = sorted(
    ((y, x) for y in range(-REACH, REACH + 1) for x in range(-REACH, REACH + 1)),
    key=lambda step: step[0] ** 2 + step[1] ** 2,
)
