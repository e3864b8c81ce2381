"""The background at the source's own size."""

import cv2
import numpy as np

from bgsub.model.grid import Grid
from bgsub.model.tuning import SURE_CHANGE


class Plate:
    """Recent source pixels that showed the background. They lend the model their fine detail."""

    def __init__(self, grid: Grid, luma: np.ndarray) -> None:
        self._grid = grid
        self.luma = luma.copy()

    def refresh(self, luma: np.ndarray, background: np.ndarray) -> None:
        """Take those pixels of a frame that agree with the `background` image."""
        agree = self._agreement(luma, background)
        cv2.copyTo(luma, self._grid.enlarge_plane(agree), self.luma)

    def render(self, background: np.ndarray) -> np.ndarray:
        """The `background` image as BGR, at the source's size."""
        grid = self._grid
        luma, cb, cr = (grid.enlarge_plane(plane) for plane in background)
        detail = self.luma - grid.enlarge_plane(grid.shrink_plane(self.luma).astype(np.float32))
        luma = luma + detail * grid.enlarge_plane(self._agreement(self.luma, background))
        levels = np.clip(np.dstack([luma, cr + 128, cb + 128]).round(), 0, 255).astype(np.uint8)
        return cv2.cvtColor(levels, cv2.COLOR_YCrCb2BGR)

    def _agreement(self, luma: np.ndarray, background: np.ndarray) -> np.ndarray:
        near = np.abs(self._grid.shrink_plane(luma) - background[0]) < SURE_CHANGE
        return cv2.erode(near.view(np.uint8), np.ones((3, 3), np.uint8))
