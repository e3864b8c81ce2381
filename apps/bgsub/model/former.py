"""The background that stood where something was absorbed.

A dark leg before a patch of light floor has its outline in the background, just as a ghost does. If
it is absorbed, the floor then looks like an object, and only the memory of it can tell otherwise.
"""

import numpy as np

from bgsub.model.filters import as_mask
from bgsub.model.light import Light
from bgsub.model.storage import Arrays, take

LEAST_STAY = 1.0  # seconds; what is replaced sooner was never the background
LONGEST_STAY = 60.0  # no stay counts for more, so that a lasting change is remembered in its turn
ALIKE = 12.0  # levels, in each channel


class Former:
    """For each pixel, the one of its replaced means that had stood longest."""

    def __init__(self, mean: np.ndarray) -> None:
        self._mean = np.zeros_like(mean)
        self._stay = np.zeros_like(mean[0])  # seconds; 0 where nothing is remembered
        self._replaced = np.zeros_like(mean[0])  # when the present mean came

    def arrays(self, light: Light) -> Arrays:
        """Nothing, until something has been replaced."""
        if not self._replaced.any():
            return {}
        return {"former": light.on(self._mean), "stay": self._stay, "replaced": self._replaced}

    def restore(self, arrays: Arrays) -> None:
        if "former" in arrays:
            self._mean = take(arrays, "former", self._mean)
            self._stay = take(arrays, "stay", self._stay)
            self._replaced = take(arrays, "replaced", self._replaced)

    def keep(self, mean: np.ndarray, where: np.ndarray, now: float) -> None:
        """Note that these pixels of the `mean` are about to be replaced."""
        rows, columns = np.divmod(np.flatnonzero(where.view(bool)), where.shape[1])
        stay = np.minimum(now - self._replaced[rows, columns], LONGEST_STAY)
        self._replaced[rows, columns] = now
        longer = stay >= np.maximum(self._stay[rows, columns], LEAST_STAY)
        rows, columns = rows[longer], columns[longer]
        self._stay[rows, columns] = stay[longer]
        self._mean[:, rows, columns] = mean[:, rows, columns]

    def seen_in(self, image: np.ndarray, light: Light, where: np.ndarray) -> np.ndarray:
        """The mask of those pixels of `where` at which a frame shows the former background."""
        known = where & as_mask(self._stay > 0)
        if known.any():
            known &= as_mask(np.abs(image - light.on(self._mean)).max(axis=0) < ALIKE)
        return known
