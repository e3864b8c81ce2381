"""Video files, and the pictures that go into those which are for watching."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from fractions import Fraction
from itertools import chain, islice
from pathlib import Path
from typing import Any, cast

import av
import cv2
import numpy as np
from av import Packet, VideoCodecContext, VideoFrame, VideoStream
from av.stream import Stream
from av.video.reformatter import ColorRange

from accel.cores import core_count
from bgsub.planes import Planes, VideoPlanes
from bgsub.results.checkpoints import StaleCheckpointError
from bgsub.sources.ffmpeg.recording import Recorded
from bgsub.sources.pixels import view_plane
from bgsub.sources.source import Source

TIME_BASE = Fraction(1, 1000)
QUALITY = {"preset": "ultrafast", "crf": "23"}

State = dict[str, Any]


class VideoWriter:
    """A file that is timed like the source, but starts at `origin`, or at its first picture."""

    def __init__(self, path: Path, form: str, origin: float | None = None) -> None:
        self._path, self._origin = path, origin
        self.container = av.open(f"file:{path}", "w", format=form)
        self._stream: VideoStream | None = None
        self._period, self._last = 1, -1
        self._decoded: dict[int, int] = {}  # the last copied stamp of each stream
        self.count = 0  # of pictures

    @property
    def state(self) -> State:
        return {"origin": self._origin, "count": self.count}

    def add_encoder(self, codec: str, fps: float) -> VideoCodecContext:
        rate = Fraction(fps).limit_denominator(1001) or Fraction(1, 1001)
        self._stream = cast(VideoStream, self.container.add_stream(codec, rate))
        self._stream.codec_context.time_base = self._stream.time_base = TIME_BASE
        self._period = max(1, round(1 / (fps * TIME_BASE)))
        return self._stream.codec_context

    def add_h264(self, source: Source, shape: tuple[int, ...]) -> None:
        """For what `to_picture` makes of the source's frames, at this shape."""
        encoder = self.add_encoder("libx264", source.fps)
        encoder.height, encoder.width = (length + length % 2 for length in shape)
        encoder.pix_fmt, encoder.color_range = "yuv420p", ColorRange.MPEG
        encoder.colorspace, encoder.color_primaries, encoder.color_trc = source.converter.colours
        encoder.sample_aspect_ratio = Fraction(upright_aspect(source)).limit_denominator(1000)
        encoder.options = dict(QUALITY)
        encoder.thread_type, encoder.thread_count = "FRAME", core_count()

    def add(self, picture: VideoFrame, seconds: float) -> list[bytes]:
        """Encode and write a picture. Returns the packets that came of it."""
        assert self._stream is not None
        picture.pts, picture.time_base = self._stamp(seconds), TIME_BASE
        with self._naming_errors():
            packets = self._stream.encode(picture)
        encoded = [bytes(packet) for packet in packets]
        self._mux_pictures(packets)
        return encoded

    def repeat(self, key_frame: bytes, seconds: float) -> None:
        assert self._stream is not None
        packet = Packet(key_frame)
        packet.stream, packet.time_base, packet.is_keyframe = self._stream, TIME_BASE, True
        packet.pts = packet.dts = self._stamp(seconds)
        self._mux_pictures([packet])

    def copy(self, recorded: Recorded, stream: Stream) -> None:
        """Write a source's packet. In an MP4, an edit list hides those from before the origin."""
        assert self._origin is not None
        packet, last = recorded.packet(self._origin), self._decoded.get(stream.index)
        assert packet.pts is not None
        if packet.dts is not None:
            if last is not None and packet.dts <= last:  # a camera's slip, which a muxer refuses
                packet.dts, packet.pts = last + 1, max(packet.pts, last + 1)
            self._decoded[stream.index] = packet.dts
        packet.stream = stream
        self.mux([packet])

    def take_over(self, earlier: Path, count: int) -> None:
        """Begin with the first pictures of a file that the same encoder wrote, without decoding."""
        assert self._stream is not None
        encoder = self._stream.codec_context
        with suppress(av.FFmpegError, IndexError), av.open(f"file:{earlier}") as container:
            stream = container.streams.video[0]
            if (stream.width, stream.height) == (encoder.width, encoder.height):
                # Files hold H.264 in another form than the encoder gives, and the muxer expects.
                form = "h264_mp4toannexb" if stream.codec_context.name == "h264" else "null"
                convert = av.BitStreamFilterContext(form, stream).filter
                stored = islice(filter(lambda p: p.size, container.demux(stream)), count)
                for packet in chain.from_iterable(map(convert, stored)):
                    self._last = round((packet.pts or 0) * (stream.time_base or 0) / TIME_BASE)
                    packet.stream, packet.time_base = self._stream, TIME_BASE
                    packet.pts = packet.dts = self._last
                    self._mux_pictures([packet])
                    self.count += 1
        if self.count < count:
            raise StaleCheckpointError

    def mux(self, packets: Iterable[Packet]) -> None:
        with self._naming_errors():
            self.container.mux(list(packets))

    def close(self) -> None:
        with self._naming_errors(), self.container:
            if self._stream is not None:
                self._mux_pictures(self._stream.encode(None))

    def _stamp(self, seconds: float) -> int:
        self.count += 1
        self._origin = seconds if self._origin is None else self._origin
        self._last = max(self._last + 1, round((seconds - self._origin) / TIME_BASE))
        return self._last

    def _mux_pictures(self, packets: list[Packet]) -> None:
        for packet in packets:
            packet.duration = self._period
        self.mux(packets)

    @contextmanager
    def _naming_errors(self) -> Iterator[None]:
        try:
            yield
        except av.FFmpegError as error:
            raise OSError(error.errno, error.strerror, str(self._path)) from None


def upright_aspect(source: Source) -> float:
    """The width of a pixel over its height, once the frame has been turned upright."""
    return 1 / source.aspect if source.converter.is_transposed else source.aspect


def to_picture(planes: Planes, shape: tuple[int, ...]) -> tuple[VideoFrame, list[np.ndarray]]:
    """A frame for H.264 at `shape`, where an odd side gains a pixel; and its planes, to draw on."""
    height, width = shape
    picture = VideoFrame(width + width % 2, height + height % 2, "yuv420p")
    canvases = [view_plane(plane, np.dtype(np.uint8)) for plane in picture.planes]
    for index, (plane, canvas) in enumerate(zip(planes, canvases, strict=True)):
        if plane is None:
            canvas[:] = 128
            continue
        fitted: np.ndarray = plane
        if plane.shape == shape and (height % 2 or width % 2):
            fitted = cv2.copyMakeBorder(plane, 0, height % 2, 0, width % 2, cv2.BORDER_REPLICATE)
        if fitted.shape != canvas.shape:
            fitted = cv2.resize(fitted, canvas.shape[::-1], interpolation=cv2.INTER_AREA)
        gain, floor = (224 / 255, 128 * 31 / 255) if index else (219 / 255, 16)
        if isinstance(planes, VideoPlanes):
            gain, floor = 1, 0
        cv2.convertScaleAbs(fitted, canvas, gain, floor)
    return picture, canvases
