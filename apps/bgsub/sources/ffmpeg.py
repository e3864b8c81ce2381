"""Opening FFmpeg's demuxers and decoders so that they own up to damage."""

from __future__ import annotations

import logging
from collections.abc import Callable
from typing import Any

import av
import av.logging
from av import VideoCodecContext, VideoStream
from av.container import InputContainer
from av.stream import Disposition

from _appkit.errors import InputError
from accel.cores import core_count
from bgsub.sources.timing import DEFAULT_FPS

MAX_PIXELS = 8192 * 8192
THREADED_PIXELS = 1280 * 720  # smaller frames decode faster than threads can hand them over
MAX_THREADS = 4  # each holds frames of its own
TOO_LARGE = f"a frame is past the limit of {MAX_PIXELS:,} pixels (8192x8192); scale the clip down"
_TEXT_FORMATS = ("tty", "bin", "xbin", "adf", "idf")  # FFmpeg would draw a text file as video
_ENDLESS_FORMATS = ("rtsp", "sdp", "hls", "mpjpeg")  # any size that they give is not the video's
_DEMUXER_OPTIONS = {
    "max_pixels": str(MAX_PIXELS),
    "flv_full_metadata": "1",  # for "filesize"
    "merge_pmt_versions": "1",  # else a TS track that moves to another PID would end there
}
# Tags may hold any bytes. PyAV 19 takes them unasked, and has dropped the argument.
_ANY_TAGS: dict[str, Any] = {"metadata_errors": "replace"} if av.__version__ < "19" else {}

Log = list[tuple[int, str, str]]  # level, component, message
OnDamage = Callable[[str], None]  # is told the reason; raises DamageError, or returns to go on

# Some damage shows only in FFmpeg's log, which PyAV mutes. The log also holds URLs, so it stays
# out of Python's.
if av.logging.get_level() is None:
    av.logging.set_level(av.logging.ERROR)
    logging.getLogger("libav").addHandler(logging.NullHandler())
    logging.getLogger("libav").propagate = False
av.logging.set_skip_repeated(False)


class DamageError(Exception):
    """The video cannot be trusted from here on. The message says why."""


def refuse_damage(reason: str) -> None:
    raise DamageError(reason) from None


class Video:
    """The video track of an open container. `timeout` is in seconds, to open and to read."""

    def __init__(
        self,
        url: str,
        name: str,
        on_damage: OnDamage,
        options: dict[str, str] | None = None,
        timeout: tuple[float, float] | None = None,
    ) -> None:
        self.name, self.on_damage = name, on_damage
        with av.logging.Capture() as log:
            try:
                self.container: InputContainer = av.open(
                    url,
                    "r",
                    options=_DEMUXER_OPTIONS | (options or {}),
                    timeout=timeout,
                    **_ANY_TAGS,
                )
            except av.FFmpegError as error:
                raise InputError(f"{name}: {explain(error, log)}") from None
        self.opening_log: Log = log
        self.format = self.container.format.name.split(",")[0]
        try:
            self.stream = self._choose_track()
        except InputError:
            self.container.close()
            raise
        self.decoder = self.stream.codec_context
        self.fps = float(self.stream.average_rate or self.stream.guessed_rate or DEFAULT_FPS)
        if self.format == "avi" and self.stream.guessed_rate:  # its average counts empty chunks
            self.fps = float(self.stream.guessed_rate)
        elif self.fps >= 1000 and self.fps * (self.stream.time_base or 0) == 1:
            self.fps = DEFAULT_FPS  # with no rate to go by, FFmpeg gives that of the clock
        self.time_base = float(self.stream.time_base or 0)
        self.aspect = float(self.stream.sample_aspect_ratio or 1)
        configure(self.decoder)

    def share_decoding(self) -> None:
        """Decode on several threads, where that is faster. Call it before the first packet."""
        # FFV1 only logs a failed checksum, and the log is read on the calling thread.
        if self.decoder.name != "ffv1":
            self.decoder.thread_type = "AUTO"
            self.decoder.thread_count = decoding_threads(self.decoder.width * self.decoder.height)

    @property
    def has_size(self) -> bool:
        """Whether the length in bytes is known, as a live stream's is not."""
        return self.format not in _ENDLESS_FORMATS and (self.container.size or 0) > 0

    @property
    def has_passed_its_frames(self) -> bool:
        """Whether this is an MP4 that was read up to the index at its end, with no way back."""
        return self.format == "mov" and any("partial file" in text for *_, text in self.opening_log)

    def close(self) -> None:
        self.decoder.flush_buffers()  # parks its threads, which need the GIL if they log
        self.container.close()

    def _choose_track(self) -> VideoStream:
        streams = self.container.streams
        tracks = [s for s in streams.video if not s.disposition & Disposition.attached_pic]
        if not tracks or self.format in _TEXT_FORMATS:
            raise InputError(f"{self.name} has no video track")
        best = streams.best("video")
        track = next((stream for stream in tracks if stream is best), tracks[0])
        if (decoder := track.codec_context) is None:
            raise InputError(f"{self.name}: FFmpeg has no decoder for its video track")
        if decoder.width * decoder.height > MAX_PIXELS or _is_too_large(self.opening_log):
            raise InputError(f"{self.name}: {TOO_LARGE}")
        return track


def decoding_threads(pixels: int) -> int:
    """How many threads are worth it for frames of this size."""
    return min(core_count(), MAX_THREADS) if pixels >= THREADED_PIXELS else 1


def configure(decoder: VideoCodecContext) -> None:
    """Make a decoder fail on damage and on outsized frames, on one thread."""
    # These report real damage anyway, and would explode on a camera's bad SEI or an unknown tag.
    checks = "crccheck" if decoder.name in ("h264", "tiff") else "crccheck+explode"
    decoder.options = {"err_detect": checks, "max_pixels": str(MAX_PIXELS)}
    decoder.thread_count = 1


def explain(error: av.FFmpegError, log: Log) -> str:
    """Why FFmpeg could not open something, without the URL that its own message holds."""
    if _is_too_large(log):
        return TOO_LARGE
    if any("moov atom not found" in message for _, _, message in log):
        return "it is truncated, or still being written: its index is missing, so no frame was read"
    if isinstance(error, av.InvalidDataError | av.EOFError):
        return "it is empty, damaged before frame 1, or not a video or image that FFmpeg knows"
    return str(error.strerror)


def _is_too_large(log: Log) -> bool:
    return any(message.startswith("Picture size") and " 0x0" not in message for *_, message in log)
