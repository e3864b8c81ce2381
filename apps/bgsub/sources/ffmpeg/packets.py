"""A video track's packets in stored order, each with its timestamps and what it holds."""

from __future__ import annotations

from collections.abc import Callable, Generator
from typing import NamedTuple

from av import Packet

from bgsub.sources.ffmpeg.bitstream import Kind, reader_for
from bgsub.sources.ffmpeg.container import Video

WRAP_SECONDS = 600  # a clock that comes round this near its last stamp has wrapped, not jumped
MAX_NOTE_BYTES = 1 << 20  # that wait for a picture


class Coded(NamedTuple):
    packet: Packet  # whose `pts` is `order`, by which its picture is known again
    order: int  # from 0
    kind: Kind
    has_headers: bool
    is_hidden: bool  # decoded for the sake of others, as before the start of an edit list
    shown_at: float | None  # seconds, by the container's clock
    decoded_at: float | None

    @property
    def is_key(self) -> bool:
        return self.kind in (Kind.CLOSED, Kind.OPEN)


def read_packets(
    video: Video, on_other: Callable[[Packet], None] | None = None
) -> Generator[Coded]:
    """The packets from the first key frame on. Those of other tracks go to `on_other`."""
    read, seconds = reader_for(video.decoder), _Stamps(video)
    track, order = video.stream.index, 0
    notes, has_headers = b"", False
    for packet in video.packets():
        if packet.stream_index != track:
            if on_other is not None:
                on_other(packet)
            continue
        content = read(packet)
        if content.kind is Kind.FILLER and packet.size == 1:  # Xvid's, for a frame held back
            continue
        has_headers |= content.has_headers or packet.has_sidedata("new_extradata")
        if content.kind is Kind.NOTES and len(notes) < MAX_NOTE_BYTES:
            notes += bytes(packet)  # since the decoder takes a packet without a picture for damage
            continue
        if order or packet.is_keyframe:  # a recording may begin between key frames
            stamps = seconds(packet.pts), seconds(packet.dts)
            whole = _behind(notes, packet) if notes else packet
            whole.pts = order
            yield Coded(whole, order, content.kind, has_headers, packet.is_discard, *stamps)
            order, notes, has_headers = order + 1, b"", False
        else:
            video.passed_over += content.kind is not Kind.FILLER


def _behind(notes: bytes, packet: Packet) -> Packet:
    whole = Packet(len(notes) + packet.size)
    whole.update(notes + bytes(packet))
    whole.dts, whole.duration, whole.time_base = packet.dts, packet.duration, packet.time_base
    whole.is_keyframe = packet.is_keyframe
    for extra in packet.iter_sidedata():
        whole.set_sidedata(extra)
    return whole


class _Stamps:
    """From a container's ticks to seconds, which go on where its clock wraps round."""

    def __init__(self, video: Video) -> None:
        self._time_base, self._turn = video.time_base, video.habits.wraps_at
        self._last: int | None = None
        self._added = 0

    def __call__(self, ticks: int | None) -> float | None:
        if ticks is None:
            return None
        if self._turn is not None and self._last is not None:
            step = ticks + self._added - self._last
            turns = round(step / self._turn)
            if abs(step - turns * self._turn) * self._time_base < WRAP_SECONDS:
                self._added -= turns * self._turn
        self._last = ticks + self._added
        return self._last * self._time_base
