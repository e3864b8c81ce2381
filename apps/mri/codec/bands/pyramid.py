"""Codes a volume's coefficients. Its tile means form a smaller volume, coded first the same way."""

import numpy as np

from mri.codec.bands.plain import PlainCoder
from mri.codec.bands.trellised import BandCoder
from mri.codec.entropy.integers import LARGEST
from mri.codec.entropy.stream import Stream
from mri.codec.transform.lapped import Transform, cosine_transform

MEANS_TILE = 2
NOTHING = np.zeros(0, np.float32)  # what a reader passes for coefficients


class Pyramid:
    """Codes the volumes of one series in turn; each gives the next its contexts."""

    def __init__(self, transform: Transform, *, plain: bool) -> None:
        self.transform = transform
        self.bands = PlainCoder(transform) if plain else BandCoder(transform)
        self.upper: Pyramid | None = None
        if transform.size // np.prod(transform.tile) > self.bands.few_means:
            tile = tuple(min(MEANS_TILE, tiles) for tiles in transform.grid)
            self.upper = Pyramid(cosine_transform(tile, transform.grid), plain=plain)

    def code(self, stream: Stream, coefficients: np.ndarray, scale: float) -> np.ndarray:
        """The levels of `coefficients` times `scale`."""
        grid = self.transform.grid
        exact = np.zeros(grid) if stream.reading else self.transform.means(coefficients)
        if self.upper is None:
            halves = np.rint(exact * (scale / 2)).clip(-LARGEST, LARGEST)
            means = 2 * stream.numbers(halves, 32).reshape(grid)
        else:
            upper = NOTHING if stream.reading else self.upper.transform.analyse(exact)
            gain = self.transform.mean_gain
            levels = self.upper.code(stream, upper, scale * gain)
            means = self.upper.transform.synthesise(levels) / np.float32(gain)
        return self.bands.code(stream, coefficients, scale, means.astype(np.float32))
