"""From packets to numbered, timed pictures."""

from __future__ import annotations

from collections.abc import Generator, Iterable, Sequence
from typing import NamedTuple

from av import VideoFrame

from _appkit.errors import InputError
from bgsub.sources.ffmpeg.bitstream import Kind
from bgsub.sources.ffmpeg.container import Video
from bgsub.sources.ffmpeg.integrity import DamageError, Tail, decode_checked, refuse_damage
from bgsub.sources.ffmpeg.packets import Coded, read_packets
from bgsub.sources.ffmpeg.recording import PacketBuffer, Recorded, moved
from bgsub.sources.timing import Clock

MAX_PENDING = 128  # packets; one that has given no picture by then never will


class Decoded(NamedTuple):
    """A frame as FFmpeg gives it."""

    number: int
    seconds: float
    picture: VideoFrame
    packets: tuple[Recorded, ...] = ()


class Picture(NamedTuple):
    frame: VideoFrame
    stamp: float | None  # seconds, by the container's clock
    order: int = 0  # of its packet
    packets: Sequence[Recorded] = ()  # on that clock too

    def timed(self, number: int, clock: Clock) -> Decoded:
        seconds = clock.tick(self.stamp, self.order)
        if self.stamp is None or clock.is_fixed:
            return Decoded(number, seconds, self.frame)
        return Decoded(number, seconds, self.frame, moved(self.packets, self.stamp, seconds))


def number_frames(
    video: Video, pictures: Iterable[Picture], clock: Clock, *, skipped: int = 0
) -> Generator[Decoded]:
    """The pictures up to damage that stops them; then an InputError names the frame."""
    number = skipped
    try:
        for picture in pictures:
            number += 1
            yield picture.timed(number, clock)
    except DamageError as damage:
        remedy = "; --skip-damage reads what is left" if video.on_damage is refuse_damage else ""
        raise InputError(
            f"{video.name} is truncated or damaged {place_after(number)} ({damage}){remedy}"
        ) from None
    if not number:
        raise InputError(f"{video.name} has no frame that can be decoded")


def place_after(number: int) -> str:
    return f"after frame {number}" if number else "at frame 1"


def play(video: Video) -> Generator[Picture]:
    """All the pictures, with the packets behind them."""
    buffer = PacketBuffer(video)
    video.share_decoding()
    return whole_pictures(video, read_packets(video, buffer.add_sound), buffer)


def whole_pictures(
    video: Video, packets: Iterable[Coded], buffer: PacketBuffer | None = None
) -> Generator[Picture]:
    """The pictures in order of showing. Damaged ones go to `video.on_damage` instead."""
    pending: dict[int | None, Coded] = {}
    tail = Tail(video.decoder, video.habits, video.fps)
    damage: DamageError | None = None
    remaining = iter(packets if buffer is None else buffer.keep(packets))
    while True:
        try:
            coded = next(remaining, None)
        except DamageError as error:
            coded, damage = None, error
        if coded is not None:
            pending[coded.order] = coded
            pending.pop(coded.order - MAX_PENDING, None)
            if coded.kind is not Kind.FILLER and not coded.is_hidden:
                tail.expect(coded.packet, coded.shown_at, is_key=coded.is_key)
        for frame in decode_checked(
            video.decoder, coded and coded.packet, video.name, video.report
        ):
            origin = pending.pop(frame.pts, None)
            if origin is not None and origin.is_hidden:
                continue
            order = frame.pts or 0
            kept = () if buffer is None else buffer.release(order)
            picture = Picture(frame, _stamp(video, frame, origin), order, kept)
            if damage is not None and not tail.is_next(picture.stamp):
                break  # B-frames before it are lost, so its number is unknown
            tail.receive(frame, picture.stamp)
            yield picture
        if coded is None:
            break
    if damage is not None:
        raise damage
    tail.check(pending, video.on_damage)


def _stamp(video: Video, frame: VideoFrame, origin: Coded | None) -> float | None:
    if video.habits.stamps_decoding:
        return None if frame.dts is None else frame.dts * video.time_base
    return None if origin is None else origin.shown_at
