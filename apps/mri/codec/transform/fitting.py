"""Factors from `accel.rhosvd`: one call for each chunk of a series, on a sample of it."""

import math
import threading

import numpy as np

import accel
from mri.codec.transform.factors import Factor

_TIME_SAMPLES = 1 << 20


class Fitter:
    """A device, which serves the encoder's threads one at a time."""

    def __init__(self, device: str | accel.Device) -> None:
        self._device, self._lock = accel.open_device(device), threading.Lock()

    def decompose(self, tensor: np.ndarray, ranks: tuple[int, ...]) -> accel.Tucker:
        with self._lock:
            return accel.rhosvd(tensor, ranks, seed=0, device=self._device)

    def time_factor(self, values: np.ndarray, step: float) -> Factor:
        """All of its columns, each rounded to suit the norm of its component."""
        series = values.reshape(len(values), -1)
        count = min(series.shape[1], _TIME_SAMPLES // len(values), 128**2)
        picks = np.random.default_rng(0).choice(series.shape[1], count, replace=False)
        side = math.isqrt(count)  # the samples lie along two short axes, whose factors are cheap
        tensor = series[:, np.sort(picks[: side * side])].T.reshape(side, side, -1)
        core, factors = self.decompose(tensor, tensor.shape)
        norms = np.sqrt(np.square(core, dtype=np.float64).mean((0, 1)) * series.shape[1])
        return Factor.near(factors[2], step / (norms + step))
