"""Small clips in the forms in which users bring them, and ways to read what the command leaves."""

import csv
import io
from contextlib import closing
from fractions import Fraction
from functools import cache

import av
import cv2
import numpy as np
from click.testing import CliRunner

from bgsub.cli import main
from bgsub.sources import open_source
from bgsub.sources.timing import Timing

WIDTH, HEIGHT, FPS = 96, 64, 25
LOSSLESS = {"qp": "0", "preset": "ultrafast"}
CODEC_OPTIONS = {
    "libx264": {"preset": "veryfast", "x264-params": "scenecut=0"},
    "libx265": {"preset": "ultrafast", "x265-params": "log-level=none:pools=none"},
    "libvpx-vp9": {"deadline": "realtime", "cpu-used": "8"},
    "ffv1": {"level": "3"},
}


@cache
def images(count=30, width=WIDTH, height=HEIGHT):
    """BGR frames in which a bright square crosses a noisy, textured scene from frame 4 on."""
    rng = np.random.default_rng(0)
    scene = cv2.GaussianBlur(rng.uniform(20, 170, (height, width, 3)), (0, 0), 1.2)
    frames = (scene + rng.normal(0, 2, (count, height, width, 1))).astype(np.uint8)
    for index in range(3, count):
        left = 3 * (index - 3) % (width - 16)
        frames[index, 12:28, left : left + 16] = (250, 240, 235)
    frames.flags.writeable = False
    return frames


def write_video(
    path,
    frames=None,
    codec="libx264",
    pixels="yuv420p",
    *,
    options=None,
    muxer=None,
    given="bgr24",
    milliseconds=None,
    gop=10,
    prepare=None,
):
    """`prepare(container, stream)` may add tracks or tags before the frames are written."""
    frames = images() if frames is None else frames
    with av.open(f"file:{path}", "w", container_options=muxer or {}) as container:
        stream = container.add_stream(codec, FPS, options or CODEC_OPTIONS.get(codec, {}))
        encoder = stream.codec_context
        encoder.height, encoder.width = frames[0].shape[:2]
        encoder.pix_fmt, encoder.gop_size, encoder.thread_count = pixels, gop, 1
        if milliseconds is not None:
            encoder.time_base = Fraction(1, 1000)
        if prepare:
            prepare(container, stream)
        for index, image in enumerate(frames):
            frame = av.VideoFrame.from_ndarray(np.array(image), given)
            if milliseconds is not None:
                frame.pts, frame.time_base = milliseconds[index], Fraction(1, 1000)
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    return path


def write_stills(folder, frames=None, name="{}.png"):
    folder.mkdir(parents=True, exist_ok=True)
    for number, image in enumerate(images() if frames is None else frames, 1):
        path = folder / name.format(number)
        path.write_bytes(cv2.imencode(path.suffix, image)[1].tobytes())
    return folder


def add_audio(container, _=None, seconds=2):
    track = container.add_stream("aac", 8000)
    silence = av.AudioFrame.from_ndarray(np.zeros((2, 8000 * seconds), np.float32), "fltp")
    silence.sample_rate, silence.pts = 8000, 0
    container.mux(track.encode(silence) + track.encode())


def packet_spans(path):
    with av.open(str(path)) as container:
        return [(packet.pos, packet.size) for packet in container.demux(video=0) if packet.size]


def read(clip, **timing):
    with closing(open_source(clip, Timing(**timing))) as source:
        return list(source.frames())


def lumas(frames):
    return np.array([frame.planes.full_range().luma for frame in frames])


def bgsub(*arguments, code=0):
    result = CliRunner().invoke(main, [str(a) for a in arguments], catch_exceptions=False)
    assert result.exit_code == code, result.output
    return result


def refusal(*arguments):
    """The one line with which the command fails."""
    result = bgsub(*arguments, "--quiet", code=1)
    (line,) = result.stderr.splitlines()
    assert line.startswith("error: ")
    assert not result.stdout
    return line


def masks_in(folder):
    files = sorted(folder.glob("bin*.png"))
    return np.array([cv2.imdecode(np.frombuffer(f.read_bytes(), np.uint8), -1) for f in files])


def table(path):
    rows = csv.DictReader(io.StringIO(path.read_text()))
    return [{name: _cell(value) for name, value in row.items()} for row in rows]


def _cell(text):
    try:
        return float(text)
    except ValueError:
        return text


def played(path, form="gray"):
    """A video's frames and their times."""
    with av.open(str(path)) as container:
        frames = list(container.decode(video=0))
    return np.array([f.to_ndarray(format=form) for f in frames]), [f.time for f in frames]
