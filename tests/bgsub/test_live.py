import csv
import json
import os
import signal
import ssl
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from datetime import datetime
from itertools import islice

import av
import cv2
import numpy as np
import pytest

from bgsub import Subtractor
from bgsub.sources import open_source
from bgsub.sources.live import feeds, watch
from bgsub.sources.names import redact
from bgsub.sources.timing import Timing
from tests.bgsub.footage import (
    LOSSLESS,
    bgsub,
    images,
    lumas,
    masks_in,
    packet_spans,
    played,
    read,
    refusal,
    table,
    write_video,
)
from tests.bgsub.servers import PASSWORD, certify, http_camera, rtsp_camera, web_site

SEGMENTS = {"hls_time": "0.4", "hls_list_size": "0"}
COMMAND = [sys.executable, "-c", "from bgsub.cli import main; main()"]


@pytest.fixture(autouse=True)
def no_proxy(monkeypatch):
    for name in ("http_proxy", "https_proxy", "SSL_CERT_FILE"):
        monkeypatch.delenv(name, raising=False)


@pytest.fixture(scope="module")
def stream(tmp_path_factory):
    return write_video(tmp_path_factory.mktemp("live") / "a.ts", images(60), options=LOSSLESS)


def access_units(path):
    with av.open(str(path)) as container:
        return [bytes(packet) for packet in container.demux(video=0) if packet.size]


def camera(protocol, *paths, **how):
    if protocol == "rtsp":
        return rtsp_camera(*(path and access_units(path) for path in paths), **how)
    return http_camera(*(path and path.read_bytes() for path in paths), **how)


@pytest.mark.parametrize("protocol", ["http", "rtsp"])
def test_a_stream_gives_the_frames_of_the_file(stream, protocol):
    with camera(protocol, stream) as url:
        frames = read(url)
    np.testing.assert_array_equal(lumas(frames), lumas(read(stream)))
    assert [frame.seconds for frame in frames] == pytest.approx(np.arange(60) / 25)


@pytest.mark.parametrize("protocol", ["http", "rtsp"])
def test_a_password_is_in_no_output(tmp_path, stream, protocol, capfd, caplog):
    extras = ("--overlay", tmp_path / "a.mp4", "--save-model", tmp_path / "model")
    with camera(protocol, stream) as url:
        result = bgsub(url, "--out", tmp_path, "--json", "--end", 1, "--masks", "video", *extras)
        denied = refusal(url.replace("@", "x@"), "--out", tmp_path / "denied")
    closed = refusal(url, "--out", tmp_path / "closed")
    many = refusal(url, stream, "--out", tmp_path / "many")
    assert json.loads(result.stdout)["frames"] == 25
    assert "401" in denied
    assert "refused" in closed
    assert PASSWORD not in "".join(
        [result.output, denied, closed, many, *capfd.readouterr(), caplog.text]
    )
    assert not any(PASSWORD.encode() in file.read_bytes() for file in tmp_path.iterdir())


@pytest.mark.parametrize("protocol", ["http", "rtsp"])
def test_a_cameras_own_certificate_must_be_trusted(tmp_path, monkeypatch, stream, protocol):
    certificate, tls = certify(tmp_path)
    with camera(protocol, stream, tls=tls) as url:
        line = refusal(url, "--out", tmp_path / "out")
        assert "SSL_CERT_FILE" in line
        assert PASSWORD not in line
        monkeypatch.setenv("SSL_CERT_FILE", str(stream))
        assert "no file of PEM certificates" in refusal(url, "--out", tmp_path / "out")
        monkeypatch.setenv("SSL_CERT_FILE", str(certificate))
        np.testing.assert_array_equal(lumas(read(url)), lumas(read(stream)))


def test_the_systems_store_is_trusted(tmp_path, monkeypatch, stream):
    certificate, tls = certify(tmp_path)
    paths = ssl.get_default_verify_paths()._replace(cafile=str(certificate))
    monkeypatch.setattr(ssl, "get_default_verify_paths", lambda: paths)
    with camera("http", stream, tls=tls) as url:
        assert len(read(url)) == 60


@pytest.mark.parametrize("scheme", ["https", "rtsps", "rtmps"])
def test_a_trusted_certificate_must_name_its_host(tmp_path, monkeypatch, scheme):
    certificate, tls = certify(tmp_path, "DNS:elsewhere")
    monkeypatch.setenv("SSL_CERT_FILE", str(certificate))
    with http_camera(b"", tls=tls) as url:
        assert "another host name" in refusal(url.replace("https", scheme), "--out", tmp_path / "a")


@pytest.mark.parametrize(
    "form",
    [
        {},
        {"hls_segment_type": "fmp4"},
        {"hls_flags": "single_file"},
        {"hls_key_info_file": "key.txt"},
        {"master_pl_name": "master.m3u8"},
    ],
    ids=str,
)
def test_a_playlist_gives_the_frames_of_the_file(tmp_path, monkeypatch, stream, form):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "key.txt").write_text("a.key\na.key\n")
    (tmp_path / "a.key").write_bytes(bytes(range(16)))
    write_video(tmp_path / "a.m3u8", images(60), options=LOSSLESS, muxer=SEGMENTS | form)
    variants = (f"#EXT-X-STREAM-INF:BANDWIDTH=1\r\n{name}.m3u8\r\n" for name in ("a", "gone"))
    (tmp_path / "master.m3u8").write_text("#EXTM3U\r\n" + "".join(variants))
    certificate, tls = certify(tmp_path)
    monkeypatch.setenv("SSL_CERT_FILE", str(certificate))
    with web_site(tmp_path, tls) as site:
        frames = read(f"{site}/{form.get('master_pl_name', 'a.m3u8')}")
    np.testing.assert_array_equal(lumas(frames), lumas(read(stream)))


@pytest.mark.parametrize("segment", ["a0.ts", "a5.ts"])
def test_a_segments_certificate_is_checked_too(tmp_path, monkeypatch, segment):
    playlist = write_video(tmp_path / "a.m3u8", images(60), muxer=SEGMENTS)
    (tmp_path / "other").mkdir()
    (certificate, tls), (_, other) = certify(tmp_path), certify(tmp_path / "other")
    monkeypatch.setenv("SSL_CERT_FILE", str(certificate))
    with web_site(tmp_path, tls) as site, web_site(tmp_path, other) as stranger:
        elsewhere = f"https://{stranger.partition('@')[2]}/{segment}"
        playlist.write_text(playlist.read_text().replace(segment, elsewhere))
        assert "SSL_CERT_FILE" in refusal(f"{site}/a.m3u8", "--out", tmp_path / "out")


@pytest.mark.parametrize(("lost", "cut"), [("a4.ts", None), ("a5.ts", None), (None, "a4.ts")])
def test_a_lost_segment_is_damage(tmp_path, lost, cut):
    write_video(tmp_path / "a.m3u8", images(60), muxer=SEGMENTS)
    if lost:
        (tmp_path / lost).unlink()
    with web_site(tmp_path, cut=cut) as site:
        line = refusal(f"{site}/a.m3u8", "--out", tmp_path / "a")
        bgsub(f"{site}/a.m3u8", "--out", tmp_path / "b", "--skip-damage")
    assert "truncated or damaged" in line
    assert PASSWORD not in line
    assert len(masks_in(tmp_path / "b")) == 50


def test_a_live_playlist_is_followed_as_it_grows(tmp_path):
    playlist = write_video(tmp_path / "a.m3u8", images(100), muxer=SEGMENTS)
    whole = playlist.read_text().replace("TARGETDURATION:0", "TARGETDURATION:1")
    playlist.write_text(whole.partition("a4.ts")[0] + "a4.ts\n")
    with web_site(tmp_path) as site, closing(open_source(f"{site}/a.m3u8")) as source:
        (tmp_path / "next").write_text(whole)
        (tmp_path / "next").replace(playlist)
        assert len(list(islice(source.frames(), 70))) == 70
        assert not source.gaps


def test_a_protocol_that_the_wheels_lack_names_a_way_round(tmp_path):
    with http_camera(b"") as url:
        assert "| bgsub -" in refusal(url.replace("http", "srt"), "--out", tmp_path)


@pytest.mark.parametrize(
    "url",
    [
        "rtsp://admin:s3@c/r#3?t@camera/live",
        "rtsp:/admin:s3cr3t@camera",
        "http:/camera/video.cgi?u=admin&p=s3cr3t",
        " rtsp://admin:s3cr3t@camera",
        "--roi=rtsp://admin:s3cr3t@camera",
        "rtsp//admin:s3cr3t@camera",
        "rtsp://camera/user=admin&psw=s3cr3t",
        "http://camera/video.cgi#key=s3cr3t",
        "admin:s3cr3t@camera/live",
        "http://camera/video.cgi?u=admin&p=s3cr3t",
        "http://camera/video.cgi?pwd=s3@cr3t",
        "rtsp://camera/user=admin_password=s3cr3t_channel=1",
    ],
)
def test_passwords_are_hidden_wherever_cameras_take_them(url):
    assert "s3" not in redact(url)
    assert "3t" not in redact(url)


@pytest.mark.parametrize("protocol", ["http", "rtsp"])
def test_a_stall_times_out_and_keeps_the_masks(tmp_path, stream, protocol):
    with camera(protocol, stream, stall=True) as url:
        line = refusal(url, "--out", tmp_path, "--timeout", 0.7)
    assert f"stalled after frame {len(masks_in(tmp_path))}:" in line
    assert len(table(tmp_path / "frames.csv")) == len(masks_in(tmp_path)) >= 57


@pytest.fixture(scope="module")
def later(tmp_path_factory):
    """What the camera of `stream` films next."""
    path = tmp_path_factory.mktemp("live") / "b.ts"
    return write_video(path, images(80)[60:], options=LOSSLESS)


@pytest.mark.parametrize("protocol", ["http", "rtsp"])
def test_a_camera_that_reboots_is_connected_again(stream, later, protocol, monkeypatch, caplog):
    monkeypatch.setattr(watch, "RETRY_SECONDS", 0.01)
    with camera(protocol, stream, None, None, later) as url:
        frames = read(url)
    np.testing.assert_array_equal(lumas(frames), lumas(read(stream) + read(later)))
    assert [frame.number for frame in frames] == list(range(1, 81))
    assert (np.diff([frame.seconds for frame in frames]) > 0.039).all()
    assert caplog.text.count("lost after frame 60") == caplog.text.count("connected again") == 1
    assert PASSWORD not in caplog.text


@pytest.mark.parametrize("protocol", ["http", "rtsp"])
def test_a_dead_connection_is_replaced_and_the_break_keeps_its_length(
    stream, later, protocol, monkeypatch
):
    monkeypatch.setattr(feeds, "LONGEST_SILENCE", 0.4)
    hurried = Timing(fps=1e4)  # as fast as this camera sends its frames
    with (
        camera(protocol, stream, later, stall=True) as url,
        closing(open_source(url, hurried, timeout=np.inf)) as source,
    ):
        times = [frame.seconds for frame in islice(source.frames(), 62)]
        assert 0.3 < max(np.diff(times)) < time.time() - source.began
        assert source.gaps == 1


def test_a_server_that_closes_for_good_ends_the_run_with_a_warning(tmp_path, stream, caplog):
    with camera("http", stream, None) as url:
        report = json.loads(bgsub(url, "--out", tmp_path, "--timeout", 0.5, "--json").stdout)
    assert report["frames"] == 60
    assert "has ended after frame 60" in caplog.text


def test_the_end_time_holds_while_the_camera_is_away(tmp_path, monkeypatch):
    monkeypatch.setattr(watch, "RETRY_SECONDS", 0.01)
    with camera("http", write_video(tmp_path / "a.ts", images(5)), None) as url:
        bgsub(url, "--out", tmp_path, "--timeout", "inf", "--end", 0.3)
    assert len(masks_in(tmp_path)) == 5


def test_a_cameras_events_have_the_time_of_day(tmp_path, stream):
    began = time.time()
    with camera("rtsp", stream) as url:
        bgsub(url, "--out", tmp_path)
    (event,) = csv.DictReader((tmp_path / "events.csv").read_text().splitlines())
    first_frame = datetime.fromisoformat(event["start_time"]).timestamp() - float(
        event["start_seconds"]
    )
    assert began - 1 <= first_frame <= time.time()


def test_a_silent_server_times_out(tmp_path):
    with http_camera(b"", stall=True) as url:
        assert "before its first frame" in refusal(url, "--out", tmp_path, "--timeout", 0.2)


def test_a_stream_rides_out_a_damaged_frame(stream, tmp_path, caplog):
    units = access_units(write_video(tmp_path / "a.ts", options={"preset": "ultrafast"}))
    units[20] = units[20][: len(units[20]) // 2]
    with rtsp_camera(units[4:]) as url:
        frames = read(url)
    assert 10 <= len(frames) < 20
    assert "damaged frames" in caplog.text


def test_motion_jpeg_is_timed_by_arrival_or_by_fps():
    jpegs = [cv2.imencode(".jpg", image)[1].tobytes() for image in images(12)]
    part = b"--frame\r\nContent-Type: image/jpeg\r\nContent-Length: %d\r\n\r\n%s\r\n"
    body = b"".join(part % (len(jpeg), jpeg) for jpeg in jpegs)
    headers = b"Content-Type: multipart/x-mixed-replace; boundary=frame\r\n"
    with http_camera(body, headers=headers) as url:
        began = time.monotonic()
        frames = read(url)
        assert 0 < frames[-1].seconds < time.monotonic() - began
        assert [frame.seconds for frame in read(url, fps=2)] == [n / 2 for n in range(12)]


def test_a_download_that_breaks_off_is_no_quiet_end(tmp_path):
    path = write_video(tmp_path / "a.mp4", muxer={"movflags": "faststart"})
    data = path.read_bytes()
    headers = b"Content-Length: %d\r\n" % len(data)
    with http_camera(data[: packet_spans(path)[20][0]], headers=headers) as url:
        assert "truncated or damaged after frame 20" in refusal(url, "--out", tmp_path / "out")


@pytest.fixture(scope="module")
def index_last(tmp_path_factory):
    """An MP4 as most programs write it, too large for FFmpeg's buffer."""
    return write_video(tmp_path_factory.mktemp("live") / "a.mp4", images(60), options=LOSSLESS)


def test_a_server_without_ranges_cannot_go_back_for_an_mp4s_frames(tmp_path, index_last):
    data = index_last.read_bytes()
    with http_camera(data, headers=b"Content-Length: %d\r\n" % len(data)) as url:
        if av.library_versions["libavformat"] >= (63,):  # which finds a way back
            assert len(read(url)) == 60
        else:
            assert "index at the end" in refusal(url, "--out", tmp_path)


def through_pipe(data, folder):
    pipe = folder / "pipe"
    os.mkfifo(pipe)
    with ThreadPoolExecutor(1) as pool:
        pool.submit(pipe.write_bytes, data)
        try:
            return read(pipe)
        finally:
            pipe.unlink()


def test_a_pipe_cannot_go_back_for_an_mp4s_frames(tmp_path, index_last):
    with pytest.raises(ValueError, match="index at the end"):
        through_pipe(index_last.read_bytes(), tmp_path)


@pytest.mark.parametrize("name", ["a.avi", "a.mkv", "a.mp4"])
def test_a_cut_file_is_reported_through_a_pipe_too(tmp_path, name):
    path = write_video(tmp_path / name, muxer={"movflags": "faststart"} if "mp4" in name else {})
    assert len(through_pipe(path.read_bytes(), tmp_path)) == 30
    with pytest.raises(ValueError, match="truncated or damaged after frame"):
        through_pipe(path.read_bytes()[: packet_spans(path)[20][0]], tmp_path)


def test_stdin_sees_only_the_past(tmp_path, stream):
    subprocess.run([*COMMAND, "-", "--out", tmp_path], input=stream.read_bytes(), check=True)
    model = Subtractor(fps=25)
    expected = [model.apply_planes(f.planes, round(f.seconds, 3)) for f in read(stream)]
    np.testing.assert_array_equal(masks_in(tmp_path), expected)


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
def test_ctrl_c_leaves_whole_outputs(tmp_path, stream, stop):
    extras = ["--overlay", "a.mp4", "--save-model", "model", "--save-background", "b.jpg"]
    with subprocess.Popen(
        [*COMMAND, "-", "--out", ".", "--json", "--quiet", "--timeout", "60", *extras],
        cwd=tmp_path,
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        for _ in range(3):  # more than FFmpeg reads to probe a stream
            process.stdin.write(stream.read_bytes())
        process.stdin.flush()
        while not (tmp_path / "bin000020.png").exists():
            assert process.poll() is None
            time.sleep(0.01)
        process.send_signal(stop)
        assert process.wait(30) == 130
        report = json.loads(process.stdout.read())
        assert process.stderr.read() == b"interrupted\n"
    assert report["interrupted"]
    counts = {len(masks_in(tmp_path)), len(table(tmp_path / "frames.csv"))}
    assert counts == {report["frames"], len(played(tmp_path / "a.mp4")[0])}
    assert Subtractor.load(tmp_path / "model").background().shape[:2] == (64, 96)
    assert not list(tmp_path.glob(".*"))


class Webcam:
    """Stands in for cv2.VideoCapture. Camera 0 delivers 30 frames and is then unplugged."""

    is_permitted = False

    def __init__(self, index):
        Webcam.is_permitted |= threading.current_thread() is threading.main_thread()  # as in macOS
        self.frames = iter(images()) if index == 0 and self.is_permitted else None

    def isOpened(self):
        return self.frames is not None

    def get(self, _):
        return 0.0

    def read(self):
        image = next(self.frames, None)
        return image is not None, image

    def release(self):
        pass


def test_a_camera_index(tmp_path, monkeypatch):
    monkeypatch.setattr(cv2, "VideoCapture", Webcam)
    monkeypatch.chdir(tmp_path)
    bgsub(0, "--out", "a", "--fps", 10, "--end", 2)
    assert len(masks_in(tmp_path / "a")) == 20
    assert "camera 0 stalled after frame 30" in refusal(0, "--out", "b", "--timeout", 0.3)
    assert "camera 3 is absent" in refusal(3, "--out", "c")
    write_video(tmp_path / "a.mkv", images(4)).rename("0")
    assert len(read("0")) == 4
