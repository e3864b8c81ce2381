"""From packets to numbered, timed pictures."""

from __future__ import annotations

from collections.abc import Generator, Iterable, Sequence
from typing import NamedTuple

from av import VideoFrame

from _appkit.errors import InputError
from bgsub.sources.bitstream import Kind
from bgsub.sources.ffmpeg import Video
from bgsub.sources.integrity import DamageError, decode_checked, refuse_damage
from bgsub.sources.packets import Coded, read_packets
from bgsub.sources.recording import Recorded, Recorder, moved
from bgsub.sources.source import Decoded, place_after
from bgsub.sources.timing import Clock

PICTURE_BYTES = 64  # a smaller packet may be a header or a "repeat the last picture"
MAX_PENDING = 128  # packets; one that has given no picture by then never will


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


def play(video: Video) -> Generator[Picture]:
    """All the pictures, with the packets behind them."""
    recorder = Recorder(video)
    video.share_decoding()
    return whole_pictures(video, read_packets(video, recorder.add_sound), recorder)


def whole_pictures(
    video: Video, packets: Iterable[Coded], recorder: Recorder | None = None
) -> Generator[Picture]:
    """The pictures in order of showing. Damaged ones go to `video.on_damage` instead."""
    pending: dict[int | None, Coded] = {}
    last: Picture | None = None
    latest: Coded | None = None  # the last to be shown since a key frame, which must come out
    damage: DamageError | None = None
    remaining = iter(packets if recorder is None else recorder.keep(packets))
    while True:
        try:
            coded = next(remaining, None)
        except DamageError as error:
            coded, damage = None, error
        if coded is not None:
            pending[coded.order] = coded
            pending.pop(coded.order - MAX_PENDING, None)
            latest = _later(latest, coded)
        for frame in decode_checked(
            video.decoder, coded and coded.packet, video.name, video.report
        ):
            origin = pending.pop(frame.pts, None)
            if origin is not None and origin.is_hidden:
                continue
            order = frame.pts or 0
            kept = () if recorder is None else recorder.release(order)
            picture = Picture(frame, _stamp(video, frame, origin), order, kept)
            if damage is not None and not _follows(video, last, picture):
                break  # B-frames before it are lost, so its number is unknown
            yield (last := picture)
        if coded is None:
            break
    if damage is not None:
        raise damage
    # PyAV drops an error that comes while the decoder is drained, and the pictures behind it.
    if last is None or last.frame.interlaced_frame or video.decoder.thread_count == 1:
        return  # fields may have a packet each, and one thread holds no error back
    if latest is not None and latest.order in pending:
        video.on_damage("the last frames do not decode")


def _stamp(video: Video, frame: VideoFrame, origin: Coded | None) -> float | None:
    if video.habits.stamps_decoding:
        return None if frame.dts is None else frame.dts * video.time_base
    return None if origin is None else origin.shown_at


def _later(latest: Coded | None, coded: Coded) -> Coded | None:
    """Of two packets, the one that is shown later, if it surely holds a picture."""
    is_picture = coded.kind is not Kind.FILLER and coded.packet.size > PICTURE_BYTES
    if coded.shown_at is None or coded.is_hidden or not is_picture:
        return latest
    if latest is None or coded.is_key or coded.shown_at > (latest.shown_at or 0):
        return coded
    return latest


def _follows(video: Video, earlier: Picture | None, later: Picture) -> bool:
    if earlier is None:
        return True
    if earlier.stamp is None or later.stamp is None or video.habits.stamps_decoding:
        return False
    return later.stamp - earlier.stamp < 1.5 / video.fps
