"""Video files: read in order, entered at --start without decoding, and scouted ahead."""

from __future__ import annotations

import logging
import math
from collections.abc import Generator, Iterable, Iterator
from contextlib import ExitStack, closing, suppress
from itertools import chain, pairwise, tee
from pathlib import Path

import av
from av import VideoFrame

from _appkit.errors import InputError
from bgsub.settings import SCOUT_SECONDS
from bgsub.sources.ffmpeg.container import Video
from bgsub.sources.ffmpeg.decoding import Decoded, Picture, number_frames, play, whole_pictures
from bgsub.sources.ffmpeg.integrity import OnDamage, refuse_damage
from bgsub.sources.ffmpeg.packets import read_packets
from bgsub.sources.ffmpeg.recording import PacketBuffer
from bgsub.sources.ffmpeg.seeking import Entry, Index, Reader, Survey
from bgsub.sources.pixels import Converter
from bgsub.sources.scouting import LEVEL_SAMPLES, MAX_PACKETS, affordable_frames, around, plan
from bgsub.sources.source import Source
from bgsub.sources.timing import REORDERED_FRAMES, Clock, Timing

_log = logging.getLogger(__name__)


class VideoFile(Source):
    def __init__(self, path: Path, timing: Timing, *, skip_damage: bool) -> None:
        self.name, self.timing, self._path = str(path), timing, path
        self._skips_damage = skip_damage
        self._index = Index([-math.inf], [], False)
        self._begun: tuple[Decoded, Generator[Decoded]] | None = None
        with closing(self._open()) as video:
            self.fps, self.aspect = timing.fps or video.fps, video.aspect
            self._first = _first_picture(video)
            duration = max(video.container.duration or 0, 0) / av.time_base
            self.created = video.creation_time or path.stat().st_mtime - duration
        if duration:
            self.length = duration * video.fps / self.fps
            span = min(self.length, timing.end) - timing.start
            self.expected_frames = max(1, round(span * self.fps))
        first = self._first.frame
        if timing.start:  # the frames may have another size by then
            frames = self._decode()
            self._begun = next(self._from_start(frames)), frames
            first = self._begun[0].picture
            # Damage is met a few frames ahead of its place. Any before that is not the span's.
            self.gaps = min(self.gaps, int(self._reached - self._last_gap <= REORDERED_FRAMES))
        self._pixels = first.width * first.height
        self.first_picture, self.converter = first, Converter(first, self._level_samples)

    def close(self) -> None:
        if self._begun is not None:
            self._begun[1].close()

    def _open(self, skip: OnDamage = lambda reason: None) -> Video:
        """`skip` is told of the damage that is skipped. Only the real pass needs to know."""
        return Video(self._path, self.name, skip if self._skips_damage else refuse_damage)

    def _decode(self) -> Generator[Decoded]:
        begun, self._begun = self._begun, None
        frames = self._read() if begun is None else begun[1]
        with closing(frames):
            for decoded in chain(begun[:1] if begun else (), frames):
                self._reached = decoded.number
                yield decoded

    def _read(self) -> Generator[Decoded]:
        # Only decoding tells how many frames are damaged, and so left out of the count.
        if self.timing.start and not self._skips_damage:
            index = self._survey(self.timing.start, self.timing.start + SCOUT_SECONDS).exact()
            entry = index.entry_for(index.position_at(self.timing.start))
            with closing(self._open()) as video:
                if frames := self._enter(Reader(video, PacketBuffer(video)), index, entry):
                    video.on_pause = self._warn_of_pause
                    yield from frames
                    return
        with closing(self._open(self._skip_damage)) as video:
            video.on_pause = self._warn_of_pause
            yield from number_frames(video, play(video), self._clock())

    def _enter(self, reader: Reader, index: Index, entry: Entry) -> Iterator[Decoded] | None:
        if (pictures := reader.enter(entry)) is None:
            return None
        clock = self._clock(index.times[entry.position] if entry.position else 0.0)
        return number_frames(reader.video, pictures, clock, skipped=entry.position)

    def _survey(self, start: float, end: float) -> Index:
        """An index that reaches `end`, or as far past `start` as is worth looking."""
        end = min(end, start + MAX_PACKETS / self.fps)
        if not self._index.is_whole and self._index.times[-1] < end:
            with closing(self._open()) as video:
                self._index = Survey(video, self._first, self._clock()).up_to(end)
        return self._index

    def _sample(self, start: float, count: int, seconds: float) -> Generator[Decoded]:
        index = self._survey(start, start + seconds)
        length = index.times[-1] + 1 / self.fps if index.is_whole and index.times else math.inf
        return self._pick(index, around(start, seconds, count, length))

    def _pick(self, index: Index, parts: list[tuple[Timing, int]]) -> Generator[Decoded]:
        """So many frames from each of these spans, which follow one another."""
        count = sum(share for _, share in parts)
        budget = affordable_frames(self.expected_frames or 0, self._pixels, count)
        if index.position_at(parts[-1][0].end) <= budget:  # then no number need be a guess
            index = index.exact()
        first = index.entry_for(index.position_at(parts[0][0].start)).position
        starts = [entry.position for entry in index.entries if entry.position >= first]
        groups = [index.times[a:b] for a, b in pairwise([*starts, None])]
        wanted = {
            start + offset
            for span, share in parts
            for start, offsets in zip(
                starts, plan(groups, span, share, budget * share // count), strict=True
            )
            for offset in offsets
        }
        return self._fetch(index, sorted(wanted), parts[-1][0])

    def _fetch(self, index: Index, positions: Iterable[int], ahead: Timing) -> Generator[Decoded]:
        """The frames at these positions. Damage ends them, unless it lies before `ahead`."""
        reader, frames, spoilt = None, None, None
        with ExitStack() as files:
            for position in positions:
                if (entry := index.entry_for(position)) == spoilt:
                    continue
                if reader is None or (frames is None and entry.order <= reader.passed):
                    files.close()
                    reader = Reader(files.enter_context(closing(self._open())))
                if entry.order > reader.passed:
                    frames = self._enter(reader, index, entry)
                try:
                    sample = next((f for f in frames or () if f.number > position), None)
                except InputError:
                    if not ahead.is_early(index.times[position]):
                        raise
                    sample = None
                if sample is None:
                    frames, spoilt = None, entry
                else:
                    yield sample

    def _level_samples(self) -> Generator[VideoFrame]:
        index = self._survey(self.timing.start, self.timing.end)
        with suppress(InputError):
            for sample in self._pick(index, [(self.timing, LEVEL_SAMPLES)]):
                yield sample.picture


def _first_picture(video: Video) -> Picture:
    pictures, again = tee(whole_pictures(video, read_packets(video)))
    next(number_frames(video, pictures, Clock(video.fps)))  # or say why there is none
    first = next(again)
    lost = (first.stamp or 0) - (video.stream.start_time or 0) * video.time_base
    lost = lost if video.habits.stamps_showing else video.passed_over / video.fps
    if lost > 0.5 / video.fps:
        _log.warning("%s: left out %.2f s before the first key frame", video.name, lost)
    return first
