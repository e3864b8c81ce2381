import os
import threading
from contextlib import suppress

import av
import cv2
import numpy as np
import pytest

from bgsub.outputs import clips
from bgsub.results.filenames import event_files
from tests.bgsub.footage import played, write_stills
from tests.bgsub.outputs.recording import FPS, VISITS, picture, record, time_shown, write_clip
from tests.bgsub.servers import rtsp_camera


def assert_shows_the_visits(folder):
    assert sorted(path.name for path in (folder / "clips").iterdir()) == [
        *("event0001.jpg", "event0001.mp4", "event0002.jpg", "event0002.mp4", "summary.json")
    ]
    for number, (start, end) in enumerate(VISITS, 1):
        images, seconds = played(folder / f"clips/event000{number}.mp4")
        shown = np.array([time_shown(image) for image in images])
        assert shown == pytest.approx(start - 2 + np.arange(len(shown)) / FPS, abs=0.35)
        assert shown[-1] == pytest.approx(end + 2, abs=0.5)
        assert seconds == pytest.approx(np.arange(len(shown)) / FPS, abs=0.01)
        assert (images[1:].min(axis=(1, 2)) < 60).argmax() + 1 == 2 * FPS


def loud_span(path):
    with av.open(str(path)) as container:
        loud = [f.time for f in container.decode(audio=0) if abs(f.to_ndarray()).max() > 0.2]
        return container.streams.audio[0].codec_context.codec.canonical_name, loud[0], loud[-1]


@pytest.mark.parametrize(
    ("name", "codec", "sound", "is_copied", "heard"),
    [
        ("a.mp4", "libx264", ("aac", 16000), True, "aac"),
        ("a.mkv", "libx264", ("pcm_s16le", 11030), True, "aac"),
        ("a.mov", "libx264", ("pcm_mulaw", 8000), True, "aac"),
        ("a.ts", "libx264", ("aac", 44100), True, "aac"),
        ("a.mov", "libx264", ("mp3", 22050), True, "mp3"),
        ("a.avi", "mpeg4", ("adpcm_ms", 22050), False, "aac"),
        ("a.mp4", "mpeg4", ("aac", 16000), False, "aac"),
        ("a.wmv", "wmv2", ("mp3", 8000), False, "aac"),
    ],
)
def test_a_clip_has_its_event_its_margins_and_its_sound_in_step(
    tmp_path, name, codec, sound, is_copied, heard
):
    source = write_clip(tmp_path / name, codec, sound)
    record(source, tmp_path / "out", clips=True)
    assert_shows_the_visits(tmp_path / "out")
    clip = tmp_path / "out/clips/event0001.mp4"
    assert loud_span(clip) == (heard, pytest.approx(2, abs=0.2), pytest.approx(4, abs=0.2))
    assert np.array_equal(played(clip)[0][:50], played(source)[0][20:70]) == is_copied
    with av.open(str(clip)) as container:
        assert container.streams.video[0].codec_context.name == "h264"


def test_stills_are_encoded(tmp_path):
    write_stills(tmp_path / "in", [picture(n / FPS)[:95, :159] for n in range(30, 70)])
    record(tmp_path / "in", tmp_path / "out", clips=True)
    assert played(tmp_path / "out/clips/event0001.mp4")[0].shape == (40, 96, 160)


@pytest.mark.parametrize("key_seconds", [1, 5, 7.5, 9])
def test_frames_far_from_a_key_frame_are_encoded(tmp_path, monkeypatch, key_seconds):
    monkeypatch.setattr(clips, "KEY_SECONDS", key_seconds)
    record(write_clip(tmp_path / "a.mp4", gop=999), tmp_path / "out", clips=True)
    assert_shows_the_visits(tmp_path / "out")


def test_a_live_source_gives_the_same(tmp_path):
    stream = write_clip(tmp_path / "a.ts", sound=("aac", 16000)).read_bytes()
    os.mkfifo(pipe := tmp_path / "pipe")

    def send():
        with suppress(BrokenPipeError):
            pipe.write_bytes(stream)

    threading.Thread(target=send, daemon=True).start()
    record(pipe, tmp_path / "out", clips=True)
    assert_shows_the_visits(tmp_path / "out")
    assert loud_span(tmp_path / "out/clips/event0001.mp4")[1] == pytest.approx(2, abs=0.2)


def test_two_recordings_joined_end_to_end_give_the_same(tmp_path):
    halves = [write_clip(tmp_path / "a.ts", span=span).read_bytes() for span in ((0, 5), (5, 14))]
    (tmp_path / "a.ts").write_bytes(b"".join(halves))
    record(tmp_path / "a.ts", tmp_path / "out", clips=True)
    assert_shows_the_visits(tmp_path / "out")


def test_a_camera_that_is_connected_again_during_an_event_gives_two_parts(tmp_path):
    halves = []
    for span in ((-3, 5), (5, 7)):
        with av.open(str(write_clip(tmp_path / "a.h264", span=span, gop=9, bf=0))) as container:
            halves.append([bytes(packet) for packet in container.demux() if packet.size])
    with rtsp_camera(*halves) as url:
        record(url, tmp_path / "out", clips=True)
    parts = [played(path)[0] for _, path in event_files(tmp_path / "out") if path.suffix == ".mp4"]
    assert [time_shown(part[-1]) for part in parts] == pytest.approx([4.9, 6.9], abs=0.3)
    assert time_shown(parts[1][0]) == pytest.approx(5, abs=0.3)


def test_a_copy_keeps_its_rotation(tmp_path):
    source = write_clip(tmp_path / "a.mp4", prepare=lambda stream: stream.set_display_rotation(90))
    record(source, tmp_path / "out", clips=True)
    with av.open(str(tmp_path / "out/clips/event0001.mp4")) as container:
        assert next(container.decode(video=0)).rotation == 90
    assert cv2.imread(str(tmp_path / "out/clips/event0001.jpg")).shape == (160, 96, 3)


def test_the_picture_has_a_box_round_the_subject(tmp_path):
    record(write_clip(tmp_path / "a.mp4"), tmp_path / "out", clips=True)
    image = cv2.imread(str(tmp_path / "out/clips/event0001.jpg"))
    box = np.array(cv2.boundingRect(np.uint8(np.ptp(image, axis=2) > 90)))
    subject = np.array(cv2.boundingRect(np.uint8(image.max(axis=2) < 60)))
    assert box - subject == pytest.approx([-6, -6, 13, 13], abs=2)


@pytest.mark.parametrize("codec", ["libx264", "mpeg4"])
def test_only_a_few_seconds_are_held(tmp_path, codec):
    recorder = record(
        write_clip(tmp_path / "a.mp4", codec, ("aac", 8000), span=(0, 40)),
        tmp_path / "out",
        clips=True,
    )
    past = recorder._clips._past
    assert max(len(ring.items) for ring in (past.video, past.sound, past.frames)) < 6 * FPS


def test_a_resumed_event_has_two_parts_and_later_leftovers_go(tmp_path):
    source = write_clip(tmp_path / "a.mp4")
    state = record(source, tmp_path / "out", clips=True, frames=(1, 50)).state()
    (tmp_path / "out/clips/event0007.mp4").touch()
    record(source, tmp_path / "out", clips=True, frames=(51, 999), resume=state)
    videos = sorted((tmp_path / "out/clips").glob("*.mp4"), key=lambda path: path.stem)
    assert [path.stem for path in videos] == ["event0001", "event0001-2", "event0002"]
    assert time_shown(played(videos[1])[0][0]) == pytest.approx(5, abs=0.3)
