"""From a decoded picture in any pixel format to upright 8-bit planes."""

from __future__ import annotations

import copy
import re
from collections.abc import Callable, Iterable
from functools import cache
from typing import NamedTuple

import cv2
import numpy as np
from av import VideoFormat, VideoFrame
from av.video.plane import VideoPlane
from av.video.reformatter import ColorRange, Colorspace

from bgsub.planes import Planes, VideoPlanes
from bgsub.sources import levels
from bgsub.sources.levels import Window

# A picture of more than 8 bits that spans fewer of 255 levels than this is stretched.
NARROW_GREY = 64
NARROW_COLOUR = 24  # lower, since this is more often a dark scene than a thermal camera
_PLANAR = re.compile(r"(gray|yuv[ja]?4[0-4][0-4]p)(\d\d?le)?")
_RGB_MATRIX = 0
_VIDEO_LEVELS = Window(16, 255 / 219)  # of 8-bit luma


class Colours(NamedTuple):
    """What the planes mean, in the code points of ITU-T H.273."""

    matrix: int
    primaries: int
    transfer: int


class Converter:
    """Converts one clip's pictures so that all of one size are alike.

    `more` gives further pictures of the clip. It is called only if the first uses a narrow band.
    """

    def __init__(self, first: VideoFrame, more: Callable[[], Iterable[VideoFrame]] = tuple) -> None:
        is_yuv = first.colorspace != _RGB_MATRIX and not first.format.is_rgb
        matrix = first.colorspace if is_yuv else Colorspace.ITU601  # which RGB is converted with
        self.colours = Colours(matrix, first.color_primaries, first.color_trc)
        self._rotation = first.rotation
        self._matrix = _display_matrix(first)
        self.stretch: Window | None = None
        stored, native, _ = _stored_planes(first)
        if stored[0].dtype == np.uint16:
            narrow = (NARROW_GREY if len(stored) == 1 else NARROW_COLOUR) / native.gain
            samples = [levels.thin(stored[0])]
            if np.ptp(levels.band(samples)) < narrow:
                others = (_stored_planes(picture)[0][0] for picture in more())
                samples += [levels.thin(luma) for luma in others if luma.shape == stored[0].shape]
                if np.ptp(levels.band(samples)) < narrow:
                    self.stretch = levels.stretch(samples, native)
        self._take_shapes(stored)

    def _take_shapes(self, stored: list[np.ndarray]) -> None:
        upright = [self.turn(plane).shape for plane in stored]
        self.shape: tuple[int, int] = (upright[0][0], upright[0][1])  # height, width
        self._chroma_shape = upright[1] if len(upright) > 1 else None

    def fork(self) -> Converter:
        """A converter for one pass over the clip, since a stretch follows the scene's drift."""
        return copy.copy(self)

    def __call__(self, picture: VideoFrame) -> Planes:
        if picture.rotation != self._rotation:  # side data is slow to read and slow to be freed
            self._rotation, self._matrix = picture.rotation, _display_matrix(picture)
        stored, window, chroma_window = _stored_planes(picture)
        if self.stretch is not None and stored[0].dtype == np.uint16:
            window = self.stretch = levels.follow(self.stretch, stored[0], window)
        if window == _VIDEO_LEVELS:  # which cost far less to stretch once the model has shrunk them
            kind: type[Planes] = VideoPlanes
        else:
            kind, stored = Planes, [window.apply(stored[0]), *map(chroma_window.apply, stored[1:])]
        luma, *chroma = map(self.turn, stored)
        if luma.shape != self.shape:
            self._take_shapes(stored)
        if self._chroma_shape is None:
            return kind(luma)
        if not chroma:
            chroma = [np.full(self._chroma_shape, 128, np.uint8)] * 2
        elif chroma[0].shape != self._chroma_shape:
            chroma = [cv2.resize(plane, self._chroma_shape[::-1]) for plane in chroma]
        return kind(luma, *chroma)

    @property
    def is_transposed(self) -> bool:
        return abs(self._matrix[1]) > abs(self._matrix[0])

    def turn(self, plane: np.ndarray) -> np.ndarray:
        """The plane as a player shows it, to the nearest quarter turn."""
        a, b, c, d = self._matrix
        if self.is_transposed:
            plane, a, d = cv2.transpose(plane), c, b
        if a < 0:
            return cv2.flip(plane, -1 if d < 0 else 1)
        return cv2.flip(plane, 0) if d < 0 else plane


def describe_size(shape: tuple[int, ...]) -> str:
    return f"{shape[1]}x{shape[0]}"


def _display_matrix(picture: VideoFrame) -> list[float]:
    """FFmpeg's a, b, c, d: a stored point (x, y) is shown at (ax + cy, bx + dy)."""
    try:
        matrix = picture.side_data.get("DISPLAYMATRIX")
    except ValueError:  # PyAV 17, the last for Python 3.10, cannot list side data that has EXIF
        angle = np.radians(picture.rotation)
        return np.rint([np.cos(angle), -np.sin(angle), np.sin(angle), np.cos(angle)]).tolist()
    if matrix is None:
        return [1, 0, 0, 1]
    return np.frombuffer(bytes(matrix), np.int32)[[0, 1, 3, 4]].tolist()


def _stored_planes(picture: VideoFrame) -> tuple[list[np.ndarray], Window, Window]:
    """Luma and any chroma, with the windows that take each to full range."""
    layout = _layout(picture.format.name, picture.color_range)
    # One thread, since PyAV would start and stop a pool of them for every picture.
    if layout is None:
        planes = Planes.from_image(picture.to_ndarray(format="bgr24", threads=1))
        return [plane for plane in planes if plane is not None], Window(0, 1), Window(0, 1)
    if layout.via is not None:
        extent = layout.extent
        picture = picture.reformat(
            format=layout.via, src_color_range=extent, dst_color_range=extent, threads=1
        )
    stored = [view_plane(plane, layout.dtype) for plane in picture.planes[: layout.planes]]
    return stored, layout.luma, layout.chroma


def view_plane(plane: VideoPlane, dtype: np.dtype) -> np.ndarray:
    """A plane's memory as an array. Its rows are padded, and in some codecs run from the bottom."""
    height, step = plane.height, plane.line_size
    top = max(0, -step) * (height - 1)
    return np.ndarray((height, plane.width), dtype, plane, top, (step, dtype.itemsize))  # type: ignore[arg-type]


class _Layout(NamedTuple):
    via: str | None  # the planar format to convert to first, if this is not one
    extent: ColorRange
    planes: int
    dtype: np.dtype
    luma: Window
    chroma: Window


@cache
def _layout(name: str, tagged_range: int) -> _Layout | None:
    """How to read a pixel format as planes; None for 8-bit RGB, which is read as an image is."""
    form = VideoFormat(name)
    bits = form.components[0].bits
    is_rgb = form.is_rgb or form.has_palette
    is_grey = len(form.components) < 3 and not is_rgb
    if is_rgb and bits <= 8:
        return None
    is_full = is_rgb or is_grey or tagged_range == ColorRange.JPEG or "yuvj" in name
    via = None
    if not _PLANAR.fullmatch(name):
        bits = 8 if bits <= 8 else 16
        via = ("gray" if is_grey else "yuv444p") + ("16le" if bits == 16 else "")
    unit = 1 << (bits - 8)
    luma = Window(0, 255 / (256 * unit - 1)) if is_full else Window(16 * unit, 255 / 219 / unit)
    gain = luma.gain if is_full else 255 / 224 / unit
    return _Layout(
        via=via,
        extent=ColorRange.JPEG if is_full else ColorRange.MPEG,
        planes=1 if is_grey else 3,
        dtype=np.dtype(np.uint8 if bits == 8 else np.uint16),
        luma=luma,
        chroma=Window(128 * unit - 128 / gain, gain),
    )
