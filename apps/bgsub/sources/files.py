"""Video files: read in order, entered at --start without decoding, and scouted ahead."""

from __future__ import annotations

import logging
import math
from collections.abc import Generator, Iterator
from contextlib import closing, suppress
from itertools import chain, groupby, islice
from pathlib import Path

import av
from av import Packet, VideoFrame

from _appkit.errors import InputError
from bgsub.sources.decoding import damage_report, decode_frames, stamp_of
from bgsub.sources.ffmpeg import DamageError, OnDamage, Video, refuse_damage
from bgsub.sources.packets import read_packets
from bgsub.sources.pixels import Converter
from bgsub.sources.scouting import LEVEL_SAMPLES, MAX_PACKETS, affordable_frames, around, plan
from bgsub.sources.source import Decoded, Source
from bgsub.sources.timing import REORDERED_FRAMES, Clock, Timing

# In these, a packet of progressive video is one frame, so frames can be counted undecoded.
COUNTABLE_CODECS = ("h264", "hevc", "vp9", "libdav1d", "mjpeg", "ffv1", "prores", "rawvideo")
HELD_BYTES = 64 << 20  # of packets since a key frame, past which decoding starts from it

_log = logging.getLogger(__name__)


class VideoFile(Source):
    def __init__(self, path: Path, timing: Timing, *, skip_damage: bool) -> None:
        self.name, self.timing, self._path = str(path), timing, path
        self._skips_damage = skip_damage
        with closing(self._open()) as video:
            self.fps, self.aspect = timing.fps or video.fps, video.aspect
            first = next(decode_frames(video, read_packets(video, path), Clock(self.fps))).picture
            self._origin = stamp_of(video, first)
            lost = (first.pts or 0) - (video.stream.start_time or 0)
            if video.format != "avi" and lost * video.time_base > 0.5 / video.fps:
                _log.warning(
                    "%s: left out %.2f s before the first key frame", path, lost * video.time_base
                )
            self._first_pts = first.pts or 0
            is_unordered = video.format == "avi" and video.decoder.has_b_frames
            if is_unordered:  # the first picture bears the stamp of a later packet
                self._origin = 0.0
            self._can_skip = (
                video.decoder.name in COUNTABLE_CODECS
                and not first.interlaced_frame
                and not is_unordered
                and first.pts is not None
            )
            self._length = math.inf  # seconds
            if duration := video.container.duration:
                self._length = duration / av.time_base * video.fps / self.fps
                span = min(self._length, timing.end) - timing.start
                self.expected_frames = max(1, round(span * self.fps))
        self._pixels = first.width * first.height
        self.converter = Converter(first, self._level_samples)

    def _open(self, skip: OnDamage = lambda reason: None) -> Video:
        """`skip` is told of the damage that is skipped. Only the real pass needs to know."""
        on_damage = skip if self._skips_damage else refuse_damage
        return Video(f"file:{self._path}", self.name, on_damage)  # else a colon names a protocol

    def _decode(self) -> Generator[Decoded]:
        with closing(self._open(self._skip_damage)) as video:
            video.share_decoding()
            skipped, packets = self._enter(video, self.timing.start)
            fixed_rate = self.timing.fps is not None
            origin = self._origin if skipped and not fixed_rate else None
            clock = Clock(self.fps, fixed_rate=fixed_rate, origin=origin, skipped=skipped)
            for decoded in decode_frames(video, packets, clock, skipped=skipped):
                self._reached = decoded.number
                yield decoded

    def _seconds(self, video: Video, packet: Packet, index: int) -> float:
        """When a packet's frame is shown, as far as can be told without decoding it."""
        ticks = packet.dts if video.format == "avi" else packet.pts
        if self.timing.fps is not None or ticks is None or self._origin is None:
            return index / self.fps
        return ticks * video.time_base - self._origin

    def _enter(self, video: Video, start: float) -> tuple[int, Iterator[Packet]]:
        """The packets from the last key frame before `start`, and the count of frames before."""
        packets = read_packets(video, self._path)
        if start == 0 or not self._can_skip:
            return 0, packets
        held: list[Packet] = []
        skipped = count = size = 0
        key = previous = -math.inf
        try:
            for packet in packets:
                if packet.pts is None or (packet.dts is not None and packet.dts < previous):
                    held.append(packet)  # from a reset of the clock on, only decoding can tell
                    break
                previous = previous if packet.dts is None else packet.dts
                is_late = self._seconds(video, packet, count) > start
                is_shown = packet.pts >= self._first_pts and not packet.is_discard
                shown_by = self._seconds(video, packet, count + REORDERED_FRAMES)
                if packet.is_keyframe and is_shown and shown_by <= start:
                    held, size, skipped, key = [], 0, count, packet.pts
                if packet.pts < key:  # shown before its key frame, as in an open group
                    skipped += is_shown and skipped > 0
                else:
                    held.append(packet)
                count += is_shown
                size += packet.size
                if is_late or size > HELD_BYTES:
                    break
        except DamageError as damage:
            raise damage_report(video, count, damage) from None
        return skipped, chain(held, packets)

    def _survey(self, start: float, end: float) -> list[list[float]]:
        """The times of the frames in each group, from `_enter` to the end of the scouted part."""
        groups: list[list[float]] = []
        with closing(self._open()) as video, suppress(DamageError):
            skipped, packets = self._enter(video, start)
            index = skipped
            for packet in islice(packets, MAX_PACKETS):
                if packet.is_keyframe:
                    groups.append([])
                if groups and not packet.is_discard:
                    groups[-1].append(self._seconds(video, packet, index))
                    index += 1
                    if groups[-1][-1] > end + REORDERED_FRAMES / self.fps:
                        break
        return [sorted(times) for times in groups]

    def _sample(self, count: int, seconds: float) -> Generator[Decoded]:
        return self._pick(around(self.timing.start, seconds, count, self._length))

    def _pick(self, parts: list[tuple[Timing, int]]) -> Generator[Decoded]:
        """So many frames from each of these spans, which follow one another."""
        start, count = parts[0][0].start, sum(share for _, share in parts)
        groups = self._survey(start, parts[-1][0].end)
        budget = affordable_frames(self.expected_frames or 0, self._pixels, count)
        plans = [plan(groups, span, share, budget * share // count) for span, share in parts]
        wanted = [set().union(*offsets) for offsets in zip(*plans, strict=True)]
        with closing(self._open()) as video, suppress(DamageError):
            video.share_decoding()
            number, packets = self._enter(video, start)
            latest = -math.inf
            for times, offsets, group in zip(groups, wanted, _by_key_frame(packets), strict=False):
                if offsets:
                    pictures = decode_frames(video, group, Clock(self.fps))
                    try:
                        for offset, (*_, picture) in enumerate(islice(pictures, max(offsets) + 1)):
                            if offset in offsets and times[offset] > latest:
                                latest = times[offset]
                                yield Decoded(number + offset + 1, latest, picture)
                    except InputError:
                        if not self.timing.is_early(times[-1]):  # or else the run never meets it
                            raise
                    video.decoder.flush_buffers()
                number += len(times)

    def _level_samples(self) -> Generator[VideoFrame]:
        with suppress(InputError):
            yield from (sample.picture for sample in self._pick([(self.timing, LEVEL_SAMPLES)]))


def _by_key_frame(packets: Iterator[Packet]) -> Iterator[Iterator[Packet]]:
    """Runs of packets that each start with a key frame."""
    keys = 0

    def keys_so_far(packet: Packet) -> int:
        nonlocal keys
        keys += packet.is_keyframe
        return keys

    return (group for key, group in groupby(packets, keys_so_far) if key)
