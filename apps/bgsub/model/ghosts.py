"""Telling an object that has come from one that has gone.

Both differ from the background. But an object's outline is drawn in the frame, a ghost's in the
background, and a patch of light or shade has none.
"""

import cv2
import numpy as np

from bgsub.model.filters import as_mask, grow
from bgsub.model.kernels import f32, kernel

MARGIN = 1.5  # how much stronger the outline must be in the background than in the frame
FADING = 3.0  # against the margin: a change beyond the outline of half that within it
BAND = 2  # pixels on each side of an outline that are compared
LEAST_OUTLINE = 6  # pixels
LOOSE = 1.5  # a ghost borders on this much more background than moving foreground


def find_ghosts(
    image: np.ndarray,
    background: np.ndarray,
    changed: np.ndarray,
    still: np.ndarray,
    margins: np.ndarray,
    *,
    lighting: bool,
) -> np.ndarray:
    """The blobs, changed and now still, that are ghosts or, with `lighting`, patches of light."""
    resting = changed & still
    count, labels = cv2.connectedComponents(resting)
    outline = np.flatnonzero(resting.view(bool) & grow(1 - changed, 1).view(bool))
    # Part of an object that still moves has an outline too, where it matches what it hides.
    loose = labels.take(np.flatnonzero(resting.view(bool) & grow(changed - resting, 1).view(bool)))
    least = np.maximum(LOOSE * np.bincount(loose, minlength=count), LEAST_OUTLINE)
    whole = np.bincount(labels.take(outline), minlength=count) >= least
    outline = outline[whole[labels.take(outline)]]
    if not len(outline):
        return np.zeros_like(changed)

    contrasts = np.zeros((4, len(outline)), np.float32)
    _contrasts(image, background, changed, resting, outline, contrasts)
    now, before, within, beyond = contrasts
    owners, margin = labels.take(outline), margins.take(outline)
    ghostly = np.bincount(owners, before - margin * now, count) > 0
    if lighting:
        ghostly |= np.bincount(owners, FADING * beyond - margin * within, count) > 0
    return as_mask(ghostly[labels]) if ghostly.any() else np.zeros_like(changed)


@kernel
def _contrasts(
    image: np.ndarray,
    background: np.ndarray,
    changed: np.ndarray,
    resting: np.ndarray,
    outline: np.ndarray,
    contrasts: np.ndarray,
) -> None:
    """Add four rows for the pixels of an outline, from the means of the bands on its two sides.

    They are the step across it in the image and in the background, and the change within it and
    beyond it.
    """
    height, width = changed.shape
    for i in range(len(outline)):
        y, x = divmod(outline[i], width)
        for channel in range(len(image)):
            inner = now = before = outer = outside = was_outside = f32(0)
            for row in range(max(y - BAND, 0), min(y + BAND + 1, height)):
                for column in range(max(x - BAND, 0), min(x + BAND + 1, width)):
                    within, beyond = f32(resting[row, column]), f32(changed[row, column] == 0)
                    inner, outer = inner + within, outer + beyond
                    now += within * image[channel, row, column]
                    before += within * background[channel, row, column]
                    outside += beyond * image[channel, row, column]
                    was_outside += beyond * background[channel, row, column]
            contrasts[0, i] += abs(now / inner - outside / outer)
            contrasts[1, i] += abs(before / inner - outside / outer)
            contrasts[2, i] += abs(now - before) / inner
            contrasts[3, i] += abs(outside - was_outside) / outer
