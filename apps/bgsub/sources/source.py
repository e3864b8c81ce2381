"""What every source offers."""

from __future__ import annotations

import logging
import math
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Generator, Iterable
from contextlib import suppress
from typing import NamedTuple

import numpy as np
from av import VideoFrame

from _appkit.errors import InputError
from bgsub.planes import Planes
from bgsub.sources.ffmpeg.decoding import Decoded, place_after
from bgsub.sources.ffmpeg.recording import MAX_WAITING, Recorded
from bgsub.sources.pixels import Converter
from bgsub.sources.timing import Clock, Timing

_log = logging.getLogger(__name__)


class Frame(NamedTuple):
    number: int  # from 1, as in the whole source
    seconds: float  # after the source's first frame
    planes: Planes  # or VideoPlanes; their size may differ from the last frame's
    packets: tuple[Recorded, ...] = ()  # those read since the last frame, where they have times


class Source(ABC):
    """An open clip, whose first frame is known to decode."""

    name: str  # safe to print
    fps: float
    timing: Timing
    first_picture: VideoFrame  # of the span
    converter: Converter  # for that
    length = math.inf  # seconds; an estimate
    expected_frames: int | None = None  # an estimate, for the progress bar
    is_live = False
    aspect = 1.0  # the width of a stored pixel over its height
    began: float | None = None  # the Unix time of the first frame, if it was filmed just now
    created: float | None = None  # an estimate of that time, for a file
    gaps = 0  # places so far where frames were lost, to skipped damage or a lost connection
    _reached = 0  # the last frame decoded
    _last_gap = -1  # the frame before the latest gap

    @abstractmethod
    def _decode(self) -> Iterable[Decoded]:
        """The frames in order, from the start of the span or from before it."""

    def _sample(self, start: float, count: int, seconds: float) -> Iterable[Decoded]:
        """Up to `count` frames spread over `seconds` around the one at `start`, and that one."""
        return ()

    def frames(self) -> Generator[Frame]:
        """The span's frames. Raises InputError at the first that cannot be trusted."""
        convert = self.converter.fork()
        for index, (number, seconds, picture, packets) in enumerate(
            self._from_start(self._decode())
        ):
            if self.timing.is_late(seconds):
                if index:
                    return
                raise self._empty_span(seconds)
            yield Frame(number, seconds, convert(picture), packets)

    def scout(self, count: int, seconds: float, at: Frame | None = None) -> Generator[Frame]:
        """Frames from around the span's first, or around `at`, that have its size.

        The cost is bounded, and a live source gives none. It stops quietly at a bad frame, which
        `frames` reports after the good ones before it.
        """
        convert = self.converter.fork()
        span = self.timing if at is None else Timing(at.seconds)
        shape = self.converter.shape if at is None else at.planes.luma.shape
        with suppress(InputError, OSError):
            for number, time, picture, _ in (
                self._sample(span.start, count, seconds) if count else ()
            ):
                if (planes := convert(picture)).luma.shape == shape:
                    yield Frame(number, time, planes)
                elif not span.is_early(time):
                    return

    def close(self) -> None:  # noqa: B027 (stills hold nothing between reads)
        """Let go of the decoder, camera or connection."""

    def _clock(self, first: float = 0.0) -> Clock:
        return Clock(self.fps, is_fixed=self.timing.fps is not None, first=first)

    def _from_start(self, frames: Iterable[Decoded]) -> Generator[Decoded]:
        """Without those before the start, whose packets since a key frame go to the first left."""
        earlier: deque[Recorded] = deque(maxlen=MAX_WAITING)
        reached = 0.0
        for decoded in frames:
            if self.timing.is_early(reached := decoded.seconds):
                if any(packet.is_entry for packet in decoded.packets):
                    earlier.clear()
                earlier += decoded.packets
            else:
                yield decoded._replace(packets=(*earlier, *decoded.packets)) if earlier else decoded
                earlier.clear()
        if self.timing.is_early(reached):
            raise self._empty_span(reached)

    def _empty_span(self, nearest: float) -> InputError:
        return InputError(
            f"{self.name} has no frame between --start and --end, which are in seconds; "
            f"the nearest is at {nearest:.3f} s"
        )

    def _skip_damage(self, reason: str) -> None:
        if self._last_gap < 0:
            where = place_after(self._reached)
            _log.warning("%s: leaving out damaged frames, first %s (%s)", self.name, where, reason)
        self._note_gap()

    def _warn_of_pause(self, seconds: float) -> None:
        _log.warning(
            "%s: %.2f s are missing near frame %d, where two recordings join or packets were lost",
            self.name,
            seconds,
            self._reached + 1,
        )

    def _note_gap(self) -> None:
        self.gaps += self._last_gap != self._reached
        self._last_gap = self._reached


def spread(total: int, count: int) -> list[int]:
    """At most `count` evenly spaced indices below `total`, with the first and the last."""
    return np.linspace(0, total - 1, min(total, count)).round().astype(int).tolist()
