"""The ways in which each tile of the background moves: swaying, rippling, shaking, flickering.

Luma, less its running mean, is a tensor of (tile, time, row, column). `accel.rhosvd` decomposes the
liveliest tiles of the first frames, on the chosen device, into row and column factors that all
tiles share, and `accel.IncrementalTucker` updates them. In their coordinates each tile has its own
subspace along time. Foreground pixels get a weight of zero, and no direction explains more than a
few times its own spread, so ripples and sway are explained and objects are not.
"""

import numpy as np

import accel
from accel.batched import IncrementalSubspaces
from accel.devices import Device
from bgsub.model.kernels import f32, kernel
from bgsub.model.storage import Arrays, take
from bgsub.settings import TILE, Settings

DECOMPOSED_TILES = 48  # the liveliest tiles stand for all, which keeps the device's work small
BLOCK = 8  # frames in one incremental update
TRACE = 0.02  # of the background, added so that the factors are sensible when nothing moves
NOISE = 3.0  # levels; a direction of less spread explains little
SLIGHT = 6.0  # levels; a row of tiles skips a direction if none of them has this much spread
REACH = 4.0  # spreads; no direction explains more, so none explains an object away


class Subspace:
    def __init__(self, shape: tuple[int, ...], settings: Settings, device: Device) -> None:
        self._shape = shape
        self._down, self._across = (-(-length // TILE) for length in shape)
        self._settings = settings
        self._device = device
        self._waiting: list[np.ndarray] = []
        self._shared: accel.IncrementalTucker | None = None
        self._rows, self._columns = (np.eye(TILE, r, dtype=np.float32) for r in settings.ranks[:2])
        self.forget()

    def forget(self) -> None:
        """Drop what each tile has learnt, as when the camera has turned."""
        rows, columns, time = self._settings.ranks
        self._local = IncrementalSubspaces(
            self._down * self._across, rows * columns, max(time, 1), self._settings.forgetting
        )

    def remove_from(self, residual: np.ndarray, clear: np.ndarray) -> np.ndarray:
        """A luma residual, less what the background could cause, judged by the `clear` pixels."""
        if not self._local.weight:
            return residual
        left, scratch = np.empty_like(residual), np.empty((TILE + 1, residual.shape[1]), np.float32)
        _remove(residual, clear, self._patterns, self._local.spreads, scratch, left)
        return left

    def learn(self, residual: np.ndarray, background: np.ndarray) -> None:
        """Take a luma residual, zero at foreground pixels. Factors change once a block is full."""
        if not self._settings.ranks[2]:
            return
        self._waiting.append(self._padded(residual))
        if len(self._waiting) < (BLOCK if self._shared else self._settings.initial_frames):
            return
        planes, self._waiting = self._waiting, []
        if self._shared is None:
            self._start(self._liveliest(planes, background, DECOMPOSED_TILES))
        else:
            self._shared.update(self._liveliest(planes, background, DECOMPOSED_TILES // BLOCK))
            self._adopt(self._shared)
        self._local.update(np.stack([self._cores(plane) for plane in planes], axis=1))
        self._draw_patterns()

    def arrays(self) -> Arrays:
        if self._shared is None:
            return {}
        return {
            "row_factor": self._shared.factors[0],
            "column_factor": self._shared.factors[1],
            "core": self._shared.core,
            "core_mean": self._shared.mean,
            "directions": self._local.directions,
            "spreads": self._local.spreads,
            "weights": np.array([self._shared.weight, self._local.weight]),
        }

    def restore(self, arrays: Arrays) -> bool:
        """Take saved factors, if there are any of the ranks that are now set."""
        if "core" not in arrays:
            return False
        core, spreads = arrays["core"], arrays["spreads"]
        if (*core.shape[:2], spreads.shape[1]) != self._settings.ranks:
            return False
        factors = [
            take(arrays, "row_factor", self._rows),
            take(arrays, "column_factor", self._columns),
        ]
        shared = self._follow(core, [*factors, np.eye(core.shape[2])])
        shared.factors = [factor.astype(np.float64) for factor in factors]
        shared.core, shared.mean = core, take(arrays, "core_mean", shared.mean)
        self._rows, self._columns = factors
        self._local.directions = take(arrays, "directions", self._local.directions)
        self._local.spreads = take(arrays, "spreads", self._local.spreads)
        shared.weight, self._local.weight = take(arrays, "weights", np.zeros(2)).tolist()
        self._draw_patterns()
        return True

    def _start(self, slices: np.ndarray) -> None:
        rows, columns, _ = self._settings.ranks
        ranks = (rows, columns, min(2 * max(rows, columns), rows * columns, slices.shape[2]))
        self._adopt(self._follow(*accel.rhosvd(slices, ranks=ranks, seed=0, device=self._device)))

    def _follow(self, core: np.ndarray, factors: list[np.ndarray]) -> accel.IncrementalTucker:
        per_slice = self._settings.forgetting ** (BLOCK / DECOMPOSED_TILES)
        self._shared = accel.IncrementalTucker(core, factors, forgetting=per_slice)
        return self._shared

    def _adopt(self, shared: accel.IncrementalTucker) -> None:
        """Take the shared factors, and carry each tile's subspace into their coordinates."""
        rows, columns = (factor.astype(np.float32) for factor in shared.factors)
        directions = self._local.directions
        change = np.kron(self._rows.T @ rows, self._columns.T @ columns)
        self._local.directions = (directions.reshape(-1, len(change)) @ change).reshape(
            directions.shape
        )
        self._rows, self._columns = rows, columns

    def _draw_patterns(self) -> None:
        """Lay the tiles' directions side by side as planes, which makes each frame's work less."""
        rows, columns, time = self._settings.ranks
        cores = self._local.directions.reshape(self._down, self._across, time, rows, columns)
        wide = cores.transpose(2, 0, 3, 1, 4).reshape(-1, columns) @ self._columns.T
        planes = self._rows @ wide.reshape(time * self._down, rows, -1)
        self._patterns = planes.reshape(time, self._down * TILE, -1)

    def _liveliest(
        self, planes: list[np.ndarray], background: np.ndarray, count: int
    ) -> np.ndarray:
        """The tiles with the most energy, as slices: (row, column, time and tile)."""
        tensor = np.stack(planes).reshape(-1, self._down, TILE, self._across, TILE)
        energy = np.einsum("tdiaj,tdiaj->da", tensor, tensor)
        down, across = np.divmod(
            np.argsort(-energy, axis=None, kind="stable")[:count], self._across
        )
        trace = self._padded(TRACE * background).reshape(1, *tensor.shape[1:])
        tiles = tensor[:, down, :, across] + trace[:, down, :, across]  # (tile, time, row, column)
        return np.ascontiguousarray(tiles.transpose(2, 3, 1, 0)).reshape(TILE, TILE, -1)

    def _padded(self, plane: np.ndarray) -> np.ndarray:
        padded = np.zeros((self._down * TILE, self._across * TILE), np.float32)
        padded[: self._shape[0], : self._shape[1]] = plane
        return padded

    def _cores(self, padded: np.ndarray) -> np.ndarray:
        """Each tile in the coordinates of the shared factors: (tile, rows x columns)."""
        short = self._rows.T @ padded.reshape(self._down, TILE, -1)
        cores = short.reshape(-1, TILE) @ self._columns
        cores = cores.reshape(self._down, self._rows.shape[1], self._across, -1).swapaxes(1, 2)
        return cores.reshape(self._down * self._across, -1)


@kernel
def _remove(
    residual: np.ndarray,
    clear: np.ndarray,
    patterns: np.ndarray,
    spreads: np.ndarray,
    scratch: np.ndarray,
    left: np.ndarray,
) -> None:
    """Project each tile on its patterns, a row of tiles at a time, and leave the rest in `left`."""
    height, width = residual.shape
    across, along = patterns.shape[2] // TILE, scratch[TILE]
    for band in range(patterns.shape[1] // TILE):
        top, rows = band * TILE, min(TILE, height - band * TILE)
        for y in range(rows):
            for x in range(width):
                left[top + y, x] = residual[top + y, x]
                scratch[y, x] = residual[top + y, x] * f32(clear[top + y, x])
        for rank in range(len(patterns)):
            widest = f32(0)
            for tile in range(across):
                widest = max(widest, spreads[band * across + tile, rank])
            if widest < SLIGHT:
                break
            along[:] = 0
            for y in range(rows):
                for x in range(width):
                    along[x] += scratch[y, x] * patterns[rank, top + y, x]
            for tile in range(across):
                own, spread = (
                    along[tile * TILE : (tile + 1) * TILE],
                    spreads[band * across + tile, rank],
                )
                total = 0.0
                for x in range(len(own)):
                    total += own[x]
                total *= spread * spread / (spread * spread + NOISE**2)
                own[:] = min(max(total, -REACH * spread), REACH * spread)
            for y in range(rows):
                for x in range(width):
                    left[top + y, x] -= along[x] * patterns[rank, top + y, x]
