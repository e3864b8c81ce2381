"""Where the band coder keeps what it knows of each tile.

A band is one coefficient of every tile. A plane holds one number for each tile of a band, in cells
ordered [z, x, y], inside a margin one cell wide. Bands are numbered from 1; band 0 is all zero,
and stands for those that do not exist.
"""

from collections.abc import Sequence

import numpy as np

COLOURS = 4
HERE, Z, Y, X = (0, 0, 0), (1, 0, 0), (0, 1, 0), (0, 0, 1)


class Grid:
    def __init__(self, tile: tuple[int, ...], tiles: tuple[int, ...]) -> None:
        self.tile, self.tiles = tile, tiles
        nz, ny, nx = tiles
        self.strides = np.array([(nx + 2) * (ny + 2), 1, ny + 2])
        self.area = int((nz + 2) * self.strides[0])
        every = np.indices(tile).reshape(3, -1).T
        order = np.argsort(every.sum(1), kind="stable")
        self.bands = every[order]  # their frequencies along (z, y, x), in the order of coding
        self._numbers = np.argsort(order) + 1

    def cells(self) -> tuple[np.ndarray, np.ndarray]:
        """The tiles' cells, sorted by colour, and where each colour starts and ends."""
        z, y, x = np.ogrid[tuple(slice(count) for count in self.tiles)]
        colours = (2 * ((z + y + x) & 1) + (y & 1)).astype(np.uint8).transpose(0, 2, 1).ravel()
        cells = self.inside(np.arange(self.area, dtype=np.uint32)).transpose(0, 2, 1).ravel()
        ends = np.cumsum(np.bincount(colours, minlength=COLOURS))
        return cells[np.argsort(colours, kind="stable")], np.append(0, ends)

    def places(self) -> tuple[np.ndarray, np.ndarray]:
        """A coefficient's place in the transform's array is its cell's plus its band's."""
        nz, ny, nx = self.tiles
        steps = np.array([self.tile[2] * nx * self.tile[1] * ny, 1, self.tile[1] * ny])
        z, y, x = np.ogrid[:nz, :ny, :nx]
        by_cell = np.zeros(self.area, np.uint32)
        self.inside(by_cell)[...] = z * steps[0] + y + x * steps[2]
        return by_cell, self.bands @ (steps * self.tiles)

    def whole(self, plane: np.ndarray) -> np.ndarray:
        """A view of a plane, indexed [z, y, x]."""
        return plane.reshape(self.tiles[0] + 2, self.tiles[2] + 2, -1).transpose(0, 2, 1)

    def inside(self, plane: np.ndarray) -> np.ndarray:
        return self.whole(plane)[1:-1, 1:-1, 1:-1]

    def neighbours(self, offsets: Sequence[Sequence[int]] | np.ndarray) -> np.ndarray:
        """For each band and offset, the number of the band that far away, or 0."""
        other = self.bands[:, None] + np.asarray(offsets)
        exists = ((other >= 0) & (other < self.tile)).all(-1)
        flat = np.ravel_multi_index(tuple(np.moveaxis(other, -1, 0)), self.tile, "clip")
        return np.where(exists, self._numbers[flat], 0)
