"""What is left of a frame for scoring, once the harmless differences are taken out."""

import numpy as np

from bgsub.model.filters import lattice, middle
from bgsub.model.kernels import f32, inlined, kernel, pixelwise

RESAMPLED = 0.25  # share of the step to a neighbour by which a warp can change a pixel
DARKER, LIGHTER = 0.4, 20.0  # share and levels of luma, within which chroma changes along with it
COARSEST = 8.0  # levels squared: the most that a codec adds to chroma's variance


def excuse_warp(image: np.ndarray, expected: np.ndarray) -> np.ndarray:
    """A frame, less what a warp of it or of the model could have done to fine lines."""
    excused = image.copy()
    _excuse(image, expected, excused)
    return excused


def powers_of(image: np.ndarray, expected: np.ndarray, residual: np.ndarray) -> np.ndarray:
    """Squares of the luma's `residual` and, if the image has any, of its chroma's."""
    powers = np.empty_like(image[:2])
    _square(image, expected, residual, powers)
    return powers


def coarseness_of(powers: np.ndarray, noise: np.ndarray, clear: np.ndarray) -> float:
    """The variance that chroma has gained all over, as when a codec changes its quality."""
    if len(powers) == 1:
        return 0.0
    return min(middle((lattice(powers[1]) - lattice(noise[1])) * lattice(clear)), COARSEST)


@kernel
def _excuse(image: np.ndarray, expected: np.ndarray, excused: np.ndarray) -> None:
    channels, height, width = image.shape
    for c in range(channels):
        for y in range(height - 2):
            for x in range(width - 2):
                bound = f32(RESAMPLED) * max(
                    _steepness(image[c], y, x), _steepness(expected[c], y, x)
                )
                difference = image[c, y + 1, x + 1] - expected[c, y + 1, x + 1]
                excused[c, y + 1, x + 1] -= min(max(difference, -bound), bound)


@inlined
def _steepness(plane: np.ndarray, top: int, left: int) -> float:
    """The largest step from the middle of a 3x3 square to a neighbour."""
    own = plane[top + 1, left + 1]
    across = max(abs(plane[top + 1, left] - own), abs(plane[top + 1, left + 2] - own))
    return max(across, abs(plane[top, left + 1] - own), abs(plane[top + 2, left + 1] - own))


@pixelwise
def _square(
    image: np.ndarray, expected: np.ndarray, residual: np.ndarray, powers: np.ndarray
) -> None:
    for i in range(len(residual)):
        powers[0, i] = residual[i] * residual[i]
    if len(image) > 1:
        for i in range(len(residual)):
            luma = expected[0, i]
            lighter = min(max(image[0, i] - luma, f32(-DARKER) * luma), f32(LIGHTER))
            gain = f32(1) + lighter / (luma + f32(16))
            cb, cr = image[1, i] - gain * expected[1, i], image[2, i] - gain * expected[2, i]
            powers[1, i] = cb * cb + cr * cr
