"""Entering a video in the middle, with the numbers and times that decoding it all would give.

A survey of the packets predicts each frame's time, and finds the key frames. It stays exact until
it meets something that only decoding can settle, such as a clock that is set back.
"""

from __future__ import annotations

import heapq
from bisect import bisect_left, bisect_right
from collections import deque
from collections.abc import Generator, Iterable, Iterator
from contextlib import suppress
from itertools import chain, dropwhile
from typing import NamedTuple

import av
from av.video.frame import PictureType

from bgsub.sources.ffmpeg.bitstream import COUNTABLE, Kind
from bgsub.sources.ffmpeg.container import Video
from bgsub.sources.ffmpeg.decoding import Picture, whole_pictures
from bgsub.sources.ffmpeg.integrity import DamageError
from bgsub.sources.ffmpeg.packets import Coded, read_packets
from bgsub.sources.ffmpeg.recording import PacketBuffer
from bgsub.sources.timing import REORDERED_FRAMES, ROUNDING, Clock


class Entry(NamedTuple):
    """A key frame."""

    position: int  # the count of frames shown before it
    order: int  # of its packet
    is_exact: bool  # whether its position and time are sure


BEGINNING = Entry(0, 0, True)


class Index(NamedTuple):
    times: list[float]  # of each frame, in seconds after the first
    entries: list[Entry]
    is_whole: bool  # whether the clip ends there

    def exact(self) -> Index:
        return self._replace(entries=[entry for entry in self.entries if entry.is_exact])

    def position_at(self, seconds: float) -> int:
        return bisect_left(self.times, seconds - ROUNDING)

    def entry_for(self, position: int) -> Entry:
        return self.entries[bisect_right(self.entries, position, key=lambda e: e.position) - 1]


class Survey:
    """One pass over a video's packets. `first` is the first picture that decoding gives."""

    def __init__(self, video: Video, first: Picture, clock: Clock) -> None:
        self._video, self._first, self._clock = video, first, clock
        self._by_decoding = video.habits.stamps_decoding
        has_fields = video.decoder.name == "h264" and first.frame.interlaced_frame
        self._is_exact = video.decoder.name in COUNTABLE and not has_fields

    def up_to(self, seconds: float) -> Index:
        times: list[float] = []
        entries, previous = [BEGINNING], None
        for coded, stamp in self._shown(self._sorted(_keys_in_place(self._pictures()))):
            if times and not self._by_decoding:  # all have stamps, and in order, or none has
                self._is_exact &= _step(previous, stamp) > 0 or (previous, stamp) == (None, None)
            if coded.is_key and times:
                self._is_exact &= self._by_decoding or stamp == coded.shown_at
                entries.append(Entry(len(times), coded.order, self._is_exact))
            times.append(self._clock.tick(previous := stamp))
            if times[-1] > seconds:
                return Index(times, entries, False)
        return Index(times, entries, True)

    def _pictures(self) -> Generator[tuple[Coded, int]]:
        """The packets that give a frame, each with the count of the clock's resets so far."""
        resets, previous = 0, None
        with suppress(DamageError):  # which the pass that decodes will report
            for coded in read_packets(self._video):
                self._is_exact &= coded.kind is not Kind.UNSURE
                if previous and _step(previous.decoded_at, coded.decoded_at) < 0:
                    self._is_exact = False
                    resets += coded.is_key or self._is_set_back(previous, coded)
                previous = coded
                if coded.kind is not Kind.FILLER and not coded.is_hidden:
                    yield coded, resets

    def _is_set_back(self, previous: Coded, coded: Coded) -> bool:
        if self._video.habits.stores_both_stamps:  # nothing is shown before it is decoded
            return _step(previous.decoded_at, coded.shown_at) < 0
        # FFmpeg guesses the times of decoding, and B-frames can mislead it.
        return _step(previous.shown_at, coded.shown_at) * self._video.fps < -REORDERED_FRAMES

    def _sorted(
        self, pictures: Iterable[tuple[Coded, int]]
    ) -> Generator[tuple[Coded, float | None]]:
        """The same packets, with their stamps dealt out in rising order."""
        waiting: deque[Coded] = deque()
        stamps: list[tuple[int, float]] = []
        # In AVI and ASF, a picture bears the stamp of the later packet that releases it.
        late = self._video.decoder.reorder_depth if self._by_decoding else 0

        def deal() -> tuple[Coded, float | None]:
            nonlocal late
            while late and stamps:
                late -= 1
                heapq.heappop(stamps)
            coded = waiting.popleft()
            has_stamp = stamps and self._stamp(coded) is not None
            return coded, heapq.heappop(stamps)[1] if has_stamp else None

        for coded, resets in pictures:
            waiting.append(coded)
            if (stamp := self._stamp(coded)) is not None:
                heapq.heappush(stamps, (resets, stamp))
            if len(waiting) > 2 * REORDERED_FRAMES:
                yield deal()
        while waiting:
            yield deal()

    def _shown(
        self, pictures: Iterable[tuple[Coded, float | None]]
    ) -> Iterator[tuple[Coded, float | None]]:
        """Without those at the beginning that lack the pictures which they were coded from."""
        first = self._first
        if (least := first.stamp) is not None and not self._by_decoding:
            return dropwhile(lambda pair: pair[1] is not None and pair[1] < least, pictures)
        self._is_exact &= first.order == 0
        return dropwhile(lambda pair: pair[0].order != first.order, pictures)

    def _stamp(self, coded: Coded) -> float | None:
        return coded.decoded_at if self._by_decoding else coded.shown_at


def _step(earlier: float | None, later: float | None) -> float:
    return 0 if earlier is None or later is None else later - earlier


def _keys_in_place(pictures: Iterable[tuple[Coded, int]]) -> Generator[tuple[Coded, int]]:
    """Each key frame is moved behind the pictures that are stored after it and shown before."""
    held = None
    for pair in pictures:
        if held is not None and pair[0].kind is not Kind.LEADING:
            yield held
            held = None
        if pair[0].kind is Kind.OPEN:
            held = pair
        else:
            yield pair
    if held is not None:
        yield held


class Reader:
    """Decodes a video from one key frame after another, going only forwards."""

    def __init__(self, video: Video, buffer: PacketBuffer | None = None) -> None:
        self.video, self._buffer = video, buffer
        self.passed = -1  # the order of the last packet read
        on_sound = None if buffer is None else buffer.add_sound
        self._packets = self._counted(read_packets(video, on_sound))
        video.share_decoding()

    def enter(self, entry: Entry) -> Iterator[Picture] | None:
        """The pictures from an entry that lies ahead. None if it gives no whole picture."""
        if entry == BEGINNING:
            return whole_pictures(self.video, self._packets, self._buffer)
        with suppress(DamageError, StopIteration):
            pictures = whole_pictures(self.video, self._from(entry), self._buffer)
            first = next(pictures)
            is_intra = first.frame.key_frame or first.frame.pict_type == PictureType.I
            if first.order == entry.order and is_intra:
                return chain([first], pictures)
        return None

    def _counted(self, packets: Iterable[Coded]) -> Generator[Coded]:
        for coded in packets:
            self.passed = coded.order
            yield coded

    def _from(self, entry: Entry) -> Generator[Coded]:
        headers, is_leading = None, False
        for coded in self._packets:
            if coded.order < entry.order:
                headers = coded if coded.has_headers or not coded.order else headers
            elif coded.order == entry.order:
                self._prepare(None if coded.has_headers else headers)
                is_leading = coded.kind is Kind.OPEN
                yield coded
            else:
                is_leading &= coded.kind in (Kind.LEADING, Kind.FILLER)
                yield coded._replace(is_hidden=True) if is_leading else coded

    def _prepare(self, headers: Coded | None) -> None:
        """Empty the decoder, and show it the latest headers that it would have met on the way."""
        decoder = self.video.decoder
        if headers is not None:
            decoder.flush_buffers()
            with suppress(av.FFmpegError):  # that picture itself is not wanted
                decoder.decode(headers.packet)
                decoder.decode(None)
        decoder.flush_buffers()
