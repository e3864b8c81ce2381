"""A clip's sound: copied where a browser plays it, and otherwise converted to AAC."""

from __future__ import annotations

import io
from contextlib import suppress
from fractions import Fraction
from typing import Any

import av

from bgsub.outputs.videos import VideoWriter
from bgsub.sources.ffmpeg.recording import Recorded

RATE = 48_000  # samples a second of converted sound
SLIP_SECONDS = 0.1  # by which converted sound may fall behind, where packets are missing


def open_sound(video: VideoWriter, track: Any, origin: float) -> CopiedSound | ConvertedSound:
    """A track for the packets of `track`, in a video that starts at `origin`."""
    name, rate = track.codec_context.codec.canonical_name, track.codec_context.sample_rate
    is_playable = name in ("aac", "opus") or (name == "mp3" and rate >= 16_000)  # in an MP4
    return CopiedSound(video, track) if is_playable else ConvertedSound(video, track, origin)


class CopiedSound:
    def __init__(self, video: VideoWriter, track: Any) -> None:
        self._video, self.track = video, track
        self._stream = video.container.add_stream_from_template(track, opaque=True)

    def add(self, recorded: Recorded) -> None:
        with suppress(OSError):  # a damaged packet; a full disk stops the pictures too
            self._video.copy(recorded, self._stream)

    def close(self) -> None:
        pass


class ConvertedSound:
    def __init__(self, video: VideoWriter, track: Any, origin: float) -> None:
        self._video, self._origin, self.track = video, origin, track
        # A decoder of its own, since the margins of two clips can overlap.
        holder = av.open(io.BytesIO(), "w", format="null")
        self._source = holder.add_stream_from_template(track, opaque=True)
        layout = "mono" if track.codec_context.channels == 1 else "stereo"
        self._stream = video.container.add_stream("aac", RATE, layout=layout)
        self._resampler = av.AudioResampler("fltp", layout, RATE)
        self._samples = 0

    def add(self, recorded: Recorded) -> None:
        due = round((recorded.seconds - self._origin) * RATE)
        if due > self._samples + SLIP_SECONDS * RATE:
            self._samples = due
        try:
            decoded = self._source.codec_context.decode(recorded.packet(self._origin))
            frames = [part for frame in decoded for part in self._resampler.resample(frame)]
        except (av.FFmpegError, ValueError):  # damaged sound must not cost the pictures
            return
        for frame in frames:
            frame.pts, frame.time_base = self._samples, Fraction(1, RATE)
            self._samples += frame.samples
            self._video.mux(self._stream.encode(frame))

    def close(self) -> None:
        self._video.mux(self._stream.encode(None))
