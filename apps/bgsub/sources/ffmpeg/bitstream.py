"""What a packet holds, by its own first bytes. A container's flags do not say enough.

A packet may hold no picture, and one that is flagged as a key frame may hold a mere placeholder, or
the first step of a gradual refresh. The codes are those of ITU-T H.262, H.264 and H.265, and of
MPEG-4 Part 2.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Generator
from enum import Enum, auto
from typing import NamedTuple

from av import Packet, VideoCodecContext

# The decoders that give exactly one picture for each packet that `reader_for` says has one.
COUNTABLE = (
    *("h264", "hevc", "mpeg1video", "mpeg2video", "vp9", "libdav1d"),
    *("mjpeg", "ffv1", "prores", "rawvideo"),
)
START_CODE = re.compile(rb"\x00\x00\x01")
_MPEG2_PICTURE = re.compile(rb"\x00\x00\x01\x00.(.)", re.DOTALL)
_MPEG4_PICTURE = re.compile(rb"\x00\x00\x01\xb6(.)", re.DOTALL)
_UNCODED_BYTES = 8  # the most that MPEG-4 spends on saying that a picture is not coded
# The H.265 messages that bear on a picture: timing, film grain, orientation, checksum, transfer.
_USEFUL_NOTES = (1, 19, 47, 132, 147)
_RESERVED_UNIT = 41  # a type of H.265 unit that decoders pass over


class Kind(Enum):
    NOTES = auto()  # only headers or metadata, which belong to the next picture
    FILLER = auto()  # no picture, though the decoder may need it
    CLOSED = auto()  # a key frame
    OPEN = auto()  # a key frame that is shown after the run of LEADING pictures that follows it
    LEADING = auto()  # a B-frame or the like
    OTHER = auto()  # any other picture
    UNSURE = auto()  # only decoding can tell how many pictures come of it


class Content(NamedTuple):
    kind: Kind
    has_headers: bool = False  # which later pictures rely on


def reader_for(decoder: VideoCodecContext) -> Callable[[Packet], Content]:
    """A function to call on each of a track's packets in turn."""
    extradata = decoder.extradata or b""
    match decoder.name:
        case "h264":
            prefix = _prefix_bytes(extradata, 4)
            return lambda packet: _h264(packet, prefix)
        case "hevc":
            prefix = _prefix_bytes(extradata, 21)
            return lambda packet: _hevc(packet, prefix)
        case "mpeg1video" | "mpeg2video":
            return _mpeg2
        case "mpeg4":
            return _Mpeg4()
        case _:
            return lambda packet: Content(Kind.CLOSED if packet.is_keyframe else Kind.OTHER)


def _prefix_bytes(extradata: bytes, place: int) -> int:
    """The size of the length before each unit, as in MP4; 0 where start codes part the units."""
    return 1 + (extradata[place] & 3) if len(extradata) > place and extradata[0] == 1 else 0


def _units(packet: Packet, prefix: int) -> Generator[memoryview]:
    """The NAL units. They stop at a length that does not fit, with an empty one."""
    data, start = memoryview(packet), 0
    if prefix:
        while start < len(data):
            length = int.from_bytes(data[start : start + prefix], "big")
            start += prefix + length
            yield data[start - length : start] if start <= len(data) else data[:0]
        return
    for code in START_CODE.finditer(data):
        if start:
            yield data[start : code.start()]
        start = code.end()
    yield data[start:] if start else data[:0]


def _h264(packet: Packet, prefix: int) -> Content:
    has_headers = False
    for unit in _units(packet, prefix):
        code = unit[0] & 0x1F if unit else 0
        has_headers |= code == 7
        if code == 5:
            return Content(Kind.CLOSED, has_headers)
        if code == 1 and len(unit) > 2 and unit[1] & 0x80:  # the slice at the picture's top left
            bits = int.from_bytes(unit[1:3], "big") & 0x7FFF
            zeros = min(15 - bits.bit_length(), 7)
            slice_type = ((bits >> (14 - 2 * zeros)) - 1) % 5  # from an Exp-Golomb code
            return Content(_by_type(packet, "PBIPI"[slice_type]), has_headers)
        if not 6 <= code <= 15:
            return Content(Kind.UNSURE, has_headers)
    return Content(Kind.NOTES, has_headers)


def _hevc(packet: Packet, prefix: int) -> Content:
    """This also hides the notes that would fail a strict decoder, though they spoil no picture."""
    codes = []
    for unit in _units(packet, prefix):
        codes.append(code := unit[0] >> 1 if unit else 64)
        if code in (39, 40) and not _is_useful_note(bytes(unit[2:])):
            unit[0] = _RESERVED_UNIT << 1
    has_headers, first = 33 in codes, next((code for code in codes if code < 32), None)
    if first is None:
        return Content(Kind.NOTES if max(codes) <= 40 else Kind.UNSURE, has_headers)
    if 16 <= first <= 18 or 36 in codes:  # a splice, at which pictures may be dropped
        return Content(Kind.UNSURE, has_headers)
    kind = Kind.OPEN if 19 <= first <= 21 else Kind.LEADING if 6 <= first <= 9 else Kind.OTHER
    return Content(kind, has_headers)


def _is_useful_note(payload: bytes) -> bool:
    """Whether an SEI unit is a row of whole messages, of which one bears on the picture."""
    data = payload.replace(b"\x00\x00\x03", b"\x00\x00").rstrip(b"\x00")
    place, types = 0, []
    while place < len(data) - 1:  # the last byte only marks the end
        types.append(data[place])
        if place + 2 < len(data) and 255 in data[place : place + 2]:
            return False  # none of the useful ones is so long
        place += 2 + data[place + 1]
    return place == len(data) - 1 and any(kind in _USEFUL_NOTES for kind in types)


def _mpeg2(packet: Packet) -> Content:
    if (header := _MPEG2_PICTURE.search(data := memoryview(packet))) is None:
        return Content(Kind.FILLER)
    kind = _by_type(packet, "?IPB????"[header[1][0] >> 3 & 7])
    return Content(kind, data[:4] == b"\x00\x00\x01\xb3")


class _Mpeg4:
    """Xvid and DivX may pack a B-frame behind the picture before it, and leave a placeholder."""

    def __init__(self) -> None:
        self._is_packed = False

    def __call__(self, packet: Packet) -> Content:
        types = ["IPBP"[code[0] >> 6] for code in _MPEG4_PICTURE.findall(memoryview(packet))]
        if not types:
            return Content(Kind.FILLER)
        if types == ["P"] and packet.size <= _UNCODED_BYTES:
            was_packed, self._is_packed = self._is_packed, False
            return Content(Kind.LEADING if was_packed else Kind.FILLER)
        self._is_packed |= len(types) > 1
        return Content(_by_type(packet, types[0]))


def _by_type(packet: Packet, letter: str) -> Kind:
    if letter == "I" and packet.is_keyframe:
        return Kind.OPEN
    return Kind.LEADING if letter == "B" else Kind.OTHER
