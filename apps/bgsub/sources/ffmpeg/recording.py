"""The packets behind the frames, with their sound, so that an excerpt need not be coded again."""

from __future__ import annotations

import io
from collections import deque
from collections.abc import Generator, Iterable
from fractions import Fraction
from typing import NamedTuple

import av
from av import Packet
from av.stream import Stream

from bgsub.sources.ffmpeg.container import Video
from bgsub.sources.ffmpeg.packets import Coded

MAX_WAITING = 2000  # packets
MAX_SKEW = 30.0  # seconds; sound that is further from its picture is on another clock


class Recorded(NamedTuple):
    """A packet of the video or of its sound."""

    track: Stream  # outlives the input; a template for a muxer, and its codec context decodes
    seconds: float  # when it is shown, on the clock of the frames
    is_entry: bool  # a key frame, at which an excerpt may begin
    data: Packet  # to be read and never written
    lead: float | None  # seconds by which it is decoded before it is shown

    def packet(self, origin: float) -> Packet:
        """A copy, stamped with its time after `origin`."""
        copy = Packet(self.data.size)
        copy.update(self.data)  # type: ignore[arg-type]
        copy.time_base = tick = Fraction(self.data.time_base)
        copy.pts = round((self.seconds - origin) / tick)
        copy.dts = None if self.lead is None else copy.pts - round(self.lead / tick)
        copy.duration, copy.is_keyframe = self.data.duration, self.data.is_keyframe
        return copy


def moved(packets: Iterable[Recorded], stamp: float, seconds: float) -> tuple[Recorded, ...]:
    """From the container's clock, on which a frame has `stamp`, to one where it has `seconds`."""
    return tuple(
        packet._replace(seconds=packet.seconds - stamp + seconds)
        for packet in packets
        if packet.track.type == "video" or abs(packet.seconds - stamp) < MAX_SKEW
    )


class PacketBuffer:
    """Keeps packets until their picture is decoded. Video is kept only if it has timestamps."""

    def __init__(self, video: Video) -> None:
        holder = av.open(io.BytesIO(), "w", format="null")
        sound = [track for track in video.container.streams.audio if track.codec_context][:1]
        self._index = video.stream.index
        self._tracks: dict[int, Stream] = {
            track.index: holder.add_stream_from_template(track, opaque=True)
            for track in ([video.stream, *sound] if video.habits.stamps_showing else sound)
        }
        self._waiting: deque[tuple[int, Recorded]] = deque(maxlen=MAX_WAITING)
        self._order, self._stamp, self._period = 0, 0.0, 1 / video.fps

    def add_sound(self, packet: Packet) -> None:
        if (track := self._tracks.get(packet.stream_index)) and packet.pts is not None:
            seconds = float(packet.pts * packet.time_base)
            self._waiting.append((self._order, Recorded(track, seconds, False, packet, 0.0)))

    def keep(self, packets: Iterable[Coded]) -> Generator[Coded]:
        """The same packets."""
        track = self._tracks.get(self._index)
        for coded in packets:
            self._order, shown, decoded = coded.order, coded.shown_at, coded.decoded_at
            self._stamp = self._stamp + self._period if shown is None else shown
            if track is not None:
                lead = None if decoded is None else self._stamp - decoded
                recorded = Recorded(track, self._stamp, coded.is_key, coded.packet, lead)
                self._waiting.append((coded.order, recorded))
            yield coded

    def release(self, order: int) -> list[Recorded]:
        """What was stored up to this packet of the video, on the container's clock."""
        released = []
        while self._waiting and self._waiting[0][0] <= order:
            released.append(self._waiting.popleft()[1])
        return released
