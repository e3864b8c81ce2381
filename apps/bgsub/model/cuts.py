"""Noticing that the background no longer describes what the camera sees."""

import cv2
import numpy as np

from bgsub.model import tuning
from bgsub.model.background import Background
from bgsub.model.grid import NEUTRAL


def is_another_scene(background: Background, sample: np.ndarray, misfit: float) -> bool:
    """Whether a sample, just compared and aligned with that `misfit`, shows another place, no
    light, or a switch to or from infrared. Objects leave some of the scene as it was."""
    gain = float(background.light[0, 0])
    if background.unlike > tuning.UNLIKE and misfit > tuning.LOST:
        return True
    # Where the background has no large features, as on open water, its gain means nothing.
    plausible = 1 / tuning.LIGHT_RANGE < gain < tuning.LIGHT_RANGE
    if not plausible and cv2.blur(background.mean[0], (15, 15)).std() > tuning.SURE_CHANGE / 2:
        return True
    if background.unlike <= tuning.STIRRED:
        return False
    colours = gain * _colour_of(background.mean, 0), _colour_of(sample, NEUTRAL)
    return max(colours) > max(tuning.COLOUR, tuning.LIGHT_RANGE * min(colours))


def _colour_of(planes: np.ndarray, neutral: int) -> float:
    """The size of the chroma in most parts of a picture, with its noise averaged out."""
    cb, cr = (cv2.blur(plane[::4], (15, 1))[:, ::8] - np.float32(neutral) for plane in planes[1:])
    sizes = np.sort(np.abs(cb) + np.abs(cr), axis=None)
    return float(sizes[len(sizes) * 3 // 5])


class CutWatch:
    """Decides when frames of another scene amount to a cut.

    After a sudden change, frames are in doubt for a moment: their masks are empty and they teach
    nothing, so a flash loses nothing. A change that came slowly must also come to rest, since a
    crowd or a fast pan does not.
    """

    def __init__(self) -> None:
        self.in_doubt = False
        self._alike = True  # whether the last frame was mostly as expected
        self._seconds, self._begun = 0.0, False

    def is_cut(
        self, other: bool, unlike: float, luma: np.ndarray, last_luma: np.ndarray, seconds: float
    ) -> bool:
        """Take a frame: whether it is of an`other` scene, and the share of it that is `unlike`."""
        alike, self._alike = self._alike, unlike < tuning.UNLIKE / 2 and not other
        # A first frame that is the background itself does not show that the camera is at rest.
        self._alike &= self._begun or unlike > 0
        self._begun = True
        if not other:
            self.in_doubt, self._seconds = False, 0.0
            return False
        if self.in_doubt:
            self._seconds += seconds
            return self._seconds >= tuning.CONFIRM_SECONDS
        self.in_doubt = alike
        change = cv2.norm(cv2.blur(luma, (5, 5)), cv2.blur(last_luma, (5, 5)), cv2.NORM_L1)
        resting = not alike and change < tuning.FAINT * luma.size
        self._seconds = self._seconds + seconds if resting else 0.0
        return self._seconds >= tuning.SETTLE_SECONDS
