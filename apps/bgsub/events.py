"""Motion events: stretches of time with foreground in view."""

from __future__ import annotations

from typing import NamedTuple

GAP_SECONDS = 1.0  # of empty masks, after which an event is over
BREAK_SECONDS = 10.0  # with no frame at all, as when a camera is lost, after which it is over too
BREAK_FRAMES = 5  # the same, for a time lapse
FLICKER_SECONDS = 0.1  # an event with less foreground time than this is not reported


class Event(NamedTuple):
    """From the first frame with foreground to the last, both included."""

    start_frame: int
    end_frame: int
    start_seconds: float
    end_seconds: float
    peak_frame: int
    peak_area: int  # foreground pixels


class EventFinder:
    def __init__(self, fps: float) -> None:
        self._previous: float | None = None
        self._period = 1 / fps
        self._open: Event | None = None
        self._seconds_in_view = 0.0

    def add(self, number: int, seconds: float, area: int) -> Event | None:
        """Take the next frame's foreground area. Returns an event that this frame has ended."""
        step = self._period if self._previous is None else seconds - self._previous
        self._previous, ended = seconds, None
        if step > max(BREAK_SECONDS, BREAK_FRAMES * self._period):
            step, ended = self._period, self.finish()
        event = self._open
        if not area:
            is_over = event is not None and seconds - event.end_seconds >= GAP_SECONDS
            return self.finish() if is_over else ended
        event = event or Event(number, number, seconds, seconds, number, area)
        peak = (number, area) if area > event.peak_area else (event.peak_frame, event.peak_area)
        self._open = Event(event.start_frame, number, event.start_seconds, seconds, *peak)
        self._seconds_in_view += step
        return ended

    def finish(self) -> Event | None:
        """End the event under way, if any, and return it unless it was a flicker."""
        event = self._open if round(self._seconds_in_view, 3) >= FLICKER_SECONDS else None
        self._open, self._seconds_in_view = None, 0.0
        return event
