"""The paper's method with nothing around it, as a baseline for masks.py.

One Tucker model of whole grey frames starts from the first 15, and takes in each later frame.
Foreground is what its reconstruction misses by a fixed threshold, median-filtered.
"""

import cv2
import numpy as np

import accel

INITIAL_FRAMES = 15
RANKS = (48, 48, 4)
FORGETTING = 0.98
THRESHOLD = 25  # levels
MEDIAN = 5
WIDTH = 200  # frames are shrunk to at most this
BLOCK = 5  # frames in one update


class PlainTensor:
    def __init__(self, first_frames: list[np.ndarray]) -> None:
        tensor = np.stack([_slice_of(frame) for frame in first_frames], axis=-1)
        mean = tensor.mean(axis=-1)
        ranks = tuple(map(min, RANKS, tensor.shape))
        core, factors = accel.rhosvd(tensor - mean[..., None], ranks=ranks, seed=0)
        self._model = accel.IncrementalTucker(core, factors, FORGETTING, mean=mean)
        self._skipped = len(first_frames)
        self._waiting: list[np.ndarray] = []

    def apply(self, frame: np.ndarray) -> np.ndarray:
        """The mask of the next frame, counting from the first of `first_frames`."""
        grey = _slice_of(frame)
        missed = np.abs(grey - self._model.reconstruct(grey)) > THRESHOLD
        if self._skipped:
            self._skipped -= 1
        else:
            self._waiting.append(grey)
        if len(self._waiting) == BLOCK:
            self._model.update(np.stack(self._waiting, axis=-1))
            self._waiting.clear()
        mask = cv2.medianBlur(missed.astype(np.uint8) * np.uint8(255), MEDIAN)
        return cv2.resize(mask, frame.shape[1::-1])


def _slice_of(frame: np.ndarray) -> np.ndarray:
    grey = frame if frame.ndim == 2 else cv2.cvtColor(frame, cv2.COLOR_BGR2GRAY)
    scale = min(1.0, WIDTH / grey.shape[1])
    small = cv2.resize(grey, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
    return small.astype(np.float32)
