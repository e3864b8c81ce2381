"""One camera's masks in; its tracks, events, crossings and visits to zones out."""

from __future__ import annotations

import math
from dataclasses import asdict, dataclass, field
from typing import Any, NamedTuple

import numpy as np

from bgsub.tracking.blobs import AREA, find_blobs
from bgsub.tracking.events import Event, EventFinder, Moment
from bgsub.tracking.linking import Linker, Sighting, Track
from bgsub.tracking.looks import Plate
from bgsub.tracking.marks import Marks
from bgsub.tracking.paths import (
    RETURN_SECONDS,
    Crossing,
    Tally,
    Tripwires,
    Whereabouts,
    add_step,
    hold,
)
from bgsub.tracking.verdicts import REAL, Evidence, Judge

PERIOD_FRAMES = 10  # over which the time between frames is averaged


class Ended(NamedTuple):
    track: Track
    tally: Tally
    left_out: str  # the reason, if it was not real


@dataclass(slots=True)
class Findings:
    """What one frame, or the end of the clip, has brought."""

    blobs: list[list[float]] = field(default_factory=list)  # rows of `Blob`
    numbers: list[int] = field(default_factory=list)  # each blob's track
    subjects: list[Track] = field(default_factory=list)  # the real tracks in view, until the next
    ended: list[Ended] = field(default_factory=list)
    crossings: list[Crossing] = field(default_factory=list)
    events: list[Event] = field(default_factory=list)


@dataclass(slots=True)
class _Record:
    """All that is kept on a track besides its motion."""

    evidence: Evidence
    place: Whereabouts
    tally: Tally | None = None  # None until it is seen in this clip
    held: list[Crossing] = field(default_factory=list)  # until it is real, and stays across

    @classmethod
    def restored(cls, state: dict[str, Any]) -> _Record:
        place = Whereabouts(**state["place"])
        place.passed = {name: row and Crossing(*row) for name, row in place.passed.items()}
        tally = state["tally"] and Tally(**state["tally"])
        held = [Crossing(*row) for row in state["held"]]
        return cls(Evidence(**state["evidence"]), place, tally, held)


class Tracker:
    """`marks` are for frames of the first one's size. With a `state`, goes on from there."""

    def __init__(self, fps: float, marks: Marks, state: dict[str, Any] | None = None) -> None:
        state = state or {}
        self._marks = marks
        self._period: float = state.get("period", 1 / fps)
        self._seconds: float | None = state.get("seconds")
        self._drawn_for: tuple[int, int] | None = state.get("drawn_for")
        self.events = EventFinder(fps, state.get("events"))
        tracks = [Track(**track) for track in state.get("tracks", ())]
        records = map(_Record.restored, state.get("records", ()))
        self._records = dict(zip((track.number for track in tracks), records, strict=True))
        self._look_at(tuple(state.get("shape", (1, 1))), tracks, state.get("count", 0))
        self._judge.flakes = state.get("flakes", 0.0)

    def state(self) -> dict[str, Any]:
        """Plain values, which JSON can hold."""
        tracks = self._linker.tracks
        return {
            "period": self._period,
            "seconds": self._seconds,
            "drawn_for": self._drawn_for,
            "shape": self._shape,
            "count": self._linker.count,
            "flakes": self._judge.flakes,
            "events": self.events.state(),
            "tracks": [asdict(track) for track in tracks],
            "records": [asdict(self._records[track.number]) for track in tracks],
        }

    def next_clip(self, seconds: float) -> None:
        """The next frame is the first of another file, which gives it this time."""
        if self._seconds is None:
            return
        shift = self._seconds + self._period - seconds
        self._seconds -= shift
        self.events.next_clip(shift)
        for track in self._linker.tracks:
            track.first, track.last = track.first - shift, track.last - shift
            record = self._records[track.number]
            record.tally = None
            if record.evidence.verdict == REAL:  # they were reported as the last clip closed
                record.held = []
            # What began in the last clip is counted at the start of this one.
            moved: dict[str, Any] = {"frame": 1, "seconds": seconds}
            record.held = [crossing._replace(**moved) for crossing in record.held]
            passed = record.place.passed
            record.place.passed = {
                name: row and row._replace(**moved) for name, row in passed.items()
            }

    def add(
        self, frame: int, seconds: float, luma: np.ndarray, mask: np.ndarray, *, cut: bool = False
    ) -> Findings:
        """Take the next frame and its mask. At a `cut`, or a change of size, all tracks end."""
        found = Findings()
        if cut or mask.shape != self._shape:
            self._drawn_for = self._drawn_for or mask.shape
            self._end(self._linker.tracks, found)
            self._look_at(mask.shape, [], self._linker.count)
        if self._seconds is not None:
            elapsed = max(seconds - self._seconds, 1e-3)
            self._period += (min(elapsed, 4 * self._period) - self._period) / PERIOD_FRAMES
            self._judge.pass_time(elapsed)
        self._seconds = seconds

        table = find_blobs(mask, luma, self._plate.behind(luma, mask, seconds))
        self._end(self._linker.expire(seconds, self._period), found)
        found.blobs, moment = table.tolist(), Moment(frame, seconds, int(table[:, AREA].sum()))
        found.numbers, seen = self._linker.link(table, seconds, self._period)
        claimed = min((self._follow(one, moment, found) for one in seen), default=math.inf)
        undecided = min(
            (t.first for t in self._linker.tracks if self._records[t.number].evidence.verdict),
            default=math.inf,
        )
        found.events = self.events.add(moment, claimed, undecided)
        return found

    def finish(self) -> Findings:
        tracks, self._linker.tracks = self._linker.tracks, []
        found = Findings(events=self.events.finish())
        self._end(tracks, found)
        return found

    def _look_at(self, shape: tuple[int, ...], tracks: list[Track], count: int) -> None:
        self._shape = (shape[0], shape[1])
        self.marks = self._marks.rescaled(self._drawn_for or shape, shape)
        self._linker, self._plate = Linker(self._shape, tracks, count), Plate()
        self._judge, self._tripwires = Judge(math.hypot(*shape)), Tripwires(self.marks)

    def _follow(self, sighting: Sighting, moment: Moment, found: Findings) -> float:
        """Record a sighting. Returns the time from which it makes frames part of an event."""
        track, frame, seconds = sighting.track, moment.frame, moment.seconds
        record = self._records.get(track.number)
        if record is None:
            record = _Record(Evidence(track.box), Whereabouts(track.x, track.y))
            self._records[track.number] = record
        if record.tally is None:
            start = (record.place.x, record.place.y)  # in the clip before, if it was seen there
            record.tally = Tally(frame, frame, seconds, seconds, *start, *start, *start)
        swept = add_step(record.tally, sighting, frame) * track.size
        place, tally = record.place, record.tally
        for crossing in self._tripwires.follow(place, tally, sighting, frame, self._period):
            hold(record.held, crossing)
        claimed = seconds
        if record.evidence.verdict != REAL:
            self._judge.weigh(record.evidence, sighting, self._period)
            if record.evidence.verdict != REAL:
                return math.inf
            moment.tracks += 1
            swept, claimed = track.area + record.tally.distance * track.size, track.first
        moment.swept += 100 * swept / (self._shape[0] * self._shape[1])
        found.subjects.append(track)
        while record.held and seconds - record.held[0].seconds >= RETURN_SECONDS:
            found.crossings.append(record.held.pop(0))
        return claimed

    def _end(self, tracks: list[Track], found: Findings) -> None:
        for track in tracks:
            record = self._records.pop(track.number)
            if record.tally is not None:
                found.ended.append(Ended(track, record.tally, record.evidence.verdict))
                if record.evidence.verdict == REAL:
                    found.crossings += record.held
