"""Masks as 8-bit grey PNG files, or as one lossless video."""

from __future__ import annotations

import os
import struct
from contextlib import suppress
from pathlib import Path

import cv2
import numpy as np
from av import VideoFrame
from av.video.reformatter import ColorRange
from isal import isal_zlib

from _appkit.access import Access
from _appkit.outputs import partial_path
from bgsub.outputs.videos import State, VideoWriter
from bgsub.results.filenames import mask_name, mask_video_name
from bgsub.sources.source import Frame

_SIGNATURE = b"\x89PNG\r\n\x1a\n"
_CREATE = os.O_WRONLY | os.O_CREAT | os.O_TRUNC | getattr(os, "O_BINARY", 0)


class PngEncoder:
    """For masks of one size, on which ISA-L's deflate is many times as fast as libpng."""

    def __init__(self, shape: tuple[int, ...]) -> None:
        height, width = self.shape = shape
        self._head = _SIGNATURE + _chunk(b"IHDR", struct.pack(">IIB4x", width, height, 8))
        self._rows = np.zeros((height, 1 + width), np.uint8)  # each starts with its filter: none
        self._empty = self._encode_rows()  # most of a night's masks are this one

    def __call__(self, mask: np.ndarray) -> bytes:
        if not cv2.hasNonZero(mask):
            return self._empty
        self._rows[:, 1:] = mask
        return self._encode_rows()

    def _encode_rows(self) -> bytes:
        return self._head + _chunk(b"IDAT", isal_zlib.compress(self._rows.data, 1)) + _END


class PngWriter:
    """One file per frame, each whole or absent. There is no fsync, which would cost ten frames."""

    def __init__(self, folder: Path, access: Access) -> None:
        self._folder, self._access = os.fspath(folder), access
        self._partial = partial_path(folder / mask_name(0))
        self._encode = PngEncoder((1, 1))

    def write(self, frame: Frame, mask: np.ndarray) -> None:
        path = f"{self._folder}{os.sep}{mask_name(frame.number)}"
        if mask.shape != self._encode.shape:
            self._encode = PngEncoder(mask.shape)
        png = self._encode(mask)
        try:
            # Python's own files would double the system calls.
            file = os.open(self._partial, _CREATE, self._access.file_mode)
            try:
                if self._access.group is not None:
                    self._access.restrict(self._partial)
                while png:
                    png = png[os.write(file, png) :]
            finally:
                os.close(file)
            os.replace(self._partial, path)  # noqa: PTH105 (making a Path costs as much as renaming)
        except OSError as error:
            raise OSError(error.errno, error.strerror, path) from None

    def close(self) -> None:
        with suppress(OSError):
            self._partial.unlink()


class MaskVideo:
    """FFV1 in Matroska. It is written in place, since what a killed run leaves still plays.

    With `resume`, an earlier `state`, it goes on from there.
    """

    def __init__(
        self, folder: Path, access: Access, fps: float, resume: State | None = None
    ) -> None:
        self._folder, self._access, self._fps = folder, access, fps
        self._video: VideoWriter | None = None
        self._shape: tuple[int, ...] = ()
        self._parts = 0
        self._empty: bytes | None = None  # most of a night's masks are this one
        if resume:
            self._parts = resume["parts"] - 1
            self._video = self._next_part(tuple(resume["shape"]), resume)

    @property
    def state(self) -> State | None:
        return (
            self._video.state | {"parts": self._parts, "shape": self._shape}
            if self._video
            else None
        )

    def write(self, frame: Frame, mask: np.ndarray) -> None:
        if self._video is None or mask.shape != self._shape:
            self.close()
            self._video = self._next_part(mask.shape)
        is_empty = not cv2.hasNonZero(mask)
        if is_empty and self._empty is not None:
            self._video.repeat(self._empty, frame.seconds)
            return
        (encoded,) = self._video.add(VideoFrame.from_numpy_buffer(mask, "gray"), frame.seconds)
        if is_empty:
            self._empty = encoded

    def close(self) -> None:
        video, self._video = self._video, None
        if video is not None:
            video.close()

    def _next_part(self, shape: tuple[int, ...], resume: State | None = None) -> VideoWriter:
        self._parts, self._shape, self._empty = self._parts + 1, shape, None
        path = self._folder / mask_video_name(self._parts)
        new = partial_path(path) if resume else path
        new.touch(self._access.file_mode)
        self._access.restrict(new)
        video = VideoWriter(new, "matroska", resume["origin"] if resume else None)
        encoder = video.add_encoder("ffv1", self._fps)
        encoder.height, encoder.width = shape
        encoder.pix_fmt, encoder.color_range = "gray", ColorRange.JPEG
        encoder.thread_count, encoder.gop_size = 1, 1
        encoder.options = {"level": "1"}  # later levels add slices, and bytes for each
        if resume:
            try:
                video.take_over(path, resume["count"])
                new.replace(path)
            finally:
                new.unlink(missing_ok=True)
        return video


def _chunk(kind: bytes, body: bytes) -> bytes:
    return (
        struct.pack(">I", len(body)) + kind + body + struct.pack(">I", isal_zlib.crc32(kind + body))
    )


_END = _chunk(b"IEND", b"")
