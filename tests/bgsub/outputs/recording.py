"""Clips with visits at known times, recorded with exact masks so that no model is involved."""

from contextlib import closing
from fractions import Fraction

import av
import numpy as np

from bgsub.outputs.recorder import Recorder
from bgsub.sources import open_source
from bgsub.tracking.marks import Marks

FPS, HEIGHT, WIDTH = 10, 96, 160
VISITS = ((4.0, 6.0), (8.0, 10.0))  # seconds


def picture(seconds, visits=VISITS):
    """A dark square crosses in each visit, and the top left corner's level tells the time."""
    image = np.full((HEIGHT, WIDTH), 150, np.uint8)
    image[:8, :16] = 100 + round(seconds * FPS) % 150
    for start, end in visits:
        if start <= round(seconds, 3) <= end:
            left = round(4 + 130 * (seconds - start) / (end - start))
            image[40:60, left : left + 20] = 20
    return image


def time_shown(image):
    return (float(image[2:6, 2:12].mean()) - 100) / FPS


def write_clip(path, codec="libx264", sound=None, *, span=(0, 14), gop=30, bf=3, prepare=None):
    """The sound, a (codec, rate), is a tone during the first visit."""
    options = {"x264-params": f"scenecut=0:bframes={bf}", "crf": "12"} if codec == "libx264" else {}
    with av.open(str(path), "w") as container:
        stream = container.add_stream(codec, FPS, options, width=WIDTH, height=HEIGHT)
        stream.codec_context.gop_size, stream.codec_context.thread_count = gop, 1
        stream.codec_context.bit_rate = 0 if options else 2_000_000
        track = sound and container.add_stream(*sound, layout="mono")
        if prepare:
            prepare(stream)
        for index, tick in enumerate(range(round(span[0] * FPS), round(span[1] * FPS))):
            frame = av.VideoFrame.from_ndarray(np.dstack([picture(tick / FPS)] * 3), "bgr24")
            frame.pts = index
            container.mux(stream.encode(frame))
            if track:
                count, is_loud = sound[1] // FPS, VISITS[0][0] <= tick / FPS < VISITS[0][1]
                tone = 0.5 * is_loud * np.sin(np.arange(count) * 2 * np.pi * 440 / sound[1])
                block = av.AudioFrame.from_ndarray(np.float32([tone]), "fltp", "mono")
                block.sample_rate, block.pts = sound[1], index * count
                block.time_base = Fraction(1, sound[1])
                container.mux(track.encode(block))
        container.mux(stream.encode() + (track.encode() if track else []))
    return path


def record(clip, folder, *, frames=(1, np.inf), marks=None, **options):
    """Returns the closed recorder. `frames` are the first and the last to be given to it."""
    folder.mkdir(parents=True, exist_ok=True)
    options = {"masks": "none"} | options
    with (
        closing(open_source(clip)) as source,
        closing(Recorder(folder, source, marks or Marks(), **options)) as recorder,
    ):
        for frame in source.frames():
            if frames[0] <= frame.number <= frames[1]:
                recorder.write([frame], [np.uint8(255) * (frame.planes.luma < 70)], [False])
    return recorder
