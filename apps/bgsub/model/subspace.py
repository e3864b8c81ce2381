"""The ways in which each tile of the background changes: light, sway, ripples, shake.

Luma, less its running mean, is a tensor of (tile, time, row, column). `accel.rhosvd` decomposes the
liveliest tiles of the first frames, on the chosen device, into row and column factors that all
tiles share, and `accel.IncrementalTucker` updates them. In their coordinates each tile has its own
subspace along time. The tile's mean and its two slopes join that, for a gain and a small shift.

Foreground is missing data: a frame is fitted by reweighted least squares on the other pixels, and
that fit stands in for the foreground when the frame is learnt.
"""

import numpy as np

import accel
from accel.devices import Device
from accel.streaming.batched import IncrementalSubspaces
from bgsub.model.kernels import f32, inlined, kernel
from bgsub.model.storage import Arrays, take
from bgsub.model.tuning import (
    DECOMPOSED_TILES,
    HIDDEN_WEIGHT,
    LEAST_SPREAD,
    LOCAL_GAIN,
    LOCAL_SHIFT,
    OUTLIER,
)
from bgsub.settings import TILE, Settings

BLOCK = 8  # frames in one incremental update
TRACE = 0.02  # of the background, added so that the factors are sensible when nothing moves
AREA = TILE * TILE
HALF = AREA // 2
FIXED = 3  # directions that come from the mean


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
        count = self._down * self._across
        self._local = IncrementalSubspaces(
            count, rows * columns, max(time, 1), self._settings.forgetting
        )
        self._patterns = np.zeros((count, time, AREA), np.float32)
        if self._shared is not None:
            self._waiting = []

    def explain(
        self,
        luma: np.ndarray,
        expected: np.ndarray,
        noise: np.ndarray,
        hidden: np.ndarray,
        tiles: np.ndarray,
    ) -> np.ndarray:
        """How much of `luma - expected` the background accounts for, in the marked `tiles`."""
        explained = np.zeros_like(expected)
        if rank := self._settings.ranks[2]:
            scratch = np.empty((FIXED + rank + 4, AREA), np.float32)
            system = np.empty((FIXED + rank, FIXED + rank + 1))
            model = self._patterns, self._local.spreads
            _explain(luma, expected, noise, hidden, tiles, *model, scratch, system, explained)
        return explained

    def learn(self, residual: np.ndarray, background: np.ndarray) -> None:
        """Take a luma residual without foreground. Factors change once a block is full."""
        if not self._settings.ranks[2]:
            return
        self._waiting.append(self._tiles(residual))
        if len(self._waiting) < (BLOCK if self._shared else self._settings.initial_frames):
            return
        tensor, self._waiting = np.stack(self._waiting, axis=1), []  # (tile, time, row, column)
        energies = np.einsum("atij,atij->a", tensor, tensor) / tensor.shape[1]
        count = DECOMPOSED_TILES // BLOCK if self._shared else DECOMPOSED_TILES
        liveliest = np.argsort(-energies, kind="stable")[:count]
        slices = tensor[liveliest] + TRACE * self._tiles(background)[liveliest, None]
        slices = np.ascontiguousarray(slices.transpose(2, 3, 1, 0)).reshape(TILE, TILE, -1)
        if self._shared is None:
            self._start(slices)
        else:
            self._shared.update(slices)
            self._adopt(self._shared)
        # A tile that changes by under two levels has nothing to teach, and is most of most scenes.
        lively = np.flatnonzero(energies > 4 * AREA)
        self._local.update(self._rows_and_columns(tensor[lively]), lively)
        self._draw_patterns(lively)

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
        self._draw_patterns(np.arange(len(spreads)))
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

    def _draw_patterns(self, tiles: np.ndarray) -> None:
        """Lay these tiles' directions out in pixels, the even rows first."""
        both = np.kron(np.vstack([self._rows[::2], self._rows[1::2]]), self._columns)
        directions = self._local.directions[tiles]
        patterns = directions.reshape(-1, both.shape[1]) @ both.T
        self._patterns[tiles] = patterns.reshape(*directions.shape[:2], AREA)

    def _rows_and_columns(self, tensor: np.ndarray) -> np.ndarray:
        """(tile, time, row, column) in the shared factors' coordinates: (tile, time, core)."""
        count, time = tensor.shape[:2]
        both = np.kron(self._rows, self._columns)
        return (tensor.reshape(-1, AREA) @ both).reshape(count, time, both.shape[1])

    def _tiles(self, plane: np.ndarray) -> np.ndarray:
        padded = np.zeros((self._down * TILE, self._across * TILE), np.float32)
        padded[: self._shape[0], : self._shape[1]] = plane
        tiles = padded.reshape(self._down, TILE, self._across, TILE).swapaxes(1, 2)
        return tiles.reshape(-1, TILE, TILE)


@kernel
def _explain(
    luma: np.ndarray,
    expected: np.ndarray,
    noise: np.ndarray,
    hidden: np.ndarray,
    tiles: np.ndarray,
    patterns: np.ndarray,
    spreads: np.ndarray,
    scratch: np.ndarray,
    system: np.ndarray,
    explained: np.ndarray,
) -> None:
    """Fit each marked tile: roughly to its even rows, and then without outliers to its odd ones.

    Directions are scaled by their usual size, so the prior is 1.
    """
    height, width = luma.shape
    basis, change, trust, weights, fit = scratch[4:], scratch[0], scratch[1], scratch[2], scratch[3]
    gain, across, down = basis[0], basis[1], basis[2]
    for tile in range(tiles.size):
        if not tiles.flat[tile]:
            continue
        top, left = tile // tiles.shape[1] * TILE, tile % tiles.shape[1] * TILE
        rows, columns = min(TILE, height - top), min(TILE, width - left)
        if rows * columns < AREA:
            scratch[: 4 + FIXED] = 0
        level = f32(0)
        # Unsigned indices need no check for counting from the end.
        first, last = np.uintp(left), np.uintp(width - 1)
        for y in range(rows):
            row, start = top + y, _start_of(y)
            now, here, covered, noisy = luma[row], expected[row], hidden[row], noise[row]
            above, below = expected[max(row - 1, 0)], expected[min(row + 1, height - 1)]
            before = here[max(left - 1, 0)]
            for x in range(columns):
                at, to = first + np.uintp(x), start + np.uintp(x)
                after = here[min(at + np.uintp(1), last)]
                change[to] = f32(now[at]) - here[at]
                trust[to] = f32(1) - f32(1 - HIDDEN_WEIGHT) * f32(covered[at])
                gain[to] = f32(LOCAL_GAIN) * here[at]
                across[to] = f32(LOCAL_SHIFT / 2) * (after - before)
                down[to] = f32(LOCAL_SHIFT / 2) * (below[at] - above[at])
                level, before = level + noisy[at], here[at]
        scale = f32(OUTLIER) * (level / f32(rows * columns) + f32(1))
        count = FIXED
        while count < len(basis) and spreads[tile, count - FIXED] > LEAST_SPREAD:
            for i in range(AREA):
                basis[count, i] = patterns[tile, count - FIXED, i] * spreads[tile, count - FIXED]
            count += 1
        fit[:] = 0
        for half, tolerance in ((0, f32(4)), (HALF, f32(1))):
            reach, part = (tolerance * scale) ** 2, np.uintp(half)
            for i in range(HALF):
                at = part + np.uintp(i)
                error = change[at] - fit[at]
                weights[i] = f32(2) * trust[at] * reach / (reach + error**2) / scale**2
            _solve(basis, count, change, part, weights, fit, system)
        for y in range(rows):
            for x in range(columns):
                explained[top + y, np.uintp(left + x)] = fit[_start_of(y) + np.uintp(x)]


@inlined
def _start_of(y: int) -> np.uintp:
    return np.uintp((y & 1) * HALF + (y >> 1) * TILE)


@inlined
def _solve(
    basis: np.ndarray,
    count: int,
    change: np.ndarray,
    part: np.uintp,
    weights: np.ndarray,
    fit: np.ndarray,
    system: np.ndarray,
) -> None:
    """Weighted ridge regression of half of `change`, from `part` on, on the first `count` of
    `basis`. It fills the whole of `fit`."""
    for row in range(count):
        for i in range(HALF):
            fit[i] = weights[i] * basis[row, part + np.uintp(i)]
        for column in range(row, count + 1):
            other, total = basis[column] if column < count else change, f32(0)
            for i in range(HALF):
                total += fit[i] * other[part + np.uintp(i)]
            system[row, column] = total + (row == column)
    for pivot in range(count):
        for row in range(pivot + 1, count):
            share = system[pivot, row] / system[pivot, pivot]
            for column in range(row, count + 1):
                system[row, column] -= share * system[pivot, column]
    fit[:] = 0
    for row in range(count - 1, -1, -1):
        for column in range(row + 1, count):
            system[row, count] -= system[row, column] * system[column, count]
        system[row, count] /= system[row, row]
        amount = f32(system[row, count])
        for i in range(AREA):
            fit[i] += amount * basis[row, i]
