"""Which part of a clip to read, and when its frames are shown. Loads nothing heavy."""

import math
import re
from dataclasses import dataclass

from _appkit.errors import InputError

DEFAULT_FPS = 25.0  # for stills, and for video that states no rate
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
    """Turns timestamps into seconds after the first frame, which never stand still or go back.

    With `fixed_rate` it only counts frames. `origin` is the first frame's stamp, where the
    `skipped` frames at the start are not shown to the clock.
    """

    def __init__(
        self, fps: float, *, fixed_rate: bool = False, origin: float | None = None, skipped: int = 0
    ) -> None:
        self.period, self._fixed_rate = 1 / fps, fixed_rate
        self._origin = origin
        self._stamp: float | None = None
        self._last = (skipped - 1) * self.period if origin is None else -math.inf

    def tick(self, stamp: float | None) -> float:
        """The time of the next frame. Without a stamp, it follows at the nominal rate."""
        seconds = self._last + self.period
        if stamp is not None and not self._fixed_rate:
            if (
                self._origin is None
                or stamp == self._stamp
                or stamp - self._origin < self._last - REORDERED_FRAMES * self.period
            ):
                self._origin = stamp - seconds  # the first frame, or a clock stuck or reset
            # Stamps that are only out of order must not add up to a drift.
            seconds, self._stamp = max(stamp - self._origin, self._last + 1e-6), stamp
        self._last = seconds
        return seconds

    def resume(self, seconds: float) -> None:
        """After a break, the next frame comes no earlier than this, whatever its stamp."""
        self._origin, self._last = None, max(self._last, seconds - self.period)


def parse_seconds(text: str) -> float:
    """Read `90`, `1:30`, `0:01:30.0`, or `inf` for no limit."""
    if text.lower() in ("inf", "forever"):
        return math.inf
    if not re.fullmatch(r"([0-9]+:){0,2}([0-9]+\.?[0-9]*|\.[0-9]+)", text):
        raise InputError(f"{text!r} is not a time; give seconds, H:MM:SS or inf")
    return sum(float(part) * 60**place for place, part in enumerate(reversed(text.split(":"))))
