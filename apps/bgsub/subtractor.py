"""Foreground masks, one frame at a time."""

from __future__ import annotations

import math
from collections.abc import Iterable
from dataclasses import asdict
from os import PathLike
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from accel.devices import Device, open_device
from bgsub.model import scouting, storage
from bgsub.model.background import Background
from bgsub.model.blobs import drop_small
from bgsub.model.grid import Grid, as_image
from bgsub.model.learned import Learned
from bgsub.model.plate import Plate
from bgsub.model.scene import Scene
from bgsub.planes import Planes
from bgsub.settings import Settings

PLATE_SECONDS = 2.0  # between renewals of the background's fine detail


class Subtractor:
    """A model of one camera's background, which gives each frame's foreground.

    Args:
        fps: Frames a second, by which `apply` tells the time.
        device: Where the initial factors are found; a name or the result of `accel.open_device`.
        roi: A grey or BGR image of the frame's size. Only where it is not zero is watched.
        background: A BGR or grey picture of the empty scene, to start from.
        settings: The fields of `Settings`.
    """

    def __init__(
        self,
        fps: float = 25,
        *,
        device: str | Device = "cpu",
        roi: np.ndarray | None = None,
        background: np.ndarray | None = None,
        **settings: Any,
    ) -> None:
        if not 0 < fps < math.inf:
            raise ValueError(f"fps must be above 0 and finite; got {fps}")
        if roi is not None and np.ndim(roi) not in (2, 3):
            raise ValueError(f"the region must be a grey or BGR image; got shape {np.shape(roi)}")
        self.fps = fps
        self.cut = False  # whether the last frame began a new scene
        self.settings = Settings(**settings)
        self._device = open_device(device)
        self._roi = None if roi is None else _watched(roi)
        learned = self.settings.features == "learned"
        self._learned = Learned(self.settings, self._device) if learned else None
        self._scene: Scene | None = None
        self._seconds: float | None = None  # of the last frame
        self._plate_age = math.inf
        if background is not None:
            planes = Planes.from_image(background)
            self._fix_size(planes.luma, "the background picture")
            self._scene = self._scene_of(as_image(self._grid.shrink(planes)))

    def apply(self, frame: np.ndarray) -> np.ndarray:
        """The 0/255 mask of a BGR or grey frame, from that frame and the ones before it."""
        seconds = 0.0 if self._seconds is None else self._seconds + 1 / self.fps
        return self.apply_planes(Planes.from_image(np.asarray(frame)), seconds)

    def apply_planes(self, planes: Planes, seconds: float) -> np.ndarray:
        """As `apply`, for a decoder's planes and timestamp."""
        planes = planes.full_range()
        if self._scene is None:
            self._fix_size(planes.luma, "the first frame")
        self._check_size(planes.luma)
        elapsed = 0.0 if self._seconds is None else max(0.0, float(seconds - self._seconds))
        image = as_image(self._grid.shrink(planes))
        scene = self._scene or self._scene_of(image)
        if self._seconds is None and len(image) < len(scene.background.mean):
            scene = self._scene_of(scene.background.expected[:1])  # a colour start for grey frames
        mask = scene.apply(_with_channels(image, len(scene.background.mean)), elapsed)
        self.cut = mask is None
        if mask is None:
            scene, mask = scene.after_cut(image), np.zeros(self._grid.shape, np.uint8)
        self._scene, self._seconds = scene, seconds
        if self._learned:
            mask = self._learned.refine(mask, scene, planes, image[0])

        self._plate_age += elapsed
        if self._plate_age >= PLATE_SECONDS:
            self._plate.refresh(planes.luma, scene.background.expected)
            self._plate_age = 0.0
        if not cv2.countNonZero(mask):
            return np.zeros(self._grid.source, np.uint8)
        behind = scene.in_frame(scene.background.expected[0])
        mask = self._grid.enlarge_mask(mask, behind, image[0], planes.luma)
        if self._roi is not None:
            mask &= self._roi
        if self.settings.min_area:
            drop_small(mask, self.settings.min_area)
        return mask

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
                self._fix_size(planes.luma, "the first frame")
            self._check_size(planes.luma)
            times.append(seconds)
            samples.append(self._grid.shrink(planes.full_range()))
            samples[-1] = _with_channels(samples[-1], len(samples[0]), neutral=128)
        if samples:
            survey = scouting.survey(times, samples, self.settings.initial_frames)
            self._scene = Scene.from_survey(survey, self.settings, self._device)

    def background(self) -> np.ndarray:
        """The scene without its foreground, as a BGR image of the frames' size."""
        scene = self._started()
        return self._plate.render(scene.background.expected)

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
            shape = Grid(plate.shape, model.settings.detail).shape
            if plate.dtype != np.uint8 or shape != saved.arrays["mean"].shape[1:]:
                raise ValueError("the plate does not fit the model")
            scene = Scene.from_arrays(saved.arrays, model.settings, model._device)
        except (KeyError, IndexError, ValueError, ZeroDivisionError, cv2.error):
            raise storage.damaged(Path(path)) from None
        model._fix_size(plate, "the saved model")
        model._scene = scene
        return model

    def _scene_of(self, image: np.ndarray) -> Scene:
        return Scene(Background.from_image(image), self.settings, self._device)

    def _started(self) -> Scene:
        if self._scene is None:
            raise ValueError("there is no background yet; apply a frame first")
        return self._scene

    def _fix_size(self, luma: np.ndarray, origin: str) -> None:
        if self._roi is not None and self._roi.shape != luma.shape:
            raise ValueError(f"the region is {_size(self._roi)}, but {origin} is {_size(luma)}")
        self._grid, self._origin = Grid(luma.shape, self.settings.detail), origin
        self._plate = Plate(self._grid, luma)

    def _check_size(self, luma: np.ndarray) -> None:
        if luma.shape != self._grid.source:
            raise ValueError(
                f"the frame is {_size(luma)}, but {self._origin} is {_size(self._plate.luma)}"
            )


def _watched(region: np.ndarray) -> np.ndarray:
    return np.where(np.atleast_3d(region)[..., :3].any(2), 255, 0).astype(np.uint8)


def _size(plane: np.ndarray) -> str:
    return f"{plane.shape[1]}x{plane.shape[0]}"


def _with_channels(image: np.ndarray, count: int, neutral: int = 0) -> np.ndarray:
    """An image without its chroma, or with neutral chroma added, as `count` needs."""
    if len(image) >= count:
        return image[:count]
    return np.pad(image, ((0, count - len(image)), (0, 0), (0, 0)), constant_values=neutral)
