"""Opening a container with FFmpeg, and what it says of its video track."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime
from itertools import chain, pairwise
from pathlib import Path
from statistics import median
from typing import Any

import av
import av.logging
from av import Packet, VideoStream
from av.stream import Disposition

from _appkit.errors import InputError
from accel.cores import core_count
from bgsub.sources.ffmpeg import integrity
from bgsub.sources.ffmpeg.integrity import MAX_PIXELS, TOO_LARGE, DamageError, Habits, OnDamage
from bgsub.sources.timing import DEFAULT_FPS, REORDERED_FRAMES

THREADED_PIXELS = 1280 * 720  # smaller frames decode faster than threads can hand them over
MAX_THREADS = 4  # each holds frames of its own
DOUBTFUL_FPS = 1000  # with no rate to go by, FFmpeg and many writers state that of the clock
ABSURD_FPS = 10_000  # in a raw stream, which has no timestamps to check its header against
UNSET_YEAR = 1980  # a creation time up to this is from a clock that nobody set


class Video:
    """The video track of a file or URL. `timeout` is in seconds, to open and to read.

    `how` goes to `av.open`.
    """

    def __init__(
        self,
        place: Path | str,
        name: str,
        on_damage: OnDamage,
        options: dict[str, str] | None = None,
        timeout: tuple[float, float] | None = None,
        **how: Any,
    ) -> None:
        self.name, self.on_damage = name, on_damage
        self.on_pause: integrity.OnPause = lambda seconds: None
        self.passed_over = 0  # pictures before the first key frame
        self._path = place if isinstance(place, Path) else None
        url = f"file:{place}" if self._path else str(place)  # else a colon names a protocol
        with av.logging.Capture() as log:
            try:
                self.container = integrity.open_container(url, options or {}, timeout, **how)
            except av.FFmpegError as error:
                raise integrity.refusal(name, error, log) from None
        self.habits = Habits.of(self.container)
        self.has_passed_its_frames = integrity.has_passed_its_frames(self.container, log)
        self._packets: Iterator[Packet] = integrity.demux(self.container, log, self.report)
        try:
            self.stream = self._choose_track(log)
            self.decoder = self.stream.codec_context
            self.time_base = float(self.stream.time_base or 0)
            self.fps = self._frame_rate()
        except (InputError, DamageError) as error:
            self.container.close()
            raise InputError(f"{name}: {error}") from None
        self.aspect = float(self.stream.sample_aspect_ratio or 1)
        integrity.make_strict(self.decoder)

    def report(self, reason: str) -> None:
        self.on_damage(reason)

    def packets(self) -> Iterator[Packet]:
        """The packets of all tracks, once. Losses go to `on_damage`."""
        audit = integrity.Audit(self.container, self.stream, self.fps, self._path)
        return audit.checked(self._packets, self.report, lambda seconds: self.on_pause(seconds))

    def share_decoding(self) -> None:
        """Decode on several threads, where that is faster. Call it before the first packet."""
        if integrity.reports_from_threads(self.decoder):
            self.decoder.thread_type = "AUTO"
            self.decoder.thread_count = decoding_threads(self.decoder.width * self.decoder.height)

    @property
    def creation_time(self) -> float | None:
        """The Unix time that the container states. One without a zone is in this machine's."""
        text = self.container.metadata.get("creation_time", "")
        with suppress(ValueError, OverflowError):
            stated = datetime.fromisoformat(text.replace("Z", "+00:00"))
            if stated.year > UNSET_YEAR:
                return stated.timestamp()
        return None

    def close(self) -> None:
        self.decoder.flush_buffers()  # parks its threads, which need the GIL if they log
        self.container.close()

    def _choose_track(self, log: integrity.Log) -> VideoStream:
        streams = self.container.streams
        tracks = [s for s in streams.video if not s.disposition & Disposition.attached_pic]
        if not tracks or self.habits.is_text:
            raise InputError("it has no video track")
        best = streams.best("video")
        track = next((stream for stream in tracks if stream is best), tracks[0])
        if (decoder := track.codec_context) is None:
            raise InputError("FFmpeg has no decoder for its video track")
        if decoder.width * decoder.height > MAX_PIXELS or integrity.is_too_large(log):
            raise InputError(TOO_LARGE)
        return track

    def _frame_rate(self) -> float:
        average, guessed = self.stream.average_rate, self.stream.guessed_rate
        if self.habits.is_bare:  # whose average is always 25
            stated = self.decoder.framerate or guessed or DEFAULT_FPS
            return float(stated) if stated < ABSURD_FPS else DEFAULT_FPS
        if self.habits.stamps_decoding:  # whose average counts empty chunks
            average, guessed = guessed, average
        stated = average or guessed or DEFAULT_FPS
        return float(stated) if stated < DOUBTFUL_FPS else self._measured_rate()

    def _measured_rate(self) -> float:
        """By the timestamps of the first few frames."""
        ahead, stamps = [], []
        for packet in self._packets:
            ahead.append(packet)
            if packet.stream_index == self.stream.index:
                stamps.append(packet.pts or packet.dts or 0)
            if len(stamps) > REORDERED_FRAMES:
                break
        self._packets = chain(ahead, self._packets)
        steps = [later - earlier for earlier, later in pairwise(sorted(set(stamps)))]
        return 1 / (median(steps) * self.time_base) if steps else DEFAULT_FPS


def decoding_threads(pixels: int) -> int:
    """How many threads are worth it for frames of this size."""
    return min(core_count(), MAX_THREADS) if pixels >= THREADED_PIXELS else 1
