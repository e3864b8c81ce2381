"""A camera's connections, one after another, as one clip.

Frames go on counting across a break, and their times jump by its length.
"""

from __future__ import annotations

import logging
import threading
import time
import zlib
from collections.abc import Callable, Generator
from contextlib import closing

from av import VideoFrame

from _appkit.errors import InputError
from bgsub.sources.ffmpeg.decoding import Decoded
from bgsub.sources.ffmpeg.integrity import DamageError
from bgsub.sources.live.feeds import Feed
from bgsub.sources.timing import Clock, Timing

FIRST_RETRY_SECONDS = 0.1
RETRY_SECONDS = 1.0  # after a failed attempt
_CLOSED = "its server closed it"

_log = logging.getLogger(__name__)


class _ReplayError(Exception):
    """A connection starts with the same picture as the last one did."""


class Watch:
    """Connects again until it is stopped, or until the end of `timing`.

    A server that closes and then sends the same footage is playing a recording. That ends the
    watch, unless it is `for_ever`: a camera in the dark can repeat a picture too.
    """

    def __init__(
        self, name: str, timing: Timing, on_gap: Callable[[], None], *, for_ever: bool
    ) -> None:
        self._name, self._timing, self._on_gap, self._for_ever = name, timing, on_gap, for_ever
        self.began = 0.0  # the Unix time of frame 1
        self._count = 0
        self._checksum = 0  # of the latest connection's first picture
        self._loss: str | None = None  # why the connection is down, while it is
        self._stopped = threading.Event()

    @property
    def was_closed(self) -> bool:
        """Whether the connection is down because its server ended it in good order."""
        return self._loss == _CLOSED

    def stop(self) -> None:
        self._stopped.set()

    def frames(
        self, first: Feed, reconnect: Callable[[], Feed], clock: Clock
    ) -> Generator[Decoded]:
        failures = 0
        while not self._stopped.is_set():
            count, loss = self._count, _CLOSED
            try:
                yield from self._number(reconnect() if count else first, clock)
            except _ReplayError:
                if self.was_closed and not self._for_ever:
                    return
            except (DamageError, InputError) as error:
                if not self._count:
                    raise InputError(f"{self._name} broke off at frame 1 ({error})") from None
                loss = str(error)
            if not self._count or self._timing.is_late(time.time() - self.began):
                return
            self._loss = self._loss or loss
            failures = 0 if self._count > count else failures + 1
            if failures == 1:
                _log.warning(
                    "%s: lost after frame %d (%s); trying again", self._name, count, self._loss
                )
            self._stopped.wait(RETRY_SECONDS if failures else FIRST_RETRY_SECONDS)

    def _number(self, feed: Feed, clock: Clock) -> Generator[Decoded]:
        with closing(feed):
            for index, picture in enumerate(feed):
                if index == 0:
                    self._join(picture.frame, clock)
                self._count += 1
                yield picture.timed(self._count, clock)

    def _join(self, first: VideoFrame, clock: Clock) -> None:
        checksum = zlib.crc32(first.to_ndarray(format="rgb24").tobytes())
        if not self._count:
            self.began = time.time()
        elif checksum == self._checksum:
            raise _ReplayError
        else:
            clock.resume(time.time() - self.began)
            self._on_gap()
            _log.warning("%s: connected again after frame %d", self._name, self._count)
        self._checksum, self._loss = checksum, None
