"""Events: stretches of time with a real track in view.

A track is found real some time after it began, so frames wait here until no track can claim them.
"""

from __future__ import annotations

import math
from collections import deque
from dataclasses import asdict, dataclass
from typing import Any

GAP_SECONDS = 1.0  # with nothing real in view, after which an event is over
BREAK_SECONDS = 10.0  # with no frame at all, as when a camera is lost, after which it is over too
BREAK_FRAMES = 5  # the same, for a time lapse
WAIT_SECONDS = 5.0  # the farthest back that a track can claim frames


@dataclass(slots=True)
class Event:
    """From the first frame with a real track to the last, both included."""

    number: int
    start_frame: int
    end_frame: int
    start_seconds: float
    end_seconds: float
    peak_frame: int
    peak_area: int  # foreground pixels
    tracks: int = 0
    importance: float = 0.0  # the area that its tracks swept, in percent of the frame
    continued: bool = False  # from the clip before


@dataclass(slots=True)
class Moment:
    frame: int
    seconds: float
    area: int
    is_active: bool = False
    tracks: int = 0  # that were found real in it
    swept: float = 0.0


class EventFinder:
    """With a `state`, goes on from where that was taken."""

    def __init__(self, fps: float, state: dict[str, Any] | None = None) -> None:
        state = state or {}
        self._longest_step = max(BREAK_SECONDS, BREAK_FRAMES / fps)
        self._waiting = deque(Moment(**moment) for moment in state.get("waiting", ()))
        self.open = Event(**state["open"]) if state.get("open") else None
        self.count: int = state.get("count", 0)
        self.settled: float | None = state.get("settled")  # the time up to which all is decided
        self._carried: float | None = state.get("carried")  # the end of the last clip's event

    def state(self) -> dict[str, Any]:
        return {
            "waiting": [asdict(moment) for moment in self._waiting],
            "open": self.open and asdict(self.open),
            "count": self.count,
            "settled": self.settled,
            "carried": self._carried,
        }

    def next_clip(self, shift: float) -> None:
        """Start again, in a clip whose times are less by `shift`. An event under way goes on."""
        self._settle(math.inf)
        self._carried = self.open.end_seconds - shift if self.open else None
        self.open, self.count, self.settled = None, 0, None

    def add(self, moment: Moment, claimed: float, undecided: float) -> list[Event]:
        """Take a frame, and return the events that are now over.

        Tracks that were just found real claim the frames from the time `claimed` on, and others
        may yet claim those from `undecided` on.
        """
        self._waiting.append(moment)
        for earlier in reversed(self._waiting):
            if earlier.seconds < claimed:
                break
            earlier.is_active = True
        return self._settle(max(undecided, moment.seconds - WAIT_SECONDS))

    def finish(self) -> list[Event]:
        return self._settle(math.inf) + self._close()

    def _settle(self, until: float) -> list[Event]:
        ended = []
        while self._waiting and self._waiting[0].seconds < until:
            moment = self._waiting.popleft()
            if self.settled is not None and moment.seconds - self.settled > self._longest_step:
                ended += self._close()
            self.settled = moment.seconds
            end = self.open.end_seconds if self.open else self._carried
            if moment.is_active:
                self._extend(moment)
            elif end is not None and moment.seconds - end >= GAP_SECONDS:
                ended += self._close()
        return ended

    def _extend(self, moment: Moment) -> None:
        frame, seconds = moment.frame, moment.seconds
        if self.open is None:
            self.count += 1
            self.open = Event(self.count, frame, frame, seconds, seconds, frame, moment.area)
            self.open.continued, self._carried = self._carried is not None, None
        event = self.open
        event.end_frame, event.end_seconds = frame, seconds
        event.tracks += moment.tracks
        event.importance += moment.swept
        if moment.area > event.peak_area:
            event.peak_frame, event.peak_area = frame, moment.area

    def _close(self) -> list[Event]:
        event, self.open, self._carried = self.open, None, None
        if event is None:
            return []
        if not event.continued:  # its one track may have rested unseen since an earlier event
            event.tracks = max(1, event.tracks)
        return [event]
