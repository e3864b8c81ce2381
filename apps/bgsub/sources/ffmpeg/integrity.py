"""What each container can be trusted for, and every check that a file is whole.

FFmpeg ends most cut files quietly, and tells of some damage only in its log. No other module asks
for a container's name or reads that log.
"""

from __future__ import annotations

import errno
import logging
import math
import re
import struct
from collections import Counter
from collections.abc import Callable, Container, Generator, Iterator
from contextlib import suppress
from itertools import islice, pairwise
from pathlib import Path
from typing import Any, NamedTuple, cast

import av
import av.logging
from av import CodecContext, Packet, VideoCodecContext, VideoFrame, VideoStream
from av.container import InputContainer
from av.format import Flags

from _appkit.errors import InputError
from bgsub.sources.ffmpeg.bitstream import START_CODE
from bgsub.sources.timing import REORDERED_FRAMES

MAX_PIXELS = 8192 * 8192
TOO_LARGE = f"a frame is past the limit of {MAX_PIXELS:,} pixels (8192x8192); scale the clip down"
_DEMUXER_OPTIONS = {
    "max_pixels": str(MAX_PIXELS),
    "flv_full_metadata": "1",  # for "filesize"
    "merge_pmt_versions": "1",  # else a TS track that moves to another PID would end there
    "correct_ts_overflow": "0",  # else a clock that is set back is taken to have wrapped
}
# Tags may hold any bytes. PyAV 19 takes them unasked, and has dropped the argument.
_ANY_TAGS: dict[str, Any] = {"metadata_errors": "replace"} if av.__version__ < "19" else {}
PICTURE_BYTES = 64  # a smaller packet may be a header or a "repeat the last picture"
TS_PACKET_BYTES = (188, 192, 204)
_UNKNOWN_RIFF_SIZES = (0, 0xFFFFFFFF)  # left by a writer that could not seek back
_UNKNOWN_AVI_CHUNKS = 1 << 30  # likewise
OTHER_HOST = "its certificate was made for another host name; put the name that it holds in the URL"
UNTRUSTED = (
    "its certificate has expired, or is signed by no authority that this machine trusts; "
    "to trust a camera's own, save it as a PEM file and name that in SSL_CERT_FILE"
)
# Formats that name other URLs, which FFmpeg would fetch without the options for certificates.
_LISTS = {"hls", "dash", "concat"}
NO_LISTS = {"format_whitelist": ",".join(av.formats_available - _LISTS)}
_CAUSES = {  # of a failure to open, by what FFmpeg logs
    "moov atom not found": (
        "it is truncated, or still being written: its index is missing, so no frame was read"
    ),
    "does not match hostname": OTHER_HOST,
    "Peer certificate failed verification": UNTRUSTED,
}

Log = list[tuple[int, str, str]]  # level, component, message
OnDamage = Callable[[str], None]  # is told the reason; raises DamageError, or returns to go on
OnPause = Callable[[float], None]  # is told the seconds of a pause that could be a loss

# PyAV mutes FFmpeg's log. The log also holds URLs, so it stays out of Python's.
if av.logging.get_level() is None:
    av.logging.set_level(av.logging.ERROR)
    logging.getLogger("libav").addHandler(logging.NullHandler())
    logging.getLogger("libav").propagate = False
av.logging.set_skip_repeated(False)


class DamageError(Exception):
    """The video cannot be trusted from here on. The message says why."""


class ListError(InputError):
    """What was opened with the options NO_LISTS is a list of other URLs."""


def refuse_damage(reason: str) -> None:
    raise DamageError(reason) from None


class Habits(NamedTuple):
    """How a container differs from one that stamps each picture with its time of showing."""

    is_text: bool  # which FFmpeg would draw as video
    is_bare: bool  # a raw stream, which only the codec's own headers give a rate
    is_untimed: bool  # as a camera sends it; FFmpeg makes up 25 frames a second
    stamps_decoding: bool  # it stores only the order of decoding, with empty chunks for pauses
    stores_both_stamps: bool  # of decoding and of showing, for each packet
    wraps_at: int | None  # ticks, at which its clock starts again
    size: int  # bytes; 0 if unknown, as a live stream's is
    is_recording: bool  # as opposed to a live stream

    @property
    def stamps_showing(self) -> bool:
        return not (self.is_bare or self.is_untimed or self.stamps_decoding)

    @classmethod
    def of(cls, container: InputContainer) -> Habits:
        name = _format(container)
        is_endless = name in ("rtsp", "sdp", "hls", "mpjpeg")  # their size is not the video's
        size = 0 if is_endless else max(container.size or 0, 0)
        return cls(
            is_text=name in ("tty", "bin", "xbin", "adf", "idf"),
            is_bare=bool(container.format.flags & cast(int, Flags.no_timestamps.value)),
            is_untimed=name in ("mpjpeg", "mjpeg", "jpeg_pipe"),
            stamps_decoding=name in ("avi", "asf"),
            stores_both_stamps=name == "mpegts",
            wraps_at=1 << 33 if name in ("mpegts", "mpeg", "hls") else None,
            size=size,
            is_recording=bool(size or (container.duration and name != "rtsp")),
        )


def open_container(
    url: str, options: dict[str, str], timeout: tuple[float, float] | None = None, **how: Any
) -> InputContainer:
    return av.open(
        url, "r", options=_DEMUXER_OPTIONS | options, timeout=timeout, **_ANY_TAGS, **how
    )


def _format(container: InputContainer) -> str:
    return container.format.name.split(",")[0]


def refusal(name: str, error: av.FFmpegError, log: Log) -> InputError:
    kind = ListError if _mentions(log, "Format not on whitelist") else InputError
    return kind(f"{name}: {_explain(error, log)}")


def _explain(error: av.FFmpegError, log: Log) -> str:
    """Why FFmpeg could not open something, without the URL that its own message holds."""
    if is_too_large(log):
        return TOO_LARGE
    for pattern, cause in _CAUSES.items():
        if _mentions(log, pattern):
            return cause
    if reason := next((text for _, component, text in log if component == "tls"), None):
        return f"no secure connection could be made ({reason.strip().rstrip('.')})"
    if isinstance(error, av.ProtocolNotFoundError):
        return (
            "PyAV's FFmpeg lacks this protocol; "
            "try `ffmpeg -i URL -c copy -f mpegts - | bgsub - --out DIR`"
        )
    if isinstance(error, av.InvalidDataError | av.EOFError):
        return "it is empty, damaged before frame 1, or not a video or image that FFmpeg knows"
    return str(error.strerror)


def is_too_large(log: Log) -> bool:
    return any(message.startswith("Picture size") and " 0x0" not in message for *_, message in log)


def has_passed_its_frames(container: InputContainer, opening_log: Log) -> bool:
    """Whether this is an MP4 that was read up to the index at its end, with no way back."""
    return _format(container) == "mov" and _mentions(opening_log, "partial file")


def _mentions(log: Log, pattern: str) -> bool:
    return re.search(pattern, "".join(message for *_, message in log), re.DOTALL) is not None


def make_strict(decoder: VideoCodecContext) -> None:
    """Make a decoder fail on damage and on outsized frames, on one thread."""
    # These report real damage anyway, and would explode on a camera's bad SEI or an unknown tag.
    checks = "crccheck" if decoder.name in ("h264", "tiff") else "crccheck+explode"
    decoder.options = {"err_detect": checks, "max_pixels": str(MAX_PIXELS)}
    decoder.thread_count = 1


def reports_from_threads(decoder: VideoCodecContext) -> bool:
    """FFV1 only logs a failed checksum, and the log is read on the calling thread."""
    return decoder.name != "ffv1"


def decode_checked(
    decoder: VideoCodecContext, packet: Packet | None, name: str, on_damage: OnDamage
) -> Generator[VideoFrame]:
    """The whole pictures that a packet releases; None releases all that the decoder holds."""
    with av.logging.Capture() as log:
        try:
            pictures = decoder.decode(packet)
        except av.FFmpegError:
            pictures = None
    if pictures is None and is_too_large(log):
        raise InputError(f"{name}: {TOO_LARGE}")
    if pictures is None:
        on_damage("the decoder failed")
    elif log and _mentions(log, "CRC mismatch"):
        on_damage("a checksum is wrong")
    else:
        for picture in pictures:
            if picture.is_corrupt:
                on_damage("the decoder found errors")
            else:
                yield picture


class Tail:
    """Holds the pictures that a decoder gives at its end against the packets that it was given."""

    def __init__(self, decoder: VideoCodecContext, habits: Habits, fps: float) -> None:
        self._decoder, self._habits, self._period = decoder, habits, 1 / fps
        self._due: tuple[float, int | None] | None = None  # the last to be shown: stamp and `pts`
        self._last: VideoFrame | None = None
        self._stamp: float | None = None

    def expect(self, packet: Packet, stamp: float | None, *, is_key: bool) -> None:
        is_picture = packet.size > PICTURE_BYTES
        if stamp is not None and is_picture and (is_key or not self._due or stamp > self._due[0]):
            self._due = stamp, packet.pts

    def receive(self, picture: VideoFrame, stamp: float | None) -> None:
        self._last, self._stamp = picture, stamp

    def is_next(self, stamp: float | None) -> bool:
        """Whether it is sure that no picture is lost between the last and one with this stamp."""
        if self._last is None:
            return True
        if self._stamp is None or stamp is None or self._habits.stamps_decoding:
            return False
        return stamp - self._stamp < 1.5 * self._period

    def check(self, pending: Container[int | None], on_damage: OnDamage) -> None:
        """PyAV drops an error that comes while a decoder is drained, and the pictures behind it."""
        if self._last is None or self._last.interlaced_frame or self._decoder.thread_count == 1:
            return  # fields may have a packet each, and one thread holds no error back
        if self._due and self._due[1] in pending:
            on_damage("the last frames do not decode")


def demux(container: InputContainer, opening_log: Log, on_damage: OnDamage) -> Generator[Packet]:
    """The packets of all tracks. A failed read is a DamageError, whatever `on_damage` does."""
    packets, is_matroska = container.demux(), _format(container) == "matroska"
    while True:
        with av.logging.Capture() as log:
            try:
                packet = next(packets, None)
            except IndexError:  # PyAV's, at the end of a file in which a track began late
                packet = None
            except av.ExitError:  # PyAV's timeout
                raise DamageError("it stalled") from None
            except av.FFmpegError as error:
                if error.errno != errno.EIO or Habits.of(container).size:
                    raise DamageError(error.strerror) from None
                packet = None  # how FFmpeg reports the close of an HTTP stream of no stated length
        if is_matroska:  # whose demuxer steps over what it cannot parse
            for level, component, message in log + opening_log if packet is None else log:
                is_error = level <= av.logging.ERROR and "Read error" not in message  # as raised
                if is_error and component.startswith("matroska"):
                    on_damage(message.strip())
        if packet is None:
            return
        if packet.size:  # an empty packet would put the decoder at its end
            yield packet


class Audit:
    """Holds the packets that a container delivers against what it declares.

    It counts those of all tracks, since a cut may fall in any. `path` is None but for a file.
    """

    def __init__(
        self, container: InputContainer, stream: VideoStream, fps: float, path: Path | None
    ) -> None:
        self._container, self._stream, self._path = container, stream, path
        self._format, self._period = _format(container), 1 / fps
        self._counts: Counter[int] = Counter()
        self._latest: dict[int, Packet] = {}  # of each track
        self._last: Packet | None = None
        self._spans: dict[int, tuple[int, int]] = {}  # bytes at which they begin and end
        self._position = 0  # of the last packet that has one
        self._stride = 0  # bytes; all packets start a multiple of this apart

    def checked(
        self, packets: Iterator[Packet], on_damage: OnDamage, on_pause: OnPause
    ) -> Generator[Packet]:
        """The same packets, with each loss or doubtful pause told in its place."""
        track, packets = self._stream.index, map(self._count, packets)
        has_begun = False
        for packet in packets:
            if packet.stream_index != track:
                yield packet
                continue
            if self._counts[track] == 1 and self._is_ruined_key_frame(packet):
                on_damage("its first key frame is destroyed")
            near = [packet]
            if packet.is_corrupt and not self._is_join(near, packets, on_pause):
                on_damage("a packet is incomplete")
            if has_begun and _is_wiped(self._stream.codec_context, packet):
                on_damage("a packet holds no picture")
                del near[0]
            has_begun |= packet.is_keyframe
            yield from near
        if self._last is not None and (reason := self._shortfall(self._last)):
            on_damage(reason)

    def _count(self, packet: Packet) -> Packet:
        self._counts[packet.stream_index] += 1
        self._last = self._latest[packet.stream_index] = packet
        if packet.pos is not None:
            self._stride = math.gcd(self._stride, packet.pos - (self._position or packet.pos))
            self._position = packet.pos
            first, _ = self._spans.get(packet.stream_index, (packet.pos, 0))
            self._spans[packet.stream_index] = first, packet.pos
        return packet

    def _is_ruined_key_frame(self, first: Packet) -> bool:
        """Whether the index promises a key frame where the first packet holds none.

        Without that promise, this is a recording that began between key frames.
        """
        if first.is_keyframe or self._format not in ("mov", "avi", "matroska"):
            return False
        entries = self._stream.index_entries[:2]
        if not entries or not entries[0].is_keyframe:
            return False
        if self._format == "matroska":  # lists only key frames
            return entries[0].timestamp == first.pts
        return not entries[-1].is_keyframe  # where the file marks none, FFmpeg marks all

    def _is_join(self, near: list[Packet], packets: Iterator[Packet], on_pause: OnPause) -> bool:
        """Whether the packet in `near` is marked corrupt only since another TS file begins.

        The counters of TS packets jump there, as they do at a loss. But a key frame follows, and
        either no time is missing or the counter starts afresh. What is read is added to `near`.
        """
        if self._format != "mpegts":
            return False
        video = [near[0]]
        for packet in islice(packets, 1000):
            near.append(packet)
            video += [packet] * (packet.stream_index == self._stream.index)
            if len(video) > 3:  # the mark comes up to so many packets early
                break
        key = next((packet for packet in video[1:] if packet.is_keyframe), None)
        if key is None:
            return False
        stamps = [p.dts * p.time_base for p in video[: video.index(key) + 1] if p.dts is not None]
        step = max((later - earlier for earlier, later in pairwise(stamps)), default=0)
        if step < 1.5 * self._period:
            return True
        if is_join := self._counts_afresh(key):  # as it does after one loss in 16
            on_pause(float(step) - self._period)
        return is_join

    def _counts_afresh(self, packet: Packet) -> bool:
        """Whether a TS packet's counter is 0. A pipe's cannot be read again, so it may be."""
        if self._path is None or packet.pos is None:
            return True
        with self._path.open("rb") as file:
            file.seek(packet.pos)
            head = file.read(8)
        header = head[4:] if self._stride % 192 == 0 and head[4] == 0x47 else head  # as in M2TS
        return header[3] & 0x0F == 0

    def _has_another_part(self) -> bool:
        """Whether a TS has video before or after this track's, under another identifier."""
        first, last = self._spans.get(self._stream.index, (0, 0))
        spans = {s.id: self._spans.get(s.index) for s in self._container.streams.video}
        if any(span and (span[1] < first or span[0] > last) for span in spans.values()):
            return True
        if self._path is None:
            return False
        # PyAV hides a track that begins after the file was opened.
        tail = {"skip_initial_bytes": str(last)}
        with suppress(av.FFmpegError), open_container(f"file:{self._path}", tail) as rest:
            return any(s.id not in spans and s.start_time is not None for s in rest.streams.video)
        return False

    def _shortfall(self, last: Packet) -> str | None:
        """What the container has declared and not delivered, once it has ended."""
        stream, size = self._stream, Habits.of(self._container).size
        count = self._counts[stream.index]
        if self._format in ("mov", "avi"):
            index = stream.index_entries
            if count < len(index) and count < (declared := sum(entry.size > 0 for entry in index)):
                return f"its index lists {declared} frames"
        match self._format:
            case "mov":
                indices = (track.index_entries for track in self._container.streams)
                is_short = any(0 < size < i[-1].pos + i[-1].size for i in indices if len(i))
            case "avi" if self._path:
                is_short = _is_riff_short(self._path)
            case "avi":  # the header counts chunks, of which the last few may be empty
                missing = stream.frames - (self._latest.get(stream.index, last).dts or 0)
                is_known = stream.frames < _UNKNOWN_AVI_CHUNKS
                is_short = is_known and missing * (stream.time_base or 0) > 1.5 * self._period
            case "asf" if self._path:
                is_short = _is_asf_short(self._path)
            case "mxf":  # its duration counts frames
                is_short = count < (stream.duration or 0)
            case "flv" if size and (declared := _flv_bytes(self._container)):
                is_short = size < declared
            case "flv":
                reached = max((p.dts or 0) * p.time_base for p in self._latest.values())
                slack = REORDERED_FRAMES * self._period
                is_short = reached + slack < (self._container.duration or 0) / av.time_base
            case "yuv4mpegpipe":
                is_short = self._position + last.size < size
            case "mpegts" if self._has_another_part():
                return "it joins recordings of different programmes; run each by itself"
            case "mpegts":
                fitting = [n for n in TS_PACKET_BYTES if size and self._stride % n == 0]
                is_whole = not fitting or any(
                    size % n == 0 or (size - self._position) % n == 0 for n in fitting
                )
                return None if is_whole else "it ends inside a packet"
            case _:
                is_short = False
        return "it is shorter than it says" if is_short or last.is_corrupt else None


def _is_wiped(decoder: CodecContext, packet: Packet) -> bool:
    """Whether MPEG-1 or 2 has not even a header here, which its decoder passes over in silence."""
    is_mpeg = decoder.name in ("mpeg1video", "mpeg2video")
    return is_mpeg and not START_CODE.search(memoryview(packet))


def _flv_bytes(container: InputContainer) -> int:
    """The size in the header, or 0 from a writer that could not seek back."""
    text = container.metadata.get("filesize", "")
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
