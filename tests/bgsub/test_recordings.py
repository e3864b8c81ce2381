"""Whatever a recorder writes, any span of it is that part of one plain decode."""

import io
import os
import re
from contextlib import closing
from fractions import Fraction
from random import Random

import av
import numpy as np
import pytest

from bgsub.sources import files, open_source
from bgsub.sources.timing import Timing
from tests.bgsub.footage import add_audio, images, lumas, packet_spans, read, write_video
from tests.bgsub.recorders import (
    CONTAINERS,
    STRUCTURES,
    cut_note_before_pictures,
    decode_plainly,
    join,
    like,
    note_before_key_frames,
    record,
    shift_clock,
)
from tests.bgsub.servers import http_camera

SEEDS = int(os.environ.get("RHOSVD_RECORDINGS", 150))
FORMS = [(name, suffix) for name, (codec, _) in STRUCTURES.items() for suffix in CONTAINERS[codec]]
STREAMS = [form for form in FORMS if form[1] == "ts"]


def generate(folder, seed):
    """Each form in turn, and for every third seed a transport stream, with a fault by chance."""
    rng = Random(seed)
    structure, suffix = FORMS[(seed - seed // 3) % len(FORMS)] if seed % 3 else rng.choice(STREAMS)
    path, fps, count = folder / f"a.{suffix}", rng.choice([10, 25, 50]), rng.randint(30, 70)
    how = {"fps": fps, "gop": rng.randint(6, 20)}
    faults = ["none"]
    if suffix not in ("h264", "h265", "m2v", "mpg"):
        faults += ["pauses", "pauses"]
    if suffix in ("ts", "h264", "h265"):
        faults += ["joined", "resized", "begun late"]
    if suffix == "ts":
        faults += ["set back", "set back", "joined later"]
    if structure.startswith("hevc"):
        faults += ["cut notes"]
    if structure in ("h264 low delay", "h264 refresh") and suffix in ("mp4", "mkv", "flv"):
        faults += ["notes"]
    fault = rng.choice(faults)
    steps = [rng.choice([1] * 9 + [2, 30]) if fault == "pauses" else 1 for _ in range(count)]
    edit = {"notes": note_before_key_frames, "cut notes": cut_note_before_pictures}.get(fault)
    record(path, structure, (np.cumsum(steps) - steps[0]).tolist(), edit=edit, **how)
    if fault in ("joined", "joined later", "resized"):
        slot = 500 if fault == "joined later" else 0
        width = 80 if fault == "resized" else 64
        rest = record(folder / f"b.{suffix}", structure, range(slot, slot + 25), width=width, **how)
        join(path, path, rest)
    elif fault == "set back":  # at a key frame, unless frames are shown in their stored order
        with av.open(str(path)) as container:
            packets = list(container.demux())[:-1]
        stamps = [packet.pts for packet in packets]
        places = [i for i in range(1, count) if max(stamps[:i]) < min(stamps[i:])]
        shift_clock(path, 0, 100)
        shift_clock(path, rng.choice(places), -rng.choice([70, 1.01, 2.5 / fps, 1 / fps]))
    elif fault == "begun late" and "refresh" not in structure:
        path.write_bytes(path.read_bytes()[packet_spans(path)[rng.randint(1, 4)][0] :])
    return path, fps, rng, f"{structure} in {suffix}, {fault}"


def assert_same(frames, plain, story):
    for frame in frames:
        seconds, luma = plain[frame.number - 1]
        assert frame.seconds == pytest.approx(seconds, abs=1e-6), story
        assert np.array_equal(frame.planes.luma, luma), f"frame {frame.number} of {story}"


@pytest.mark.parametrize("seed", range(SEEDS))
def test_spans_and_scouted_frames_equal_a_plain_decode(tmp_path, monkeypatch, seed):
    path, fps, rng, story = generate(tmp_path, seed)
    if rng.random() < 0.3:
        monkeypatch.setattr("bgsub.sources.ffmpeg.container.THREADED_PIXELS", 0)
        monkeypatch.setenv("RHOSVD_THREADS", "3")
    plain = decode_plainly(path, fps)
    if rate := rng.choice([None, None, None, 7]):
        plain = [frame._replace(seconds=index / rate) for index, frame in enumerate(plain)]
    for first in (0, *rng.sample(range(len(plain)), 3)):
        start = plain[first].seconds * rng.choice([1, 0.99])
        end = plain[first].seconds + rng.choice([0.33, np.inf]) if first else np.inf
        numbers = [n for n, (time, _) in enumerate(plain, 1) if start - 1e-7 <= time < end - 1e-7]
        with closing(open_source(path, Timing(start, end, rate))) as source:
            assert source.fps == (rate or fps) or "pauses" in story or "notes" in story
            scouted = list(source.scout(rng.choice([5, 60]), rng.choice([1, 30])))
            frames = list(source.frames())
        assert [frame.number for frame in frames] == numbers, story
        assert_same(frames, plain, story)
        assert scouted or plain[numbers[0] - 1].seconds > start + 0.5, story
        assert_same(scouted, plain, story)


@pytest.mark.parametrize(("structure", "suffix"), FORMS[::2])
def test_a_scout_that_cannot_afford_it_all_still_gives_true_frames(
    tmp_path, monkeypatch, structure, suffix
):
    monkeypatch.setattr(files, "affordable_frames", lambda *_: 12)
    path = record(tmp_path / f"a.{suffix}", structure, range(60))
    scouted = list(open_source(path).scout(8, 30))
    assert len(scouted) >= 6
    assert scouted[-1].number > 40 or "refresh" in structure
    assert_same(scouted, decode_plainly(path, 25), structure)


@pytest.mark.parametrize(
    ("structure", "suffix"), [f for f in FORMS if f[1] in ("mp4", "mov", "mkv", "avi", "webm")]
)
def test_a_lost_picture_is_reported_from_any_start_before_it(tmp_path, structure, suffix):
    rng = Random(structure + suffix)
    path = record(tmp_path / f"a.{suffix}", structure)
    data, (position, size) = bytearray(path.read_bytes()), packet_spans(path)[rng.randrange(20, 36)]
    data[position : position + size] = bytes(size)
    path.write_bytes(data)
    for start in (0, rng.uniform(0.1, 0.6)):
        with pytest.raises(ValueError, match="truncated or damaged after frame"):
            read(path, start=start)


def times_of(path, **timing):
    return [frame.seconds for frame in read(path, **timing)]


@pytest.mark.parametrize("suffix", ["mp4", "mkv", "ts"])
def test_a_gradual_refresh_is_no_way_in(tmp_path, suffix):
    options = {"preset": "ultrafast", "x264-params": "intra-refresh=1"}
    path = write_video(tmp_path / f"a.{suffix}", images(90, 320, 48), options=options, gop=25)
    part = read(path, start=2.1, end=3.1)
    assert [frame.number for frame in part] == list(range(54, 79))
    np.testing.assert_array_equal(lumas(part), lumas(read(path)[53:78]))


@pytest.mark.parametrize("budget", [12, 1000])
def test_placeholders_that_are_flagged_as_key_frames_are_not_scouted(tmp_path, monkeypatch, budget):
    def as_xvid(packet):  # which writes a byte for each frame that it holds back
        if packet.pts == 0:
            return [packet] + [like(packet, b"\x7f", earlier=Fraction(-n)) for n in (1, 2)]
        return [like(packet, bytes(packet), earlier=Fraction(-2))]

    monkeypatch.setattr(files, "affordable_frames", lambda *_: budget)
    path = record(tmp_path / "a.avi", "mpeg4", edit=as_xvid)
    scouted = list(open_source(path).scout(12, 30))
    assert len(scouted) == 12
    assert_same(scouted, decode_plainly(path, 25), "Xvid")


@pytest.mark.parametrize(
    ("name", "structure", "fps"),
    [
        ("a.h264", "h264 pyramid", 10),
        ("a.h265", "hevc open", 10),
        ("a.h264", "h264 pyramid", 1000),
        ("a.mkv", "h264 pyramid", 1000),
        ("a.ts", "h264 low delay", 1000),
        ("a.wmv", "wmv", 1000),
    ],
)
def test_a_stated_rate_is_kept(tmp_path, name, structure, fps):
    path = record(tmp_path / name, structure, fps=fps)
    assert open_source(path).fps == pytest.approx(fps)
    assert times_of(path) == pytest.approx(np.arange(40) / fps)


def test_a_rate_that_is_only_the_clocks_is_measured(tmp_path):
    path = record(tmp_path / "a.mkv", "h264 low delay", range(0, 2000, 50), fps=1000)
    assert open_source(path).fps == pytest.approx(20)


@pytest.mark.parametrize("structure", ["h264 pyramid", "mpeg2"])
@pytest.mark.parametrize("packet", range(12, 16))
def test_time_goes_on_when_the_clock_is_set_back_among_b_frames(tmp_path, structure, packet):
    path = record(tmp_path / "a.ts", structure)
    shift_clock(path, 0, 100)
    shift_clock(path, packet, -70)
    assert times_of(path) == pytest.approx(np.arange(40) / 25)
    assert times_of(path, start=1) == pytest.approx(np.arange(25, 40) / 25)


def test_a_clock_that_is_set_back_a_little_does_not_mislead_the_scout(tmp_path):
    path = record(tmp_path / "a.ts", "h264 pyramid", range(48), fps=10, gop=17)
    shift_clock(path, 0, 100)
    shift_clock(path, 26, -1.01)
    scouted = list(open_source(path, Timing(4.3)).scout(60, 1))
    assert scouted[-1].number == 48
    assert_same(scouted, decode_plainly(path, 10), "set back")


@pytest.mark.parametrize("structure", ["h264 pyramid", "mpeg4 b-frames"])
def test_b_frames_in_asf_are_evenly_timed(tmp_path, caplog, structure):
    assert times_of(record(tmp_path / "a.asf", structure)) == pytest.approx(np.arange(40) / 25)
    assert not caplog.records


def test_a_pause_is_kept_where_the_clock_wraps(tmp_path):
    slots = [*range(20), *range(100, 120)]
    path = record(tmp_path / "a.ts", "h264 pyramid", slots)
    shift_clock(path, 0, -2)
    assert times_of(path) == pytest.approx(np.array(slots) / 25)


@pytest.mark.parametrize("suffix", ["ts", "m2ts"])
def test_joined_files_with_sound_keep_the_pause_between_them(tmp_path, suffix):
    stamps = [[start + 40 * index for index in range(30)] for start in (0, 9000)]
    parts = [
        write_video(tmp_path / f"{part[0]}.{suffix}", milliseconds=part, prepare=add_audio)
        for part in stamps
    ]
    times = times_of(join(tmp_path / f"a.{suffix}", *parts))
    assert times == pytest.approx(np.ravel(stamps) / 1000, abs=0.2)


def test_a_loss_that_ends_at_a_key_frame_is_no_join(tmp_path):
    path = record(tmp_path / "a.ts", "h264 low delay")
    data, spans = path.read_bytes(), packet_spans(path)
    path.write_bytes(data[: spans[17][0]] + data[spans[20][0] :])
    with pytest.raises(ValueError, match="truncated or damaged"):
        read(path)


@pytest.mark.parametrize("is_piped", [False, True])
def test_a_loss_that_looks_like_a_join_is_named(tmp_path, caplog, is_piped):
    """The counter is 0 at this key frame, as at the start of a file."""
    first = write_video(tmp_path / "a.ts", milliseconds=range(0, 1200, 40))
    second = write_video(tmp_path / "b.ts", milliseconds=range(3200, 4400, 40))
    path = join(tmp_path / "c.ts", first, second)
    with http_camera(
        data := path.read_bytes(), headers=b"Content-Length: %d\r\n" % len(data)
    ) as url:
        assert len(read(url if is_piped else path)) == 60
    (seconds,) = re.findall(r"([0-9.]+) s are missing near frame [23][0-9]", caplog.text)
    assert float(seconds) == pytest.approx(2, abs=0.1)


@pytest.mark.parametrize("count", [30, 300])
def test_a_joined_file_of_another_programme_is_not_dropped_in_silence(tmp_path, count):
    other = {"mpegts_service_id": "7", "mpegts_pmt_start_pid": "4000", "mpegts_start_pid": "400"}
    parts = (
        write_video(tmp_path / "a.ts", images(count)),
        write_video(tmp_path / "b.ts", muxer=other),
    )
    with pytest.raises(ValueError, match="different programmes"):
        read(join(tmp_path / "c.ts", *parts))


@pytest.mark.parametrize(
    ("name", "structure", "edit"),
    [
        ("a.mp4", "h264 low delay", note_before_key_frames),
        ("a.mkv", "h264 low delay", note_before_key_frames),
        ("a.mp4", "hevc open", cut_note_before_pictures),
        ("a.ts", "hevc closed", cut_note_before_pictures),
    ],
)
def test_metadata_that_spoils_no_picture_is_not_damage(tmp_path, name, structure, edit):
    frames = read(path := record(tmp_path / name, structure, edit=edit))
    assert len(frames) == 40
    assert_same(frames, decode_plainly(path, 25), name)


def test_headers_that_changed_before_the_start_are_applied(tmp_path, monkeypatch):
    def edit(packet):  # so that only the first key frame has them
        if not packet.is_keyframe or packet.pts == 0:
            return [packet]
        return [like(packet, bytes(packet)[bytes(packet).index(b"\0\0\x01\x65") :])]

    parts = [record(tmp_path / f"{w}.h264", "h264 low delay", width=w, edit=edit) for w in (64, 80)]
    expected = lumas(read(parts[1])[25:])
    monkeypatch.delattr(files, "play")  # which decodes from the beginning
    part = read(join(tmp_path / "a.h264", *parts), start=2.6)
    np.testing.assert_array_equal(lumas(part), expected)


def test_numbers_do_not_depend_on_the_start_where_damage_is_skipped(tmp_path):
    path = write_video(tmp_path / "a.mp4", images(50))
    data, (position, size) = bytearray(path.read_bytes()), packet_spans(path)[10]
    data[position + size // 2 : position + size] = bytes(size - size // 2)
    path.write_bytes(data)
    whole = list(open_source(path, skip_damage=True).frames())
    source = open_source(path, Timing(1.6), skip_damage=True)
    assert [frame[:2] for frame in source.frames()] == [frame[:2] for frame in whole[-10:]]
    assert (len(whole) < 50, source.gaps) == (True, 0)


def test_a_files_first_frame_is_dated_by_its_tag_or_by_its_last_write(tmp_path):
    def tag(container, _):
        container.metadata["creation_time"] = "2024-03-01T22:00:00Z"

    assert open_source(write_video(tmp_path / "a.mp4", prepare=tag)).created == 1_709_330_400
    os.utime(path := write_video(tmp_path / "b.mp4"), (5000, 5000))
    assert open_source(path).created == pytest.approx(5000 - 30 / 25)


@pytest.mark.parametrize("suffix", ["mp4", "mkv", "ts"])
def test_the_packets_behind_a_span_play_as_its_frames(tmp_path, suffix):
    path = write_video(tmp_path / f"a.{suffix}", images(50), prepare=add_audio)
    packets = [packet for frame in read(path, start=0.9) for packet in frame.packets]
    entry = next(packet for packet in packets if packet.is_entry)
    assert entry.seconds == pytest.approx(0.8)
    with av.open(copy := io.BytesIO(), "w", format="mp4") as excerpt:
        tracks = {packet.track.type: packet.track for packet in packets}
        streams = {kind: excerpt.add_stream_from_template(t, True) for kind, t in tracks.items()}
        for recorded in packets:
            packet = recorded.packet(0)
            packet.stream = streams[recorded.track.type]
            excerpt.mux(packet)
    (tmp_path / "excerpt.mp4").write_bytes(copy.getvalue())
    assert set(streams) == {"video", "audio"}
    np.testing.assert_array_equal(lumas(read(tmp_path / "excerpt.mp4")), lumas(read(path)[20:]))
