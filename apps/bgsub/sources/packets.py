"""A video track's packets, with a report of any that are missing or incomplete."""

from __future__ import annotations

import errno
from collections.abc import Generator, Iterator
from itertools import islice, pairwise
from pathlib import Path

import av
import av.logging
from av import Packet

from bgsub.sources.ffmpeg import DamageError, Log, Video
from bgsub.sources.lengths import Tally, shortfall


def read_packets(video: Video, path: Path | None = None) -> Generator[Packet]:
    """The packets. Losses go to `video.on_damage`; a failed read is always a DamageError."""
    seen, track = Tally(), video.stream.index
    packets = (p for p in map(seen.add, _all_tracks(video)) if p.stream_index == track)
    for packet in packets:
        if seen.counts[track] == 1 and _is_ruined_key_frame(video, packet):
            video.on_damage("its first key frame is destroyed")
        yield from _after_corrupt(video, packet, packets) if packet.is_corrupt else (packet,)
    if reason := shortfall(video, seen, path):
        video.on_damage(reason)


def _all_tracks(video: Video) -> Generator[Packet]:
    demuxed = video.container.demux()
    while True:
        with av.logging.Capture() as log:
            try:
                packet = next(demuxed, None)
            except av.ExitError:  # PyAV's timeout
                raise DamageError("it stalled") from None
            except av.FFmpegError as error:
                if error.errno != errno.EIO or video.has_size:
                    raise DamageError(error.strerror) from None
                packet = None  # how FFmpeg reports the close of an HTTP stream of no stated length
        _check_matroska(video, log)
        if packet is None:
            _check_matroska(video, video.opening_log)
            return
        if packet.size:  # an empty packet would put the decoder at its end
            yield packet


def _is_ruined_key_frame(video: Video, first: Packet) -> bool:
    """Whether the index promises a key frame where the first packet holds none.

    Without that promise, this is a recording that began between key frames.
    """
    if first.is_keyframe or video.format not in ("mov", "avi", "matroska"):
        return False
    entries = video.stream.index_entries[:2]
    if not entries or not entries[0].is_keyframe:
        return False
    if video.format == "matroska":  # lists only key frames
        return entries[0].timestamp == first.pts
    return not entries[-1].is_keyframe  # where the file marks none, FFmpeg marks all


def _after_corrupt(video: Video, marked: Packet, packets: Iterator[Packet]) -> list[Packet]:
    """A packet marked corrupt is damage, except where whole transport streams were joined.

    There the counters jump, as they do at a loss, but a key frame follows and no time is missing.
    """
    near = [marked, *islice(packets, 3 if video.format == "mpegts" else 0)]
    stamps = [packet.dts * video.time_base for packet in near if packet.dts is not None]
    has_gap = any(later - earlier >= 1.5 / video.fps for earlier, later in pairwise(stamps))
    if has_gap or not any(packet.is_keyframe for packet in near[1:]):
        video.on_damage("a packet is incomplete")
    return near


def _check_matroska(video: Video, log: Log) -> None:
    """Matroska's demuxer steps over what it cannot parse, and says so only in the log."""
    if log and video.format == "matroska":
        for level, component, message in log:
            is_error = level <= av.logging.ERROR and "Read error" not in message  # raised anyway
            if is_error and component.startswith("matroska"):
                video.on_damage(message.strip())
