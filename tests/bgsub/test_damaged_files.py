import re
from contextlib import closing, suppress

import av
import numpy as np
import pytest

from _appkit.errors import InputError
from bgsub.sources import open_source
from bgsub.sources.timing import Timing
from tests.bgsub.footage import (
    LOSSLESS,
    add_audio,
    bgsub,
    images,
    lumas,
    masks_in,
    packet_spans,
    read,
    refusal,
    table,
    write_video,
)

FASTSTART = {"movflags": "faststart"}
FORMS = {
    "a.mp4": {"muxer": FASTSTART},
    "hevc.mov": {"muxer": FASTSTART, "codec": "libx265"},
    "fragments.mp4": {"muxer": {"movflags": "frag_keyframe+empty_moov"}},
    "a.mkv": {},
    "live.mkv": {"muxer": {"live": "1"}, "codec": "ffv1"},
    "a.webm": {"codec": "libvpx-vp9"},
    "a.avi": {"codec": "mjpeg", "pixels": "yuvj420p"},
    "a.ts": {},
}


def read_until_refused(path):
    frames = []
    with pytest.raises(ValueError, match="truncated or damaged") as caught:
        frames.extend(open_source(path).frames())
    assert (f"after frame {len(frames)} " if frames else "at frame 1 ") in str(caught.value)
    return frames


@pytest.mark.parametrize("threaded", [False, True])
@pytest.mark.parametrize("name", FORMS)
def test_a_cut_anywhere_is_reported_after_the_good_frames(tmp_path, monkeypatch, name, threaded):
    if threaded:
        monkeypatch.setattr("bgsub.sources.ffmpeg.container.THREADED_PIXELS", 0)
        monkeypatch.setenv("RHOSVD_THREADS", "3")
    path = write_video(tmp_path / name, **FORMS[name])
    whole, data, spans = read(path), path.read_bytes(), packet_spans(path)
    for index in (3, 14, 17, 29):
        position, size = spans[index]
        # A transport stream that is cut between packets declares nothing that is missing.
        for length in (position + size // 2 | 1, position)[: 1 if name == "a.ts" else 2]:
            path.write_bytes(data[:length])
            frames = read_until_refused(path)
            assert index - 4 <= len(frames) <= index
            if frames:
                np.testing.assert_array_equal(lumas(frames), lumas(whole[: len(frames)]))


@pytest.mark.parametrize("name", FORMS)
def test_a_hole_in_the_middle_is_reported(tmp_path, name):
    path = write_video(tmp_path / name, **FORMS[name])
    data, spans = bytearray(path.read_bytes()), packet_spans(path)
    start, end = spans[14][0], spans[17][0]
    data[start:end] = bytes(end - start)
    path.write_bytes(data)
    assert 8 <= len(read_until_refused(path)) <= 16


@pytest.mark.parametrize("threaded", [False, True])
@pytest.mark.parametrize("name", FORMS)
def test_skipping_damage_gives_the_frames_after_it_their_true_times(
    tmp_path, monkeypatch, caplog, name, threaded
):
    if threaded:
        monkeypatch.setattr("bgsub.sources.ffmpeg.container.THREADED_PIXELS", 0)
        monkeypatch.setenv("RHOSVD_THREADS", "3")
    path = write_video(tmp_path / name, images(50), **FORMS[name])
    whole, data, spans = read(path), bytearray(path.read_bytes()), packet_spans(path)
    start, end = spans[14][0], spans[17][0]
    data[start:end] = bytes(end - start)
    path.write_bytes(data)
    source = open_source(path, skip_damage=True)
    frames = list(source.frames())
    assert len(frames) < 50
    np.testing.assert_array_equal(lumas(frames[-10:]), lumas(whole[-10:]))
    assert source.gaps
    assert caplog.text.count("leaving out damaged frames") == 1
    if name != "a.avi":  # which has no timestamps
        assert frames[-1].seconds == pytest.approx(49 / 25)


def test_a_refusal_names_the_way_past_the_damage(tmp_path):
    path, out = write_video(tmp_path / "a.mkv"), tmp_path / "out"
    path.write_bytes(path.read_bytes()[: packet_spans(path)[20][0] + 9])
    assert "--skip-damage" in refusal(path, "--out", out)
    assert (
        "20 frames of 96x64, with 1 gap,"
        in bgsub(path, "-o", out, "--overwrite", "--skip-damage").stdout
    )


@pytest.mark.parametrize(("name", "codec"), [("a.flv", "libx264"), ("a.y4m", "rawvideo")])
def test_less_usual_containers_are_checked_too(tmp_path, name, codec):
    path = write_video(tmp_path / name, codec=codec)
    assert len(read(path)) == 30
    path.write_bytes(path.read_bytes()[: packet_spans(path)[10][0]])
    assert len(read_until_refused(path)) == 10


@pytest.mark.parametrize(
    ("name", "codec", "prepare"),
    [
        ("a.wmv", "wmv2", None),
        ("a.wmv", "wmv2", add_audio),
        ("a.flv", "flv", None),
        ("a.flv", "libx264", add_audio),
        ("a.mxf", "mpeg2video", None),
    ],
)
def test_no_cut_gives_a_quiet_short_clip(tmp_path, name, codec, prepare):
    path = write_video(tmp_path / name, codec=codec, prepare=prepare)
    assert len(read(path)) == 30
    data, spans = path.read_bytes(), packet_spans(path)
    lengths = {position for position, _ in spans[-4:]} | set(range(99, len(data), len(data) // 20))
    for length in lengths:
        path.write_bytes(data[:length])
        with suppress(InputError):
            assert len(read(path)) == 30


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv", "a.avi"])
def test_a_destroyed_first_key_frame_is_reported(tmp_path, name):
    path = write_video(tmp_path / name)
    data, (position, size) = bytearray(path.read_bytes()), packet_spans(path)[0]
    data[position + 8 : position + size] = bytes(size - 8)
    path.write_bytes(data)
    assert not read_until_refused(path)


@pytest.mark.parametrize("name", ["b.mp4", "b.mkv", "b.avi", "b.flv"])
def test_a_copy_that_begins_between_key_frames_is_not_damaged(tmp_path, name):
    path = write_video(tmp_path / "a.ts", options=LOSSLESS)
    with av.open(str(path)) as whole, av.open(str(tmp_path / name), "w") as copy:
        track = copy.add_stream_from_template(whole.streams.video[0])
        for packet in list(whole.demux())[4:-1]:
            packet.stream = track
            copy.mux(packet)
    np.testing.assert_array_equal(lumas(read(tmp_path / name)), lumas(read(path)[10:]))


def test_a_wrong_checksum_is_reported(tmp_path):
    path = write_video(tmp_path / "a.mkv", codec="ffv1")
    data = bytearray(path.read_bytes())
    data[packet_spans(path)[20][0] + 200] ^= 1
    path.write_bytes(data)
    assert len(read_until_refused(path)) == 20


def test_the_command_keeps_what_it_has_written(tmp_path):
    path, out = write_video(tmp_path / "a.mkv"), tmp_path / "out"
    path.write_bytes(path.read_bytes()[: packet_spans(path)[20][0] + 9])
    line = refusal(path, "--out", out, "--overlay", tmp_path / "overlay.mp4")
    assert re.search(r"a\.mkv is truncated or damaged after frame 20 ", line)
    assert len(masks_in(out)) == len(table(out / "frames.csv")) == 20
    assert len(read(tmp_path / "overlay.mp4")) == 20


def test_damage_outside_the_span_matters_only_before_it(tmp_path):
    path = write_video(tmp_path / "a.mkv")
    path.write_bytes(path.read_bytes()[: packet_spans(path)[20][0] + 9])
    assert len(read(path, end=0.4)) == 10
    assert "after frame 20" in refusal(path, "--out", tmp_path / "out", "--start", 1)


@pytest.mark.parametrize("pid", ["256", "300"])
def test_joined_transport_streams_are_one_clip(tmp_path, pid):
    path = write_video(tmp_path / "a.ts")
    second = write_video(tmp_path / "b.ts", muxer={"mpegts_start_pid": pid})
    path.write_bytes(path.read_bytes() + second.read_bytes())
    assert [frame.seconds for frame in read(path)] == pytest.approx(np.arange(60) / 25)


@pytest.mark.parametrize("name", ["a.ts", "a.h264"])
def test_a_recording_may_begin_between_key_frames(tmp_path, caplog, name):
    path = write_video(tmp_path / name)
    whole = read(path)
    path.write_bytes(path.read_bytes()[packet_spans(path)[4][0] :])
    np.testing.assert_array_equal(lumas(read(path)), lumas(whole[10:]))
    assert read(path, start=0.6)[0].number == 16
    assert "before the first key frame" in caplog.text


@pytest.mark.parametrize("name", ["fragments.mp4", "a.flv"])
def test_a_cut_in_the_audio_is_reported(tmp_path, name):
    path = write_video(tmp_path / name, prepare=add_audio, **FORMS.get(name, {}))
    with av.open(str(path)) as container:
        ends = [packet.pos + packet.size for packet in container.demux(audio=0) if packet.size]
    path.write_bytes(path.read_bytes()[: ends[2] + (12 if name == "a.flv" else 0)])
    assert len(read_until_refused(path)) < 30


def test_frames_go_on_after_a_change_of_size(tmp_path):
    parts = [write_video(tmp_path / f"{w}.ts", images(12, w, 48)) for w in (64, 80)]
    (path := tmp_path / "a.ts").write_bytes(b"".join(part.read_bytes() for part in parts))
    source = open_source(path)
    frames = list(source.frames())
    assert [frame.planes.luma.shape[1] for frame in frames] == [64] * 12 + [80] * 12
    np.testing.assert_array_equal(lumas(frames[12:]), lumas(read(parts[1])))
    assert frames[-1].planes.cb.shape == (24, 40)
    assert [frame.number for frame in source.scout(60, 30)] == list(range(1, 13))
    assert [frame.number for frame in source.scout(60, 30, frames[12])] == list(range(13, 25))
    with closing(open_source(path, Timing(0.6))) as later:
        assert later.converter.shape == (48, 80)
        assert [frame.number for frame in later.frames()] == list(range(16, 25))


def make_audio(path):
    with av.open(str(path), "w") as container:
        add_audio(container)


@pytest.mark.parametrize(
    ("name", "make", "cause"),
    [
        ("a.mp4", make_audio, "no video track"),
        ("a.txt", lambda path: path.write_text("notes\n" * 500), "no video track"),
        ("a.mkv", lambda path: path.touch(), "empty"),
        ("a.avi", lambda path: path.write_bytes(bytes(range(256))), "not a video"),
        (
            "a.mp4",
            lambda path: path.write_bytes(write_video(path).read_bytes()[:3000]),
            "truncated",
        ),
        (
            "a.y4m",
            lambda path: path.write_text("YUV4MPEG2 W9000 H9000 F25:1\nFRAME\n"),
            "8192x8192",
        ),
        (
            "a.y4m",
            lambda path: path.write_text("YUV4MPEG2 W90000 H90000 F25:1\nFRAME\n"),
            "8192x8192",
        ),
        ("a.pgm", lambda path: path.write_text("P5 9000 9000 255\n" + "x" * 99), "8192x8192"),
        ("folder", lambda path: path.mkdir(), "no images"),
        ("absent.mp4", lambda path: None, "no such file"),
    ],
)
def test_what_is_no_clip_gets_one_line_and_no_output(tmp_path, name, make, cause):
    make(tmp_path / name)
    line = refusal(tmp_path / name, "--out", tmp_path / "out")
    assert name in line
    assert cause in line.replace(str(tmp_path), "")
    assert not (tmp_path / "out").exists()
