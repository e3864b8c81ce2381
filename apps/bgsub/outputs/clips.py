"""A short MP4 and a picture for each event, cut as the frames go by, from files and cameras alike.

The last few seconds are held back, since an event is known only after it has begun. They are held
as the source's own packets where a browser plays those, and otherwise as frames to be encoded.
"""

from __future__ import annotations

import math
from collections import deque
from collections.abc import Iterator
from contextlib import ExitStack, closing
from dataclasses import dataclass
from itertools import count, islice
from pathlib import Path
from typing import Any, Generic, TypeVar

import cv2

from _appkit.outputs import atomic_output
from bgsub.outputs.sound import open_sound
from bgsub.outputs.thumbnails import Thumbnails
from bgsub.outputs.videos import VideoWriter, to_picture
from bgsub.planes import Planes
from bgsub.results.filenames import CLIPS, event_files, event_name
from bgsub.sources.ffmpeg.recording import Recorded
from bgsub.sources.source import Frame, Source
from bgsub.tracking.events import Event, EventFinder
from bgsub.tracking.tracker import Findings

MARGIN_SECONDS = 2.0  # before and after an event
KEY_SECONDS = 20.0  # with no key frame for longer, frames are encoded
HELD_PIXELS = 250_000_000  # of frames to be encoded; past that, the margin is shorter
WIDEST = 2048  # pixels; larger frames are halved before they are held
PLAYABLE = ("h264", "vp9", "av1"), ("yuv420p", "yuvj420p")

Item = TypeVar("Item", Recorded, Frame)


class _Ring(Generic[Item]):
    """The latest items, each at a place that counts from the first there ever was."""

    def __init__(self) -> None:
        self.items: deque[Item] = deque()
        self.start = 0

    def since(self, place: int) -> Iterator[tuple[int, Item]]:
        place = max(place, self.start)
        return enumerate(islice(self.items, place - self.start, None), place)

    def place_of(self, seconds: float) -> int:
        later = (place for place, item in self.since(0) if item.seconds >= seconds)
        return next(later, self.start + len(self.items))

    def drop_before(self, place: int) -> None:
        while self.items and self.start < place:
            self.items.popleft()
            self.start += 1


class _Past:
    """What is held back."""

    def __init__(self) -> None:
        self.video: _Ring[Recorded] = _Ring()
        self.sound: _Ring[Recorded] = _Ring()
        self.frames: _Ring[Frame] = _Ring()
        # The key frames with their places, and the first packet of each connection.
        self._entries: deque[tuple[int, Recorded]] = deque()
        self._track: object = None
        self._horizon = -math.inf  # no clip will start earlier
        self._uncopied = -math.inf  # the last frame that no copy could show
        self.connected = -math.inf  # when the stream last became another

    def add(self, frame: Frame, *, is_encoding: bool) -> None:
        for packet in frame.packets:
            if packet.track.type != "video":
                self.sound.items.append(packet)
                continue
            if packet.is_entry or packet.track is not self._track:
                self._entries.append((self.video.start + len(self.video.items), packet))
            if self._track not in (None, packet.track):
                self.connected = packet.seconds
            self._track = packet.track
            self.video.items.append(packet)
        if self.entry(frame.seconds - 0.01) is None:
            self._uncopied = frame.seconds
        if is_encoding or self._uncopied >= self._horizon:
            self.frames.items.append(Frame(frame.number, frame.seconds, _smaller(frame.planes)))

    def entry(self, seconds: float) -> tuple[int, Recorded] | None:
        """The key frame from which a copy can show this moment."""
        for place, packet in reversed(self._entries):
            if packet.seconds <= seconds + 1e-3:
                is_near = seconds - packet.seconds < KEY_SECONDS
                return (place, packet) if is_near and _starts_a_copy(packet) else None
        return None

    def forget(self, seconds: float) -> None:
        """All that no clip needs which starts at this time or later."""
        self._horizon, entry = seconds, self.entry(seconds)
        self.video.drop_before(entry[0] if entry else self.video.place_of(seconds))
        while self._entries and self._entries[0][0] < self.video.start:
            self._entries.popleft()
        self.sound.drop_before(self.sound.place_of(seconds))
        self.frames.drop_before(self.frames.place_of(seconds))
        if held := self.frames.items:
            room = HELD_PIXELS // held[-1].planes.luma.size
            self.frames.drop_before(self.frames.start + len(held) - room)


class _Clip:
    """One file, from `start` on. It is whole or absent."""

    def __init__(self, path: Path, start: float, past: _Past, source: Source, like: Path | None):
        self._past, self._entry = past, past.entry(start)
        self._next = self._entry[0] if self._entry else past.frames.place_of(start)
        with ExitStack() as files:
            partial = files.enter_context(atomic_output(path, like=like))
            if self._entry is None:
                _, first = next(past.frames.since(self._next))
                start, self._shape = first.seconds, first.planes.luma.shape
            self._video = files.enter_context(closing(VideoWriter(partial, "mp4", start)))
            if self._entry is None:
                self._video.add_h264(source, self._shape)
            else:
                self._copy = self._video.container.add_stream_from_template(
                    self._entry[1].track, opaque=True
                )
            self._next_sound = past.sound.place_of(start)
            heard = next(past.sound.since(self._next_sound), None)
            self._sound = heard and open_sound(self._video, heard[1].track, start)
            if self._sound:
                files.callback(self._sound.close)
            self._files = files.pop_all()

    @property
    def is_encoded(self) -> bool:
        return self._entry is None

    def extend(self, end: float) -> float | None:
        """Write up to `end`. Returns the time at which the stream became another, if it did."""
        change = None
        if self._entry is None:
            for place, frame in self._past.frames.since(self._next):
                if frame.seconds > end:
                    break
                self._video.add(to_picture(frame.planes, self._shape)[0], frame.seconds)
                self._next = place + 1
        else:
            for place, recorded in self._past.video.since(self._next):
                if recorded.seconds > end:
                    break
                if recorded.track is not self._entry[1].track:
                    change = recorded.seconds
                    break
                self._video.copy(recorded, self._copy)
                self._next = place + 1
        for place, recorded in self._past.sound.since(self._next_sound):
            if self._sound is None or recorded.seconds > end:
                break
            if recorded.track is self._sound.track:
                self._sound.add(recorded)
            self._next_sound = place + 1
        return change

    def close(self) -> None:
        self._files.close()


@dataclass
class _Cutting:
    """An event whose clip is not yet whole."""

    event: Event
    start: float  # of its next part
    clip: _Clip | None = None


class Clips:
    """`begun` events of this clip were found by an earlier run, which this one resumes."""

    def __init__(self, folder: Path, source: Source, like: Path | None, begun: int) -> None:
        self._folder, self._source, self._like = folder / CLIPS, source, like
        for number, path in event_files(folder):
            if number > begun:
                path.unlink()
        self._past, self._thumbnails = _Past(), Thumbnails(source)
        self._cuttings: dict[int, _Cutting] = {}
        self._first = math.inf  # the time of this run's first frame

    def write(self, frame: Frame, found: Findings, finder: EventFinder) -> None:
        self._first = min(self._first, frame.seconds)
        is_encoding = any(c.clip and c.clip.is_encoded for c in self._cuttings.values())
        self._past.add(frame, is_encoding=is_encoding)
        self._thumbnails.add(frame, found.subjects)
        self._follow(found.events, finder.open, frame.seconds)
        if finder.settled is not None:
            self._past.forget(finder.settled - MARGIN_SECONDS)

    def finish(self, ended: list[Event]) -> None:
        self._follow(ended, None, math.inf)

    def close(self) -> None:
        with ExitStack() as clips:
            for cutting in self._cuttings.values():
                if cutting.clip is not None:
                    clips.callback(cutting.clip.close)

    def _follow(self, ended: list[Event], current: Event | None, now: float) -> None:
        for event in ended:
            if jpeg := self._thumbnails.take(event):
                path = self._folder / event_name(event.number, ".jpg")
                with atomic_output(path, like=self._like) as partial:
                    partial.write_bytes(jpeg)
        if current is not None:
            self._thumbnails.forget_all_but_the_best(current)
        for event in filter(None, (*ended, current)):
            if event.number not in self._cuttings:
                connected = self._past.connected
                earliest = max(self._first, connected if connected <= event.start_seconds else 0)
                start = max(event.start_seconds - MARGIN_SECONDS, earliest)
                self._cuttings[event.number] = _Cutting(event, start)
        for number, cutting in list(self._cuttings.items()):
            end = cutting.event.end_seconds + MARGIN_SECONDS
            is_over = cutting.event is not current and now > end
            # A part waits, since its sound may be stored later than its pictures.
            while cutting.clip or is_over or now >= cutting.start + MARGIN_SECONDS:
                clip = cutting.clip = cutting.clip or self._begin(number, cutting.start)
                change = clip.extend(end) if clip else None
                if clip and (is_over or change is not None):
                    cutting.clip = None
                    clip.close()
                if change is None:
                    break
                cutting.start = change
            if is_over:
                del self._cuttings[number]

    def _begin(self, number: int, start: float) -> _Clip | None:
        """An event's next part, if there is something to start it from."""
        frames = self._past.frames.items
        if self._past.entry(start) is None and not (frames and frames[-1].seconds >= start):
            return None
        paths = (self._folder / event_name(number, ".mp4", part) for part in count(1))
        path = next(path for path in paths if not path.exists())
        return _Clip(path, start, self._past, self._source, self._like)


def _starts_a_copy(packet: Recorded) -> bool:
    codecs, formats = PLAYABLE
    context: Any = packet.track.codec_context
    return packet.is_entry and context.codec.canonical_name in codecs and context.pix_fmt in formats


def _smaller(planes: Planes) -> Planes:
    while planes.luma.shape[1] > WIDEST:
        planes = type(planes)(*(None if plane is None else cv2.pyrDown(plane) for plane in planes))  # type: ignore[arg-type]
    return planes
