"""Foreground masks, one frame at a time."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable
from dataclasses import asdict
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from accel.devices import Device, open_device
from bgsub.features.hints import Learned
from bgsub.model import network, scouting, storage
from bgsub.model.background import Background
from bgsub.model.grid import NEUTRAL, Grid, as_image
from bgsub.model.plate import Plate
from bgsub.model.scene import Scene, cover_of
from bgsub.planes import Planes
from bgsub.settings import Settings
from bgsub.tracking.blobs import drop_small

PLATE_SECONDS = 2.0  # between renewals of the background's fine detail
OPENCV_ARGUMENTS = {
    "history": "hold, the seconds for which an object that has stopped stays foreground",
    "varThreshold": "sensitivity, which finds more as it rises from 1",
    "dist2Threshold": "sensitivity, which finds more as it rises from 1",
    "detectShadows": "nothing: shadows count as background, and masks hold only 0 and 255",
}


class Subtractor:
    """A model of one camera's background, which gives each frame's foreground.

    Args:
        fps: Frames a second, by which `apply` tells the time.
        device: Where the initial factors are found or, on an integer FPGA core, where the network
            runs; a name or the result of `accel.open_device`.
        roi: A grey or BGR image of the frame's size. Only where it is not zero is watched.
        background: A BGR or grey picture of the empty scene, to start from.
        settings: The fields of `Settings`.

    Attributes:
        cut: Whether the last frame began a new scene.
    """

    def __init__(
        self,
        *opencv: object,
        fps: float = 25,
        device: str | Device = "cpu",
        roi: np.ndarray | None = None,
        background: np.ndarray | None = None,
        **settings: Any,
    ) -> None:
        if opencv:
            raise TypeError(
                f"Subtractor takes keywords only: fps={opencv[0]} for a frame rate, or in place "
                f"of OpenCV's history, {OPENCV_ARGUMENTS['history']}"
            )
        for name in OPENCV_ARGUMENTS.keys() & settings.keys():
            raise TypeError(f"in place of OpenCV's {name}, give {OPENCV_ARGUMENTS[name]}")
        if not 0 < fps < math.inf:
            raise ValueError(f"fps must be above 0 and finite; got {fps}")
        if roi is not None and np.ndim(roi) not in (2, 3):
            raise ValueError(f"roi must be a grey or BGR image, as an array; got {roi!r:.40}")
        self.fps, self.cut = fps, False
        self.settings = Settings(**settings)
        opened = open_device(device)
        decomposer, decider = network.share_out(opened)
        self._begin = partial(Scene, settings=self.settings, device=decomposer, network=decider)
        self._roi = None if roi is None else _watched(roi)
        learned = self.settings.features == "learned"
        self._learned = Learned(self.settings, opened) if learned else None
        self._scene: Scene | None = None
        self._earlier: Scene | None = None  # the scene before the last cut, which may return
        self._grey = False  # whether the background came from a grey picture
        self._seconds: float | None = None  # of the last frame
        self._plate_age = math.inf
        if background is not None:
            planes = Planes.from_image(np.asarray(background))
            self._fix_size(planes, "the background picture")
            self._scene = self._scene_of(self._grid.shrink(planes))
            self._grey = not self._scene.background.mean[1:].any()

    def apply(
        self, frame: np.ndarray, fgmask: np.ndarray | None = None, learningRate: float = -1
    ) -> np.ndarray:
        """The 0/255 mask of a BGR or grey frame, from that frame and the ones before it.

        As in OpenCV, a `learningRate` of 0 freezes the model, 1 starts it afresh from this frame,
        and a negative one is automatic. One between is the share by which this frame moves the
        background's mean. An `fgmask` of the frame's size is filled in.
        """
        if not learningRate <= 1:
            raise ValueError(f"learningRate must be from 0 to 1, or negative; got {learningRate}")
        if fgmask is not None and not isinstance(fgmask, np.ndarray):
            raise TypeError(f"fgmask must be an array; for a rate, give learningRate={fgmask}")
        planes = Planes.from_image(np.asarray(frame))
        if learningRate == 1:
            self._scene = self._earlier = None
        seconds = 0.0 if self._seconds is None else self._seconds + 1 / self.fps
        mask = self.advance(planes, seconds, rate=learningRate if 0 <= learningRate < 1 else None)()
        if fgmask is not None and fgmask.shape == mask.shape:
            fgmask[:] = mask
        return mask

    def apply_planes(self, planes: Planes, seconds: float) -> np.ndarray:
        """As `apply`, for a decoder's planes and timestamp."""
        return self.advance(planes, seconds)()

    def scout(self, frames: Iterable[tuple[float, Planes]]) -> None:
        """Find a clean start in (seconds, planes) sampled across a file, before the first `apply`.

        A model that has a background already, from a picture or a saved file, keeps it.
        """
        if self._scene is not None:
            return
        times: list[float] = []
        samples = []
        for seconds, planes in frames:
            if not times:
                self._fix_size(planes, "the first frame")
            times.append(seconds)
            samples.append(self._shrink(planes))
        if samples:
            self._scene = scouting.survey(times, samples, self.settings.initial_frames, self._begin)

    def background(self) -> np.ndarray:
        """The scene without its foreground, as a BGR image of the frames' size."""
        expected = self._started().background.expected
        return self._plate.render(expected)

    getBackgroundImage = background

    def save(self, path: str | PathLike[str]) -> None:
        """Write the model to a file, which is whole or absent."""
        arrays = self._started().arrays() | {"plate": self._plate.luma}
        storage.write(Path(path), storage.Saved(self.fps, self.settings, arrays))

    @classmethod
    def load(cls, path: str | PathLike[str], **options: Any) -> Subtractor:
        """Read a saved model. `options` are those of the constructor, and override saved ones."""
        saved = storage.read(Path(path))
        model = cls(**{"fps": saved.fps, **asdict(saved.settings), **options})
        try:
            plate = saved.arrays["plate"]
            grid = Grid(plate.shape, saved.settings.detail)
            if plate.dtype != np.uint8 or plate.ndim != 2 or not plate.size:
                raise ValueError("the plate is no picture")
            scene = model._begin(Background.from_arrays(saved.arrays, grid.shape))
            scene.restore(saved.arrays)
        except (LookupError, ValueError, ZeroDivisionError, cv2.error):
            raise storage.damaged(Path(path)) from None
        model._fix_size(Planes(plate), "the saved model")
        if model._grid.shape != grid.shape:  # at another detail, only the picture carries over
            picture = Plate(grid, plate).render(scene.background.expected)
            scene = model._scene_of(model._shrink(Planes.from_image(picture)))
        model._scene, model._grey = scene, not scene.background.mean[1:].any()
        return model

    def advance(
        self,
        planes: Planes,
        seconds: float,
        sample: np.ndarray | None = None,
        rate: float | None = None,
    ) -> Callable[[], np.ndarray]:
        """That part of `apply_planes` which must go frame by frame, for the command's threads.

        One may have made its `sample` already, and another may make the call that gives its mask.
        """
        if self._scene is None:
            self._fix_size(planes, "the first frame")
        sample = self._shrink(planes, sample)
        scene = self._scene or self._scene_of(sample)
        if self._seconds is None and planes.cb is None:
            scene.background.mean[1:] = 0  # a colour start for grey frames
        elapsed = (
            1 / self.fps if self._seconds is None else max(0.0, float(seconds - self._seconds))
        )
        hints = partial(self._learned.hint, planes) if self._learned else None
        odds = scene.apply(sample, elapsed, rate=rate, hints=hints)
        self.cut = odds is None
        if self._earlier is not None and scene.is_estranged and self._earlier.shows_in(sample):
            scene, self._earlier, self.cut = self._earlier, None, True
            odds = scene.apply(sample, elapsed, rate=rate, hints=hints)
        elif self.cut:
            scene, self._earlier = self._scene_of(sample), scene
        self._scene, self._seconds = scene, seconds

        self._plate_age += elapsed
        if self._plate_age >= PLATE_SECONDS and rate != 0:
            self._plate.refresh(planes.full_range().luma, scene.background.expected)
            self._plate_age = 0.0
        return partial(self._mask_of, odds)

    def _mask_of(self, odds: np.ndarray | None) -> np.ndarray:
        grid = self._grid
        if odds is None or not cv2.hasNonZero(cover := cover_of(odds, self.settings.sensitivity)):
            return np.zeros(grid.source, np.uint8)
        mask = grid.enlarge_mask(cover)
        if self._roi is not None:
            mask &= self._roi
        # Enlarging by more than two can leave specks smaller than one of the model's pixels.
        if least := max(self.settings.min_area, grid.step**2 * (grid.step > 2)):
            drop_small(mask, least)
        return mask

    def _scene_of(self, sample: np.ndarray) -> Scene:
        return self._begin(Background(as_image(sample)))

    def _started(self) -> Scene:
        if self._scene is None:
            raise ValueError("there is no background yet; apply a frame first")
        return self._scene

    def _fix_size(self, planes: Planes, origin: str) -> None:
        luma = planes.full_range().luma
        if self._roi is not None and self._roi.shape != luma.shape:
            raise ValueError(f"the region is {_size(self._roi)}, but {origin} is {_size(luma)}")
        self._grid, self._origin = Grid(luma.shape, self.settings.detail), origin
        self._plate = Plate(self._grid, luma)

    def _shrink(self, planes: Planes, sample: np.ndarray | None = None) -> np.ndarray:
        if planes.luma.shape != self._grid.source:
            raise ValueError(
                f"the frame is {_size(planes.luma)}, "
                f"but {self._origin} is {_size(self._plate.luma)}"
            )
        if sample is None:
            sample = self._grid.shrink(planes)
        if self._grey:
            sample[1:] = NEUTRAL
        return sample


def _watched(region: np.ndarray) -> np.ndarray:
    return np.where(np.atleast_3d(region)[..., :3].any(2), 255, 0).astype(np.uint8)


def _size(plane: np.ndarray) -> str:
    return f"{plane.shape[1]}x{plane.shape[0]}"
