import os
from fractions import Fraction

import av
import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from bgsub.sources import files, levels, open_source, scouting
from bgsub.sources.timing import Clock, Timing
from tests.bgsub.footage import (
    LOSSLESS,
    add_audio,
    bgsub,
    images,
    lumas,
    masks_in,
    packet_spans,
    played,
    read,
    write_video,
)


@pytest.fixture(scope="module")
def clean(tmp_path_factory):
    folder = tmp_path_factory.mktemp("clean")
    path = write_video(folder / "clip.mkv", codec="ffv1")
    bgsub(path, "--out", folder / "out")
    masks = masks_in(folder / "out")
    assert masks.any()
    return read(path), masks


def add_data_track(container, _):
    track = container.add_data_stream("bin_data")
    packet = av.Packet(b"telemetry")
    packet.stream, packet.pts, packet.dts, packet.time_base = track, 0, 0, Fraction(1, 25)
    container.mux(packet)


@pytest.mark.parametrize(
    ("name", "how"),
    [
        ("a.mp4", {}),
        ("a.mov", {}),
        ("a.avi", {}),
        ("a.ts", {}),
        ("a.m2ts", {}),
        ("a.h264", {}),
        ("a.webm", {"codec": "libvpx-vp9", "options": {"lossless": "1", "deadline": "realtime"}}),
        ("longer audio.mp4", {"prepare": add_audio}),
        ("longer audio.mkv", {"prepare": add_audio}),
        ("data.ts", {"prepare": add_data_track}),
        ("no count.mkv", {"muxer": {"live": "1"}}),
        ("fragments.mp4", {"muxer": {"movflags": "frag_keyframe+empty_moov"}}),
        ("rtsp:é 夜 %03d #?*'\n.MP4", {}),
        (os.fsdecode(b"latin-\xe9.mp4"), {}),
    ],
)
def test_every_container_gives_the_same_masks(tmp_path, clean, name, how):
    path = write_video(tmp_path / name, **{"options": LOSSLESS, **how})
    frames = read(path)
    assert [frame.number for frame in frames] == list(range(1, 31))
    assert [frame.seconds for frame in frames] == pytest.approx(np.arange(30) / 25)
    bgsub(path, "--out", tmp_path / f"{name} masks")
    np.testing.assert_array_equal(masks_in(tmp_path / f"{name} masks"), clean[1])


@pytest.mark.parametrize(
    ("codec", "pixels", "suffix"),
    [
        ("ffv1", pixels, "mkv")
        for pixels in ("yuv420p", "yuv444p", "yuv422p10le", "yuva420p", "bgr0", "gbrp16le", "gray")
    ]
    + [
        ("rawvideo", pixels, "nut")
        for pixels in ("nv12", "yuyv422", "gray16be", "yuvj420p", "yuv420p10be")
    ],
)
def test_every_pixel_format_gives_full_range_luma_at_an_odd_size(tmp_path, codec, pixels, suffix):
    frames = images(5, 95, 63)
    if pixels == "yuvj420p":
        codec, suffix = "mjpeg", "avi"
    options = {"qmin": "1", "qmax": "1"} if codec == "mjpeg" else None
    got = read(write_video(tmp_path / f"a.{suffix}", frames, codec, pixels, options=options))
    expected = np.array([cv2.cvtColor(frame, cv2.COLOR_BGR2GRAY) for frame in frames])
    assert np.abs(lumas(got) - expected.astype(int)).mean() < 1.2
    assert (got[0].planes.cb is None) == pixels.startswith("gray")


def test_rows_that_are_stored_from_the_bottom(tmp_path):
    path = write_video(tmp_path / "a.avi", codec="amv", pixels="yuvj420p")
    assert np.abs(lumas(read(path)) - grey(images()).astype(int)).mean() < 4


def test_tags_may_hold_any_bytes(tmp_path):
    path = write_video(tmp_path / "a.avi", prepare=lambda c, _: c.metadata.update(title="#####"))
    path.write_bytes(path.read_bytes().replace(b"#####", "ворот".encode("cp1251"), 1))
    assert len(read(path)) == 30


@pytest.mark.parametrize(
    ("name", "how"),
    [
        ("a.ts", {"options": {"x264-params": "tff=1"}}),
        ("a.mpg", {"codec": "mpeg2video", "options": {"flags": "+ildct+ilme"}}),
    ],
)
def test_interlaced_video_gives_a_frame_for_each_pair_of_fields(tmp_path, name, how):
    frames = read(write_video(tmp_path / name, **how), start=0.6)
    assert [frame.number for frame in frames] == list(range(16, 31))
    assert [frame.seconds for frame in frames] == pytest.approx(np.arange(15, 30) / 25)


def test_chroma_is_full_range_too(tmp_path):
    frames = np.full((1, 16, 16, 3), (30, 60, 220), np.uint8)
    (frame,) = read(write_video(tmp_path / "a.mkv", frames, "ffv1"))
    y, cr, cb = cv2.cvtColor(frames[0], cv2.COLOR_BGR2YCrCb)[0, 0].tolist()
    assert [int(plane[0, 0]) for plane in frame.planes.full_range()] == pytest.approx(
        [y, cb, cr], abs=1
    )


@pytest.mark.parametrize("degrees", [0, 90, 180, -90])
@pytest.mark.parametrize("mirrored", [False, True])
def test_frames_stand_as_ffmpegs_player_shows_them(tmp_path, clean, degrees, mirrored):
    def tag(_, stream):
        stream.set_display_rotation(degrees, hflip=mirrored)

    frames = read(write_video(tmp_path / "a.mp4", options=LOSSLESS, prepare=tag))
    for got, stored in zip(frames[9].planes, clean[0][9].planes, strict=True):
        turned = np.rot90(stored, degrees // 90)
        np.testing.assert_array_equal(got, turned[:, ::-1] if mirrored else turned)
    if not mirrored:
        capture = cv2.VideoCapture(str(tmp_path / "a.mp4"))
        capture.set(cv2.CAP_PROP_ORIENTATION_AUTO, 1)
        shown = cv2.cvtColor(capture.read()[1], cv2.COLOR_BGR2GRAY)
        assert np.abs(shown.astype(int) - lumas(frames)[0]).mean() < 2


@pytest.mark.parametrize("suffix", ["mp4", "mkv", "ts"])
def test_a_variable_rate_keeps_true_times(tmp_path, suffix):
    times = np.cumsum([0] + [40, 15, 300] * 9 + [40, 40]).tolist()
    path = write_video(tmp_path / f"a.{suffix}", milliseconds=times)
    assert [1000 * frame.seconds for frame in read(path)] == pytest.approx(times)
    assert [frame.number for frame in read(path, start=2, end=2.5)] == [
        number for number, time in enumerate(times, 1) if 2000 <= time < 2500
    ]


@pytest.mark.parametrize("fps", [None, 10])
@pytest.mark.parametrize(
    ("name", "how"),
    [
        ("a.mp4", {}),
        ("a.ts", {}),
        ("a.h264", {}),
        ("b-frames.avi", {}),
        ("a.avi", {"codec": "mjpeg", "pixels": "yuvj420p"}),
        ("a.mpg", {"codec": "mpeg2video"}),
        ("open groups.mkv", {"options": {"x264-params": "open-gop=1:b-adapt=0:scenecut=0"}}),
        ("open groups.mp4", {"codec": "libx265"}),
    ],
)
def test_a_span_is_that_part_of_the_whole(tmp_path, name, how, fps):
    path = write_video(tmp_path / name, images(50), **how)
    whole = read(path, fps=fps)
    assert len(whole) == 50
    for first in (1, 9, 10, 19, 20, 21, 36, 45):
        start = first / (fps or 25)
        part = read(path, start=start, end=start + 4 / (fps or 25), fps=fps)
        assert [frame.number for frame in part] == list(range(first + 1, first + 5))
        assert part[0].seconds == pytest.approx(start)
        np.testing.assert_array_equal(lumas(part), lumas(whole[first : first + 4]))


@pytest.fixture
def decoded(monkeypatch):
    """The pictures that video files have decoded."""
    seen, decode = [], files.number_frames

    def counting(*arguments, **options):
        for picture in decode(*arguments, **options):
            seen.append(picture.number)
            yield picture

    monkeypatch.setattr(files, "number_frames", counting)
    return seen


def test_start_skips_without_decoding(tmp_path, decoded):
    assert len(read(write_video(tmp_path / "a.mp4", images(100)), start=3.8)) == 5
    assert len(decoded) <= 11


def test_an_edit_list_hides_frames_without_being_damage(tmp_path):
    times = [40 * (index - 4) for index in range(30)]
    path = write_video(tmp_path / "trimmed.mp4", milliseconds=times)
    whole = read(path)
    assert len(whole) == len(played(path)[0]) == 26
    for first in (2, 17):
        part = read(path, start=first / 25)
        assert part[0].number == first + 1
        np.testing.assert_array_equal(lumas(part), lumas(whole[first:]))


@pytest.mark.parametrize("name", ["a.mp4", "a.avi", "a.ts", "a.h264"])
def test_scouted_frames_are_evenly_spread_frames_around_the_start(tmp_path, name):
    path = write_video(tmp_path / name, images(50))
    whole = read(path)
    for timing, seconds, numbers in [
        (Timing(), 100, [1, 13, 25, 38, 50]),
        (Timing(0.52, 1.2), 100, [1, 14, 26, 38, 50]),
        (Timing(1, 1.2), 0.4, [21, 25, 26, 28, 30]),
        (Timing(), 0.2, [1, 2, 3, 4, 5]),
    ]:
        scouted = list(open_source(path, timing).scout(5, seconds))
        assert [frame.number for frame in scouted] == numbers
        assert [frame.seconds for frame in scouted] == pytest.approx(
            [(n - 1) / 25 for n in numbers]
        )
        np.testing.assert_array_equal(lumas(scouted), lumas(whole[n - 1] for n in numbers))


def test_scouting_goes_on_past_damage_before_the_start(tmp_path):
    path = write_video(tmp_path / "a.mp4", images(50))
    data, (position, size) = bytearray(path.read_bytes()), packet_spans(path)[10]
    data[position + size // 2 : position + size] = bytes(size - size // 2)
    path.write_bytes(data)
    numbers = [frame.number for frame in open_source(path, Timing(1.6)).scout(50, 30)]
    assert 11 not in numbers
    assert numbers[-10:] == list(range(41, 51))


def test_scouting_keeps_to_its_budget(tmp_path, monkeypatch, decoded):
    monkeypatch.setattr(files, "affordable_frames", lambda *_: 20)
    source = open_source(write_video(tmp_path / "a.mp4", images(100), gop=25))
    numbers = [frame.number for frame in source.scout(10, 100)]
    assert (len(numbers), numbers[0]) == (10, 1)
    assert numbers[-1] > 75
    assert len(decoded) <= 1 + 20


@given(st.lists(st.integers(1, 40), max_size=12), st.integers(1, 20), st.integers(0, 200))
def test_a_plan_is_full_and_affordable(lengths, count, spare):
    ends = np.cumsum(lengths, dtype=int)
    groups = [list(range(end - length, end)) for length, end in zip(lengths, ends, strict=True)]
    chosen = scouting.plan(groups, Timing(), count, count + spare)
    assert sum(max(offsets) + 1 for offsets in chosen if offsets) <= count + spare
    assert min(count, sum(lengths)) >= sum(map(len, chosen)) >= min(count, sum(lengths)) // 2
    assert not groups or 0 in chosen[0]


@given(st.lists(st.none() | st.integers(-1000, 1000), min_size=1))
def test_the_clock_starts_at_zero_and_always_advances(stamps):
    clock = Clock(25)
    times = [clock.tick(stamp) for stamp in stamps]
    assert times[0] == pytest.approx(0)
    assert (np.diff(times) > 0).all()


def grey(frames):
    return np.array([cv2.cvtColor(frame, cv2.COLOR_BGR2GRAY) for frame in frames])


def write_deep(path, frames):
    return write_video(path, frames.astype(np.uint16), "ffv1", "gray16le", given="gray16le")


def test_deep_video_that_fills_its_range_is_the_8_bit_video(tmp_path):
    frames = grey(images())
    deep = read(write_deep(tmp_path / "a.mkv", 257 * frames.astype(int)))
    np.testing.assert_array_equal(lumas(deep), frames)


@pytest.mark.parametrize("counts_per_level", [1, 3])
def test_a_thermal_band_keeps_its_contrast(tmp_path, counts_per_level):
    frames = grey(images()).astype(int)
    got = lumas(read(write_deep(tmp_path / "a.mkv", 7400 + counts_per_level * frames)))
    assert np.corrcoef(got.ravel(), frames.ravel())[0, 1] > 0.999
    assert 0.9 < got.std() / frames.std() < 1.3


def test_a_caption_does_not_cost_a_thermal_clip_its_contrast(tmp_path):
    frames = 7400 + grey(images()).astype(int)
    frames[:, -4:, :30] = 65535
    got = lumas(read(write_deep(tmp_path / "a.mkv", frames)))
    assert got[0, :-4].std() == pytest.approx(frames[0, :-4].std(), rel=0.05)


def test_stamps_in_the_order_of_decoding_do_not_drift(tmp_path, monkeypatch):
    """What copying a raw stream with B-frames into a container leaves."""
    monkeypatch.setattr("bgsub.sources.ffmpeg.container.THREADED_PIXELS", 0)
    monkeypatch.setenv("RHOSVD_THREADS", "3")
    raw = write_video(tmp_path / "a.h264", options={"x264-params": "b-adapt=0"})
    with av.open(str(raw)) as source, av.open(str(tmp_path / "a.mp4"), "w") as copy:
        track = copy.add_stream_from_template(source.streams[0])
        for index, packet in enumerate(p for p in source.demux() if p.size):
            packet.pts = packet.dts = index
            packet.time_base, packet.duration, packet.stream = Fraction(1, 25), 1, track
            copy.mux(packet)
    times = [frame.seconds for frame in read(tmp_path / "a.mp4")]
    assert times == pytest.approx(np.arange(30) / 25, abs=3.1 / 25)


def test_noise_is_not_stretched_into_contrast(tmp_path):
    frames = np.random.default_rng(0).normal(30_000, 40, (5, 64, 96))
    assert 2 < lumas(read(write_deep(tmp_path / "a.mkv", frames))).std() < 5


@pytest.mark.parametrize("change", [np.arange(30) * 0.2, 5000 * (np.arange(30) > 2)])
def test_a_live_thermal_band_is_followed_as_it_moves(change):
    scene = 7000 + np.tile(np.linspace(0, 200, 96, dtype=np.float32), (64, 1))
    native = levels.Window(0, 1 / 257)
    window = levels.stretch([scene], native)
    for step in np.concatenate([change, change[-1] + 0.2 * np.arange(600)]):
        window = levels.follow(window, scene + step, native)
    luma = window.apply((scene + step).astype(np.uint16))
    assert np.mean((luma > 0) & (luma < 255)) > 0.85
