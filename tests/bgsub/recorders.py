"""Files as recorders leave them, awkward but whole, and a plain decode to compare with."""

import re
from contextlib import suppress
from fractions import Fraction
from typing import NamedTuple

import av
import numpy as np

from tests.bgsub.footage import images, packet_spans

_X264, _X265 = "scenecut=0:b-adapt=0:", "log-level=none:pools=none:frame-threads=1:"
STRUCTURES = {  # each is an encoder and its options
    "h264 low delay": ("libx264", {"x264-params": _X264 + "bframes=0"}),
    "h264 pyramid": ("libx264", {"x264-params": _X264 + "bframes=3"}),
    "h264 open": ("libx264", {"x264-params": _X264 + "bframes=3:open-gop=1"}),
    "h264 refresh": ("libx264", {"x264-params": _X264 + "bframes=0:intra-refresh=1"}),
    "h264 interlaced": ("libx264", {"x264-params": _X264 + "bframes=2:tff=1"}),
    "hevc closed": ("libx265", {"x265-params": _X265 + "open-gop=0"}),
    "hevc open": ("libx265", {"x265-params": _X265 + "open-gop=1"}),
    "hevc refresh": ("libx265", {"x265-params": _X265 + "bframes=0:intra-refresh=1"}),
    "mpeg2": ("mpeg2video", {"bf": "2"}),
    "mpeg4": ("mpeg4", {"bf": "0"}),
    "mpeg4 b-frames": ("mpeg4", {"bf": "2"}),
    "vp8": ("libvpx", {"deadline": "realtime"}),
    "vp9": ("libvpx-vp9", {"deadline": "realtime", "cpu-used": "8"}),
    "mjpeg": ("mjpeg", {}),
    "wmv": ("wmv2", {}),
}
CONTAINERS = {
    "libx264": ("mp4", "mkv", "ts", "m2ts", "avi", "flv", "nut", "h264", "asf"),
    "libx265": ("mp4", "mkv", "ts", "h265"),
    "mpeg2video": ("ts", "mpg", "mkv", "mov", "m2v"),
    "mpeg4": ("avi", "mp4", "mkv", "asf"),
    "libvpx": ("webm", "ivf"),
    "libvpx-vp9": ("webm", "mp4"),
    "mjpeg": ("avi", "mov"),
    "wmv2": ("wmv",),
}


def record(path, structure, slots=range(40), *, fps=25, gop=10, width=64, edit=None, first=0):
    """A frame at each of these multiples of the period.

    `edit(packet)` gives the packets to write in its place. `first` is the first frame to film.
    """
    codec, options = STRUCTURES[structure]
    quick = {"preset": "ultrafast"} if codec == "libx265" else {}
    with av.open(str(path), "w") as container:
        stream = container.add_stream(codec, fps, options | quick)
        encoder = stream.codec_context
        encoder.width, encoder.height, encoder.gop_size, encoder.thread_count = width, 48, gop, 1
        encoder.pix_fmt = "yuvj420p" if codec == "mjpeg" else "yuv420p"
        packets = []
        for slot, image in zip(slots, images(first + len(slots), width, 48)[first:], strict=True):
            frame = av.VideoFrame.from_ndarray(np.array(image), "bgr24")
            frame.pts, frame.time_base = slot, Fraction(1, fps)
            packets += stream.encode(frame)
        for packet in packets + stream.encode():
            container.mux(edit(packet) if edit else packet)
    return path


def like(packet, data, *, earlier=Fraction(0), is_keyframe=None):
    """Other bytes in a packet's place, or so many periods before it."""
    other = av.Packet(data)
    other.stream, other.time_base = packet.stream, packet.time_base / earlier.denominator
    other.pts, other.dts = (
        int((t - earlier) * earlier.denominator) for t in (packet.pts, packet.dts)
    )
    other.is_keyframe = packet.is_keyframe if is_keyframe is None else is_keyframe
    return other


def note_before_key_frames(packet):
    """A packet of H.264 that holds only a user's note, as some cameras send."""
    if not packet.is_keyframe or packet.pts == 0:
        return [packet]
    note = b"\0\0\0\x01\x06\x05\x14" + b"0123456789abcdefnote\x80"
    return [like(packet, note, earlier=Fraction(1, 2), is_keyframe=False), packet]


def cut_note_before_pictures(packet):
    """An H.265 note that claims 200 bytes and has four."""
    data = bytes(packet)
    place = re.search(rb"\0\0\x01[\x00-\x2b]", data).start()
    return [like(packet, data[:place] + b"\0\0\x01\x4e\x01\x05\xc8note\x80" + data[place:])]


def shift_clock(path, index, seconds):
    """Add to the timestamps of a TS file's video, from the packet of this index on."""
    data = bytearray(path.read_bytes())
    for position, _ in packet_spans(path)[index:]:
        header = data.index(b"\0\0\x01\xe0", position)
        for place in range(header + 9, header + 9 + data[header + 8], 5):
            field = int.from_bytes(data[place : place + 5], "big")
            ticks = (field >> 33 & 7) << 30 | (field >> 17 & 0x7FFF) << 15 | field >> 1 & 0x7FFF
            ticks = (ticks + round(seconds * 90_000)) % 2**33
            field &= 0xF1_0001_0001
            field |= (ticks >> 30) << 33 | (ticks >> 15 & 0x7FFF) << 17 | (ticks & 0x7FFF) << 1
            data[place : place + 5] = field.to_bytes(5, "big")
    path.write_bytes(data)


def join(path, *parts):
    path.write_bytes(b"".join(part.read_bytes() for part in parts))
    return path


class Plain(NamedTuple):
    seconds: float
    luma: np.ndarray  # as stored


def decode_plainly(path, fps):
    """Every picture that FFmpeg gives from the beginning. After a jump back, time goes on."""
    pictures, times, offset = [], [], None
    with av.open(str(path), options={"correct_ts_overflow": "0"}) as container:
        stream = container.streams.video[0]
        for packet in container.demux(stream):
            with suppress(av.InvalidDataError):  # as its player does
                pictures += packet.decode()
        for picture in pictures:
            ticks = picture.dts if path.suffix in (".avi", ".asf") else picture.pts
            time = times[-1] + 1 / fps if times else 0
            if ticks is not None:
                stamp = float(ticks * stream.time_base)
                if offset is None or stamp + offset < times[-1] + 1e-9:
                    offset = time - stamp
                time = stamp + offset
            times.append(time)
    return [
        Plain(time, picture.to_ndarray()[: picture.height])
        for time, picture in zip(times, pictures, strict=True)
    ]
