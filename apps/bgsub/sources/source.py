"""What every source offers."""

from __future__ import annotations

import logging
from abc import ABC, abstractmethod
from collections.abc import Generator, Iterable
from typing import NamedTuple

import numpy as np
from av import VideoFrame

from _appkit.errors import InputError
from bgsub.planes import Planes
from bgsub.sources.pixels import Converter
from bgsub.sources.timing import Timing

_log = logging.getLogger(__name__)


class Frame(NamedTuple):
    number: int  # from 1, as in the whole source
    seconds: float  # after the source's first frame
    planes: Planes


class Decoded(NamedTuple):
    """A frame as FFmpeg gives it."""

    number: int
    seconds: float
    picture: VideoFrame


class Source(ABC):
    """An open clip, whose first frame is known to decode."""

    name: str  # safe to print
    fps: float
    timing: Timing
    converter: Converter
    expected_frames: int | None = None  # an estimate, for the progress bar
    is_live = False
    aspect = 1.0  # the width of a stored pixel over its height
    began: float | None = None  # the Unix time of the first frame, if it was filmed just now
    gaps = 0  # places so far where frames were lost, to skipped damage or a lost connection
    _reached = 0  # the last frame decoded
    _last_gap = -1  # the frame before the latest gap

    @abstractmethod
    def _decode(self) -> Iterable[Decoded]:
        """The frames in order, from the start of the span or from before it."""

    def _sample(self, count: int, seconds: float) -> Iterable[Decoded]:
        """Up to `count` frames spread over `seconds` around the span's first, and that one."""
        return ()

    def frames(self) -> Generator[Frame]:
        """The span's frames. Raises InputError at the first that cannot be trusted."""
        convert = self.converter.fork()
        found = False
        reached = 0.0
        for number, reached, picture in self._decode():
            if self.timing.is_late(reached):
                break
            if self.timing.is_early(reached):
                continue
            try:
                planes = convert(picture)
            except InputError as error:
                raise InputError(f"{self._place(number)}: {error}") from None
            found = True
            yield Frame(number, reached, planes)
        if not found:
            raise InputError(
                f"{self.name} has no frame between --start and --end, which are in seconds; "
                f"the nearest is at {reached:.3f} s"
            )

    def scout(self, count: int, seconds: float) -> Generator[Frame]:
        """Frames from ahead, at bounded cost; none from a live source.

        It stops quietly at a bad frame, which `frames` reports after the good ones before it.
        """
        convert = self.converter.fork()
        try:
            for number, time, picture in self._sample(count, seconds) if count else ():
                yield Frame(number, time, convert(picture))
        except (InputError, OSError):
            return

    def close(self) -> None:  # noqa: B027 (only a live source holds anything between reads)
        """Let go of the camera or connection."""

    def _place(self, number: int) -> str:
        return f"{self.name}, frame {number}"

    def _skip_damage(self, reason: str) -> None:
        if not self.gaps:
            where = place_after(self._reached)
            _log.warning("%s: leaving out damaged frames, first %s (%s)", self.name, where, reason)
        self._note_gap()

    def _note_gap(self) -> None:
        self.gaps += self._last_gap != self._reached
        self._last_gap = self._reached


def place_after(number: int) -> str:
    return f"after frame {number}" if number else "at frame 1"


def spread(total: int, count: int) -> list[int]:
    """At most `count` evenly spaced indices below `total`, with the first and the last."""
    return np.linspace(0, total - 1, min(total, count)).round().astype(int).tolist()
