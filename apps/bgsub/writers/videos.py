"""The masks as one lossless video, and an overlay to watch."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from fractions import Fraction
from pathlib import Path
from typing import cast

import av
import cv2
import numpy as np
from av import Packet, VideoFrame, VideoStream
from av.video.reformatter import ColorRange

from _appkit.outputs import atomic_output
from accel.cores import core_count
from bgsub.destination import OVERLAY_FORMATS
from bgsub.sources.pixels import view_plane
from bgsub.sources.source import Frame, Source

TIME_BASE = Fraction(1, 1000)
TINT = (120, 92, 224)  # Y, Cb, Cr of the red that foreground is blended with
TINT_SHARE = (0.3, 0.7, 0.7)  # less in luma, so that the object still shows
OVERLAY_QUALITY = {"preset": "ultrafast", "crf": "23"}


class _Track:
    """A file of one video track, timed like the source but starting at 0."""

    def __init__(self, path: Path, form: str, codec: str, fps: float) -> None:
        self._path = path
        self._container = av.open(f"file:{path}", "w", format=form)
        rate = Fraction(fps).limit_denominator(1001) or Fraction(1, 1001)
        self._stream = cast(VideoStream, self._container.add_stream(codec, rate))
        self.encoder = self._stream.codec_context
        self.encoder.time_base = self._stream.time_base = TIME_BASE
        self._period = max(1, round(1 / (fps * TIME_BASE)))
        self._origin: float | None = None
        self._last = -1

    def add(self, picture: VideoFrame, seconds: float) -> list[bytes]:
        """Encode and write a picture. Returns the packets that came of it."""
        picture.pts, picture.time_base = self._stamp(seconds), TIME_BASE
        with self._naming_errors():
            packets = self._stream.encode(picture)
            encoded = [bytes(packet) for packet in packets]
            self._mux(packets)
        return encoded

    def repeat(self, key_frame: bytes, seconds: float) -> None:
        packet = Packet(key_frame)
        packet.stream, packet.time_base, packet.is_keyframe = self._stream, TIME_BASE, True
        packet.pts = packet.dts = self._stamp(seconds)
        with self._naming_errors():
            self._mux([packet])

    def close(self) -> None:
        with self._naming_errors(), self._container:
            self._mux(self._stream.encode(None))

    def _stamp(self, seconds: float) -> int:
        self._origin = seconds if self._origin is None else self._origin
        self._last = max(self._last + 1, round((seconds - self._origin) / TIME_BASE))
        return self._last

    def _mux(self, packets: list[Packet]) -> None:
        for packet in packets:
            packet.duration = self._period
            self._container.mux(packet)

    @contextmanager
    def _naming_errors(self) -> Iterator[None]:
        try:
            yield
        except av.FFmpegError as error:
            raise OSError(error.errno, error.strerror, str(self._path)) from None


class MaskVideo:
    """FFV1 in Matroska. It is written in place, since what a killed run leaves still plays."""

    def __init__(self, path: Path, source: Source) -> None:
        self._track = _Track(path, "matroska", "ffv1", source.fps)
        encoder = self._track.encoder
        encoder.height, encoder.width = source.converter.shape
        encoder.pix_fmt, encoder.color_range = "gray", ColorRange.JPEG
        encoder.thread_count, encoder.gop_size = 1, 1
        encoder.options = {"level": "1"}  # later levels add slices, and bytes for each
        self._empty: bytes | None = None  # most of a night's masks are this one

    def write(self, frame: Frame, mask: np.ndarray) -> None:
        is_empty = not cv2.hasNonZero(mask)
        if is_empty and self._empty is not None:
            self._track.repeat(self._empty, frame.seconds)
            return
        (encoded,) = self._track.add(VideoFrame.from_numpy_buffer(mask, "gray"), frame.seconds)
        if is_empty:
            self._empty = encoded

    def close(self) -> None:
        self._track.close()


class Overlay:
    """H.264 with the foreground tinted red. An odd width or height gains a pixel."""

    def __init__(self, path: Path, source: Source) -> None:
        self._files = ExitStack()
        partial = self._files.enter_context(atomic_output(path))
        self._track = _Track(partial, OVERLAY_FORMATS[path.suffix.lower()], "libx264", source.fps)
        self._files.callback(self._track.close)
        height, width = source.converter.shape
        self._padding = (0, height % 2, 0, width % 2)
        encoder = self._track.encoder
        encoder.height, encoder.width = height + height % 2, width + width % 2
        encoder.pix_fmt, encoder.color_range = "yuv420p", ColorRange.MPEG
        encoder.colorspace, encoder.color_primaries, encoder.color_trc = source.converter.colours
        aspect = 1 / source.aspect if source.converter.is_transposed else source.aspect
        encoder.sample_aspect_ratio = Fraction(aspect).limit_denominator(1000)
        encoder.options = dict(OVERLAY_QUALITY)
        encoder.thread_type, encoder.thread_count = "FRAME", core_count()

    def write(self, frame: Frame, mask: np.ndarray) -> None:
        picture = VideoFrame(self._track.encoder.width, self._track.encoder.height, "yuv420p")
        for index, (plane, target) in enumerate(zip(frame.planes, picture.planes, strict=True)):
            size = (target.width, target.height)
            canvas = view_plane(target, np.dtype(np.uint8))
            gain, floor = (224 / 255, 128 * 31 / 255) if index else (219 / 255, 16)
            if plane is None:
                canvas[:] = 128
            else:
                cv2.convertScaleAbs(self._fit(plane, size), canvas, gain, floor)
            if index < 2:
                mask = self._fit(mask, size)
                x, y, width, height = cv2.boundingRect(mask)
            if width:
                box, share = np.s_[y : y + height, x : x + width], TINT_SHARE[index]
                tinted = cv2.convertScaleAbs(canvas[box], None, 1 - share, share * TINT[index])
                cv2.copyTo(tinted, mask[box], canvas[box])
        try:
            self._track.add(picture, frame.seconds)
        except OSError as error:
            with suppress(OSError):  # an MP4 with a hole in it is of no use: have it removed
                self._files.__exit__(type(error), error, None)
            raise

    def close(self) -> None:
        self._files.close()

    def _fit(self, plane: np.ndarray, size: tuple[int, int]) -> np.ndarray:
        if plane.shape[::-1] == size:
            return plane
        if plane.shape == (size[1] - self._padding[1], size[0] - self._padding[3]):
            return cv2.copyMakeBorder(plane, *self._padding, cv2.BORDER_REPLICATE)
        return cv2.resize(plane, size)
