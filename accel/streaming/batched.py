"""Many small subspaces at once, by incremental SVD over a batch axis."""

import numpy as np
from numpy.typing import NDArray

Array = NDArray[np.float32]


class IncrementalSubspaces:
    """The leading singular vectors of each of `count` streams of vectors, already centred.

    Args:
        count: How many streams.
        length: The length of each vector.
        rank: How many directions to keep.
        forgetting: In (0, 1]. Each vector is weighted by this to the power of its age.

    Attributes:
        directions: (count, rank, length). Orthonormal rows, or zeros where a stream has fewer.
        spreads: (count, rank). The root mean square of each stream along each direction.
        weight: The total weight of the vectors so far.
    """

    def __init__(self, count: int, length: int, rank: int, forgetting: float = 1.0) -> None:
        if not 0 < forgetting <= 1:
            raise ValueError(f"forgetting must be above 0 and at most 1, not {forgetting}")
        if not 1 <= rank <= length:
            raise ValueError(f"the rank must be from 1 to the length, {length}; got {rank}")
        self.forgetting = forgetting
        self.directions: Array = np.zeros((count, rank, length), np.float32)
        self.spreads: Array = np.zeros((count, rank), np.float32)
        self.weight = 0.0

    def update(self, vectors: Array, streams: NDArray[np.intp] | slice = slice(None)) -> None:
        """Add (streams, new, length) vectors, oldest first. Any other stream gains zeros."""
        new, rank = vectors.shape[1], self.spreads.shape[1]
        ages = self.forgetting ** np.arange(new - 1, -1, -1.0)
        old_weight = self.weight * self.forgetting**new
        self.weight = old_weight + float(ages.sum())
        self.spreads *= np.float32(np.sqrt(old_weight / self.weight))
        known = self.directions[streams] * self.spreads[streams, :, None]
        rows = np.concatenate([known, vectors * np.sqrt(ages / self.weight)[:, None]], axis=1)
        # The SVD of a few long rows, from their small Gram matrix, in float64.
        values, mixes = np.linalg.eigh(rows @ rows.swapaxes(1, 2))
        values, mixes = values[:, : -rank - 1 : -1], mixes[:, :, : -rank - 1 : -1]
        real = values > 1e-12 * values[:, :1]
        spreads = np.sqrt(np.where(real, values, 1))
        directions = (mixes * (real / spreads)[:, None]).swapaxes(1, 2) @ rows
        self.directions[streams] = directions
        self.spreads[streams] = spreads * real
