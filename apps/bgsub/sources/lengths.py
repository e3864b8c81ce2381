"""Whether a container has delivered all that it declares. FFmpeg ends most cut files quietly."""

from __future__ import annotations

import math
import struct
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path

import av
from av import Packet

from bgsub.sources.ffmpeg import Video
from bgsub.sources.timing import REORDERED_FRAMES

TS_PACKET_BYTES = (188, 192, 204)
_UNKNOWN_RIFF_SIZES = (0, 0xFFFFFFFF)  # left by a writer that could not seek back
_UNKNOWN_AVI_CHUNKS = 1 << 30  # likewise


@dataclass
class Tally:
    """The packets read so far, of all tracks, since a cut may fall in any."""

    counts: Counter[int] = field(default_factory=Counter)
    latest: dict[int, Packet] = field(default_factory=dict)
    last: Packet | None = None
    position: int = 0  # of the last packet that has one
    stride: int = 0  # bytes; all packets start a multiple of this apart

    def add(self, packet: Packet) -> Packet:
        self.counts[packet.stream_index] += 1
        self.last = self.latest[packet.stream_index] = packet
        if packet.pos is not None:
            self.stride = math.gcd(self.stride, packet.pos - (self.position or packet.pos))
            self.position = packet.pos
        return packet


def shortfall(video: Video, seen: Tally, path: Path | None) -> str | None:
    """What the container has declared and not delivered, once it has ended."""
    if (last := seen.last) is None:
        return None
    size = (video.container.size or 0) if video.has_size else 0
    if video.format in ("mov", "avi"):
        index, count = video.stream.index_entries, seen.counts[video.stream.index]
        if count < len(index) and count < (declared := sum(entry.size > 0 for entry in index)):
            return f"its index lists {declared} frames"
    match video.format:
        case "mov":
            indices = (stream.index_entries for stream in video.container.streams)
            is_short = any(0 < size < i[-1].pos + i[-1].size for i in indices if len(i))
        case "avi" if path:
            is_short = _is_riff_short(path)
        case "avi":  # the header counts chunks, of which the last few may be empty
            missing = video.stream.frames - (seen.latest.get(video.stream.index, last).dts or 0)
            is_known = video.stream.frames < _UNKNOWN_AVI_CHUNKS
            is_short = is_known and missing * video.time_base > 1.5 / video.fps
        case "asf" if path:
            is_short = _is_asf_short(path)
        case "mxf":  # its duration counts frames
            is_short = seen.counts[video.stream.index] < (video.stream.duration or 0)
        case "flv" if size and (declared := _flv_bytes(video)):
            is_short = size < declared
        case "flv":
            reached = max((p.dts or 0) * p.time_base for p in seen.latest.values())
            slack = REORDERED_FRAMES / video.fps
            is_short = reached + slack < (video.container.duration or 0) / av.time_base
        case "yuv4mpegpipe":
            is_short = seen.position + last.size < size
        case "mpegts":
            fitting = [n for n in TS_PACKET_BYTES if size and seen.stride % n == 0]
            is_whole = not fitting or any(
                size % n == 0 or (size - seen.position) % n == 0 for n in fitting
            )
            return None if is_whole else "it ends inside a packet"
        case _:
            is_short = False
    return "it is shorter than it says" if is_short or last.is_corrupt else None


def _flv_bytes(video: Video) -> int:
    """The size in the header, or 0 from a writer that could not seek back."""
    text = video.container.metadata.get("filesize", "")
    return int(text) if text.isdecimal() else 0


def _is_asf_short(path: Path) -> bool:
    """A WMV file starts with a header object and a data object: each a GUID, then its length."""
    size, end = path.stat().st_size, 0
    with path.open("rb") as file:
        for _ in range(2):
            file.seek(min(end, size))
            end += int.from_bytes(file.read(24)[16:], "little")
    return end > size


def _is_riff_short(path: Path) -> bool:
    size, end = path.stat().st_size, 0
    with path.open("rb") as file:
        while end + 8 <= size:  # past 1 GB, an AVI file is a chain of RIFF chunks
            file.seek(end)
            tag, length = struct.unpack("<4sI", file.read(8))
            if tag != b"RIFF" or length in _UNKNOWN_RIFF_SIZES:
                return False
            end += 8 + length
    return end > size
