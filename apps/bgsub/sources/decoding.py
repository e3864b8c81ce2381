"""From packets to numbered, timed pictures."""

from __future__ import annotations

import math
from collections import deque
from collections.abc import Generator, Iterable

import av
import av.logging
from av import Packet, VideoFrame

from _appkit.errors import InputError
from bgsub.sources.ffmpeg import TOO_LARGE, DamageError, Video, explain, refuse_damage
from bgsub.sources.source import Decoded, place_after
from bgsub.sources.timing import REORDERED_FRAMES, Clock

PICTURE_BYTES = 64  # a smaller packet may be a header or a "repeat the last picture"


def stamp_of(video: Video, picture: VideoFrame) -> float | None:
    """The picture's timestamp in seconds. AVI stores only the order of decoding."""
    ticks = picture.dts if video.format == "avi" else picture.pts
    return None if ticks is None else ticks * video.time_base


def decode_frames(
    video: Video, packets: Iterable[Packet], clock: Clock, *, skipped: int = 0
) -> Generator[Decoded]:
    """The whole pictures, up to damage that stops them; then an InputError names the frame."""
    number = skipped
    try:
        for picture in whole_pictures(video, packets):
            number += 1
            yield Decoded(number, clock.tick(stamp_of(video, picture)), picture)
    except DamageError as damage:
        raise damage_report(video, number, damage) from None
    if not number:
        raise InputError(f"{video.name} has no frame that can be decoded")


def damage_report(video: Video, frames_read: int, damage: DamageError) -> InputError:
    remedy = "; --skip-damage reads what is left" if video.on_damage is refuse_damage else ""
    place = place_after(frames_read)
    return InputError(f"{video.name} is truncated or damaged {place} ({damage}){remedy}")


def whole_pictures(video: Video, packets: Iterable[Packet]) -> Generator[VideoFrame]:
    """The pictures from the first key frame on. Damaged ones go to `video.on_damage` instead."""
    last: VideoFrame | None = None
    latest = -math.inf  # the highest timestamp sent since a key frame, which must come out
    shown: deque[int | None] = deque(maxlen=REORDERED_FRAMES)
    damage: DamageError | None = None
    remaining = iter(packets)
    started = False
    while True:
        try:
            packet = next(remaining, None)
        except DamageError as error:
            packet, damage = None, error
        if packet is not None:
            started = started or packet.is_keyframe
            if not started:  # a recording that was cut between key frames
                continue
            if packet.pts is not None and not packet.is_discard and packet.size > PICTURE_BYTES:
                latest = packet.pts if packet.is_keyframe else max(latest, packet.pts)
        for picture in _decode_packet(video, packet):
            if picture.is_corrupt:
                video.on_damage("the decoder found errors")
                continue
            if damage is not None and not _follows(video, last, picture):
                break  # B-frames before it are lost, so its number is unknown
            last = picture
            shown.append(picture.pts)
            yield picture
        if packet is None:
            break
    if damage is not None:
        raise damage
    # PyAV drops an error that comes while the decoder is drained, and the pictures behind it.
    if last is None or last.interlaced_frame or video.decoder.thread_count == 1:
        return  # fields may have a packet each, and one thread holds no error back
    if math.isfinite(latest) and latest not in shown:
        video.on_damage("the last frames do not decode")


def _decode_packet(video: Video, packet: Packet | None) -> list[VideoFrame]:
    """The pictures that a packet releases; None releases all that the decoder still holds."""
    with av.logging.Capture() as log:
        try:
            pictures = video.decoder.decode(packet)
        except av.FFmpegError as error:
            if explain(error, log) == TOO_LARGE:
                raise InputError(f"{video.name}: {TOO_LARGE}") from None
            video.on_damage("the decoder failed")
            return []
    if log and any("CRC mismatch" in message for *_, message in log):
        video.on_damage("a checksum is wrong")
        return []
    return pictures


def _follows(video: Video, earlier: VideoFrame | None, later: VideoFrame) -> bool:
    if earlier is None:
        return True
    if earlier.pts is None or later.pts is None or video.format == "avi":
        return False
    return (later.pts - earlier.pts) * video.time_base < 1.5 / video.fps
