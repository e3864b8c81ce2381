"""Noticing that the background no longer describes what the camera sees.

After a cut or a switch to infrared, frames are in doubt for 0.2 s: their masks are empty and they
teach nothing, so a flash loses nothing. Then a new scene begins. So it does when a saved model or a
picture shows another place, and when most of the frame has changed slowly and come to rest.
"""

from collections import deque
from itertools import pairwise

import cv2
import numpy as np

from bgsub.model.filters import lattice, middle, smooth

JUMP = 0.4  # rise, between two frames, in the share of the frame that differs
ABRUPT = 2.0  # times the change between the two frames before
FLOOD = 0.8  # share of the frame that differs
UNLIKE = 4.0  # levels by which the typical pixel differs, once the edges are no longer found
CONFIRM = 0.2  # seconds; a flash is over sooner
SETTLE = 0.5  # seconds for which a flooded frame must be still
STILL = 3.0  # levels: mean change between frames
COLOUR = 2.5  # levels: size of chroma at the typical pixel of a picture that has colour
COLOUR_JUMP = 4.0  # times, between two frames


def _differs(luma: np.ndarray, expected: np.ndarray) -> bool:
    return middle(np.abs(smooth(luma - expected, 2)[::4, ::4])) > UNLIKE


def _colour_of(image: np.ndarray) -> float:
    if len(image) == 1:
        return 0.0
    return middle(np.abs(lattice(image[1])) + np.abs(lattice(image[2])), 0.6)


class CutWatch:
    """Watches for a cut, a switch to infrared, or a new scene that came in gradually.

    Args:
        given: A background that no frame has borne out yet, such as a saved one.
    """

    def __init__(self, given: np.ndarray | None = None) -> None:
        self._share = 0.0
        self._unproven = given is not None
        self._colour = None if given is None else _colour_of(given)
        self._matched = self._ever_matched = False
        self._doubted: float | None = None
        self._settled = 0.0
        self._recent: deque[np.ndarray] = deque(maxlen=3)
        self._thumb: np.ndarray | None = None

    @property
    def in_doubt(self) -> bool:
        """Whether the last frame may be of another scene, and so should teach nothing."""
        return self._doubted is not None

    def is_cut(
        self,
        image: np.ndarray,
        expected: np.ndarray,
        share: float,
        match: float,
        seconds: float,
    ) -> bool:
        """A `share` of the frame differs from the `expected` luma. `match` is the tracker's."""
        colour = _colour_of(image)
        last_colour = colour if self._colour is None else self._colour
        weaker, stronger = sorted((colour, last_colour))
        self._recent.append(image[0])
        unlike = share > self._share + JUMP or (self._matched and match <= 0)
        if self._unproven:
            sudden = share >= FLOOD or (match <= 0 and _differs(image[0], expected))
        else:
            sudden = unlike and (self.in_doubt or self._is_abrupt())
        if sudden or stronger > max(COLOUR, COLOUR_JUMP * weaker):
            self._doubted = 0.0 if self._doubted is None else self._doubted + seconds
            return self._doubted >= CONFIRM
        self._share, self._colour, self._matched, self._doubted = share, colour, match >= 1, None
        self._unproven = False

        self._ever_matched |= match >= 1
        lost = self._ever_matched and match <= 0 and _differs(image[0], expected)
        if share < FLOOD and not lost:
            self._settled, self._thumb = 0.0, None
            return False
        thumb = cv2.resize(image[0], (32, 24), interpolation=cv2.INTER_AREA)
        if self._thumb is not None and cv2.absdiff(thumb, self._thumb).mean() < STILL:
            self._settled += seconds
        else:
            self._settled, self._thumb = 0.0, thumb
        return self._settled >= SETTLE

    def _is_abrupt(self) -> bool:
        steps = [cv2.norm(a, b, cv2.NORM_L1) for a, b in pairwise(self._recent)]
        return len(steps) == 2 and steps[1] > ABRUPT * steps[0]
