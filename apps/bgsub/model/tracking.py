"""Following the camera from frame to frame, and deciding when the model should move with it.

A shake leaves the model where it is, and each frame is warped back to it. After a long move, or a
short one that lasts, the model turns to the new view instead.
"""

import numpy as np

from bgsub.model import camera
from bgsub.model.camera import IDENTITY
from bgsub.model.landmarks import SLIGHT, Landmarks

STEADY_SECONDS = 1.0  # after which the model follows a camera that has moved and stopped
TRUSTED = 0.5  # match that a view needs to move an established model


class Tracker:
    """Where the camera points.

    Attributes:
        view: Takes the model's pixels to the last frame's.
        match: 1 or more if the background's edges were all found there, 0 or less if none was.
    """

    def __init__(self, luma: np.ndarray) -> None:
        self.view = IDENTITY
        self.match = 1.0
        self._shape = luma.shape
        self._guess = IDENTITY  # at the next frame's view
        self._steady = (IDENTITY, 0.0)  # a view, and the time at which it was first held
        self.renew(luma)

    @property
    def has_moved(self) -> bool:
        return self.view is not IDENTITY

    def renew(self, luma: np.ndarray) -> None:
        """Track by the edges of this background from now on."""
        self._landmarks = Landmarks(luma)

    def search(self, luma: np.ndarray) -> np.ndarray:
        """The likeliest view of a frame, for `follow` to take."""
        view, self.match = self._landmarks.match(luma, self._guess)
        return view

    def is_dubious(self, view: np.ndarray) -> bool:
        """Whether this view would set a still camera moving, on less than a good match."""
        return not self.has_moved and view is not IDENTITY and self.match < 1

    def follow(self, view: np.ndarray, seconds: float, *, young: bool) -> np.ndarray | None:
        """Take a frame's view. If the model must turn, return the view to turn it by."""
        last = self.view
        if self.match > 0 or view is not IDENTITY:
            self.view = view
        self._guess = view = self.view
        # Moving an established model by a wrong view would do lasting harm.
        trusted = young or self.match > TRUSTED
        if (trusted and camera.has_drifted(view, self._shape)) or self._has_settled_aside(seconds):
            self._guess, self.view = view @ camera.inverse(last), IDENTITY  # a pan goes on
            return view
        return None

    def _has_settled_aside(self, seconds: float) -> bool:
        held, since = self._steady
        if self.has_moved and self.match > 0:
            step = self.view @ camera.inverse(held)
            if camera.displacement(step, self._shape) <= SLIGHT:
                return seconds - since > STEADY_SECONDS
        self._steady = (self.view, seconds)
        return False
