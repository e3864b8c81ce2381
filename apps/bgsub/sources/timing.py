"""Which part of a clip to read, and when its frames are shown. Loads nothing heavy."""

import math
import re
from dataclasses import dataclass

from _appkit.errors import InputError

DEFAULT_FPS = 25.0  # for stills, and for video that states no rate
LAPSE_SECONDS = 0.5  # seconds between frames, from which a clip is a time lapse
TIMEOUT = 15.0  # seconds without a frame after which a live source is given up
REORDERED_FRAMES = 16  # the most that a decoder shows out of order
ROUNDING = 1e-5  # seconds by which a computed time may fall short of the one meant


@dataclass(frozen=True)
class Timing:
    """Frames from `start` up to, but without, `end`, in seconds after the first frame.

    With `fps`, frames are taken to come at that rate, whatever their timestamps say.
    """

    start: float = 0.0
    end: float = math.inf
    fps: float | None = None

    def __post_init__(self) -> None:
        if not 0 <= self.start < self.end:
            raise InputError(
                f"the start must be 0 or later, and before the end; got {self.start:g} s "
                f"and {self.end:g} s"
            )
        if self.fps is not None and not 0 < self.fps < math.inf:
            raise InputError(f"the frame rate must be above 0 and finite; got {self.fps:g}")

    def is_early(self, seconds: float) -> bool:
        return seconds < self.start - ROUNDING

    def is_late(self, seconds: float) -> bool:
        return seconds >= self.end - ROUNDING


class Clock:
    """Turns timestamps into seconds that begin at `first`, and never stand still or go back.

    Forward gaps are kept. Where the stamps stick or jump back, time goes on one frame later. A
    clock that `is_fixed` only counts frames.
    """

    def __init__(self, fps: float, *, is_fixed: bool = False, first: float = 0.0) -> None:
        self.period, self.is_fixed = 1 / fps, is_fixed
        self._last = first - self.period
        self._origin: float | None = None
        self._stamp, self._order = 0.0, 0  # of the last frame that had a stamp
        self._jumped_at = 0  # frames stored before this one are on the clock as it was

    def tick(self, stamp: float | None, order: int = 0) -> float:
        """The time of the next frame, which was stored in this `order` and may have no stamp."""
        seconds = self._last + self.period
        if stamp is not None and not self.is_fixed and order >= self._jumped_at:
            # A stream that was stamped in stored order steps back at each reordered frame.
            allowed = REORDERED_FRAMES * self.period if order < self._order else 0
            if self._origin is None or stamp == self._stamp:
                self._origin = stamp - seconds
            elif stamp < self._stamp - allowed:
                self._origin, self._jumped_at = stamp - seconds, order
            seconds = max(stamp - self._origin, self._last + 1e-6)
            self._stamp, self._order = stamp, order
        self._last = seconds
        return seconds

    def resume(self, seconds: float) -> None:
        """After a break, the next frame comes no earlier than this, whatever its stamp."""
        self._origin, self._jumped_at = None, 0
        self._last = max(self._last, seconds - self.period)


def parse_seconds(text: str) -> float:
    """Read `90`, `1:30`, `0:01:30.0`, or `inf` for no limit."""
    if text.lower() == "inf":
        return math.inf
    if not re.fullmatch(r"([0-9]+:){0,2}([0-9]+\.?[0-9]*|\.[0-9]+)", text):
        raise InputError(f"{text!r} is not a time; give seconds, H:MM:SS or inf")
    return sum(float(part) * 60**place for place, part in enumerate(reversed(text.split(":"))))
