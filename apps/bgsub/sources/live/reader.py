"""Sources that can be read only once: cameras, network streams, stdin and pipes."""

from __future__ import annotations

import logging
import math
from collections.abc import Callable, Generator
from contextlib import closing
from itertools import chain

import cv2
from av import VideoFrame

from _appkit.errors import InputError
from bgsub.sources import names
from bgsub.sources.ffmpeg.container import Video
from bgsub.sources.ffmpeg.decoding import Decoded, number_frames, play
from bgsub.sources.ffmpeg.integrity import refuse_damage
from bgsub.sources.live import feeds
from bgsub.sources.live.feeds import Feed
from bgsub.sources.live.watch import Watch
from bgsub.sources.pixels import Converter
from bgsub.sources.source import Source
from bgsub.sources.timing import DEFAULT_FPS, Timing
from bgsub.stages import ReadAhead

QUEUED_FRAMES = 8

_log = logging.getLogger(__name__)


class Live(Source):
    """Read on a thread of its own, so that a read that never returns cannot hang the run."""

    is_live = True

    def __init__(self, address: str, timing: Timing, timeout: float, *, skip_damage: bool) -> None:
        if not timeout > 0:
            raise InputError(f"the timeout must be above 0 seconds, or inf; got {timeout:g}")
        self.timing, self._timeout = timing, timeout
        self._on_damage = self._skip_damage if skip_damage else refuse_damage
        if names.is_camera(address):
            self.name = f"camera {address}"
            pictures = self._film(feeds.open_camera(int(address)), int(address))
        else:
            self.name = "stdin" if address == names.STDIN else names.redact(address)
            pictures = self._receive(address)
        self._watch = Watch(self.name, timing, self._note_gap, for_ever=math.isinf(timeout))
        self._ahead = ReadAhead(pictures, QUEUED_FRAMES, timeout=timeout)
        self._rest = self._arrivals()
        self._peeked: list[Decoded] = []
        try:
            first = next(self._peek(), None)
            if first is None:
                raise InputError(f"{self.name} ended before its first frame")
            self.first_picture, self.converter = first, Converter(first, self._peek)
        except BaseException:
            self.close()
            raise

    def close(self) -> None:
        self._watch.stop()
        self._ahead.close()

    def _peek(self) -> Generator[VideoFrame]:
        if (decoded := next(self._rest, None)) is not None:
            self._peeked.append(decoded)
            yield decoded.picture

    def _decode(self) -> chain[Decoded]:
        return chain(self._peeked, self._rest)

    def _arrivals(self) -> Generator[Decoded]:
        try:
            yield from self._ahead
        except TimeoutError:
            place = f"after frame {self._reached}" if self._reached else "before its first frame"
            wait = f"timed out after {self._timeout:g} s; --timeout sets the wait, up to inf"
            if not self._watch.was_closed:
                raise InputError(f"{self.name} stalled {place}: {wait}") from None
            _log.warning("%s has ended %s: %s", self.name, place, wait)

    def _film(self, camera: cv2.VideoCapture, index: int) -> Generator[Decoded]:
        self.fps = self.timing.fps or max(camera.get(cv2.CAP_PROP_FPS), 0) or DEFAULT_FPS
        yield from self._follow(feeds.film(camera), lambda: feeds.film(feeds.open_camera(index)))

    def _receive(self, address: str) -> Generator[Decoded]:
        def connect() -> Video:
            video = feeds.open_url(address, self.name, self._skip_damage, self._timeout)
            video.on_pause = self._warn_of_pause
            return video

        if is_url := names.is_url(address):
            video = connect()
        else:
            url = "fd:" if address == names.STDIN else f"file:{address}"
            video = Video(url, self.name, self._on_damage)
        self.fps, self.aspect = self.timing.fps or video.fps, video.aspect
        if is_url and not video.habits.is_recording:
            yield from self._follow(feeds.receive(video), lambda: feeds.receive(connect()))
        else:
            yield from self._play(video)

    def _play(self, video: Video) -> Generator[Decoded]:
        """A recording, which is held to the same checks as a file."""
        with closing(video):
            if video.has_passed_its_frames:
                raise InputError(
                    f"{self.name}: an MP4 with its index at the end cannot be read from a pipe, "
                    "or from a server without range requests; name a file, or send MKV or TS"
                )
            video.on_damage, video.on_pause = self._on_damage, self._warn_of_pause
            for decoded in number_frames(video, play(video), self._clock()):
                self._reached = decoded.number
                yield decoded

    def _follow(self, first: Feed, reconnect: Callable[[], Feed]) -> Generator[Decoded]:
        with closing(self._watch.frames(first, reconnect, self._clock())) as frames:
            for decoded in frames:
                self._reached, self.began = decoded.number, self._watch.began
                yield decoded
