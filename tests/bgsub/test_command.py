import json
import os
import re
import resource
import time
from concurrent.futures import ThreadPoolExecutor
from fractions import Fraction

import av
import cv2
import numpy as np
import pytest

import bgsub as library
from bgsub import pictures, pipeline
from bgsub.outputs.event_table import read_events
from bgsub.sources import open_source
from bgsub.sources.timing import parse_seconds
from tests.bgsub.footage import (
    HEIGHT,
    WIDTH,
    bgsub,
    images,
    masks_in,
    played,
    read,
    refusal,
    table,
    write_stills,
    write_video,
)


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_video(tmp_path / "clip.mp4")


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_masks_and_tables_tell_one_story(tmp_path):
    report = json.loads(bgsub("clip.mp4", "--out", "out", "--json").stdout)
    out = tmp_path / "out"
    names = [f"bin{n:06d}.png" for n in range(1, 31)]
    names += ["events.csv", "frames.csv", "objects.csv", "tracks.csv"]
    assert sorted(path.name for path in out.iterdir()) == [".rhosvd", *names]
    masks, frames = masks_in(out), table(out / "frames.csv")
    assert masks.shape == (30, HEIGHT, WIDTH)
    assert set(np.unique(masks)) == {0, 255}
    assert [row["seconds"] for row in frames] == pytest.approx(np.arange(30) / 25)
    shares = [row["foreground_share"] for row in frames]
    assert shares == pytest.approx(masks.mean(axis=(1, 2)) / 255, abs=1e-8)
    blobs = [row for row in table(out / "objects.csv") if row["frame"] == 24]
    assert len(blobs) == frames[23]["objects"]
    square = max(blobs, key=lambda row: row["area"])
    assert [square[k] for k in ("x", "y", "width")] == pytest.approx([67.5, 19.5, 16], abs=4)
    (event,) = read_events(out)
    assert (int(event["start_frame"]), event["end_frame"]) == (1 + np.flatnonzero(shares)[0], "30")
    assert report.items() >= {"frames": 30, "events": 1, "width": WIDTH, "device": "cpu"}.items()


def test_the_library_and_one_thread_give_the_commands_masks(tmp_path, monkeypatch):
    monkeypatch.setenv("RHOSVD_THREADS", "2")
    bgsub("clip.mp4", "--out", "a")
    monkeypatch.setenv("RHOSVD_THREADS", "1")
    assert library.subtract("clip.mp4", tmp_path / "b").frames == 30
    np.testing.assert_array_equal(masks_in(tmp_path / "a"), masks_in(tmp_path / "b"))


@pytest.mark.parametrize(
    ("count", "width", "height"), [(1, 96, 64), (2, 33, 31), (3, 1, 1), (14, 95, 63)]
)
def test_short_clips_of_odd_sizes(tmp_path, count, width, height):
    write_video(tmp_path / "a.mkv", images(count)[:, :height, :width], "ffv1")
    bgsub("a.mkv", "--out", "out", "--overlay", "a.mp4", "--save-background", "a.png")
    assert masks_in(tmp_path / "out").shape == (count, height, width)
    assert played("a.mp4")[0].shape == (count, height + height % 2, width + width % 2)
    assert cv2.imread("a.png").shape == (height, width, 3)


def test_a_span_keeps_source_numbers(tmp_path):
    bgsub("clip.mp4", "--out", "out", "--start", "0:00.4", "--end", 0.52)
    assert sorted(path.name for path in tmp_path.glob("out/*.png")) == [
        "bin000011.png",
        "bin000012.png",
        "bin000013.png",
    ]
    assert [row["seconds"] for row in table(tmp_path / "out/frames.csv")] == [0.4, 0.44, 0.48]


def test_times_read_as_people_write_them():
    texts = ("90", "1:30", "1:01:30.5", ".5", "inf")
    assert [parse_seconds(text) for text in texts] == [90, 90, 3690.5, 0.5, np.inf]
    assert "not a time" in bgsub("clip.mp4", "--out", "out", "--start", "1,5", code=2).stderr


def test_the_mask_video_is_lossless_and_keeps_time(tmp_path):
    times = np.cumsum([0] + [40, 15, 300] * 9 + [40, 40])
    write_video(tmp_path / "a.mkv", images(30, 95, 63), "ffv1", milliseconds=times.tolist())
    for form in ("png", "video", "none"):
        bgsub("a.mkv", "--out", form, "--masks", form)
    masks, seconds = played("video/masks.mkv")
    np.testing.assert_array_equal(masks, masks_in(tmp_path / "png"))
    assert seconds == pytest.approx(times / 1000)
    assert {path.suffix for path in tmp_path.glob("none/[!.]*")} == {".csv"}
    assert table(tmp_path / "none/objects.csv") == table(tmp_path / "png/objects.csv")


@pytest.mark.parametrize("pixels", ["yuv420p", "bgr0", "gray"])
def test_the_overlay_is_the_clip_with_outlined_objects(tmp_path, pixels):
    write_video(tmp_path / "a.mkv", codec="ffv1", pixels=pixels)
    bgsub("a.mkv", "--out", "out", "--overlay", "new/a.mp4")
    overlay, source = (played(path, "bgr24")[0].astype(int) for path in ("new/a.mp4", "a.mkv"))
    found = masks_in(tmp_path / "out") > 0
    assert np.abs(overlay - source)[:, 40:].mean() < 5
    drawn = np.abs(overlay - source).max(axis=3) > 60
    assert drawn[10:].any(axis=(1, 2)).all()
    assert drawn[found].mean() < 0.6


@pytest.mark.parametrize(("degrees", "aspect"), [(0, 2), (90, 0.5)])
def test_the_overlay_keeps_the_clips_pixel_shape_and_colours(tmp_path, degrees, aspect):
    def tag(_, stream):
        encoder = stream.codec_context
        encoder.sample_aspect_ratio = Fraction(2)
        encoder.colorspace, encoder.color_primaries, encoder.color_trc = 9, 9, 18  # a phone's HDR
        stream.set_display_rotation(degrees)

    bgsub(
        write_video(tmp_path / "a.mp4", images(3), prepare=tag), "-o", "out", "--overlay", "b.mp4"
    )
    with av.open("b.mp4") as container:
        frame = next(container.decode(video=0))
        assert container.streams.video[0].sample_aspect_ratio == aspect
    assert (frame.colorspace, frame.color_primaries, frame.color_trc) == (9, 9, 18)


@pytest.mark.parametrize(
    ("name", "white"), [("a.png", 255), ("a.png", 1), ("a.jpg", 255), ("a.png", np.uint16(1))]
)
def test_only_the_region_is_watched(tmp_path, name, white):
    region = np.zeros((HEIGHT, WIDTH), getattr(white, "dtype", np.uint8))
    region[:, 45:] = white
    cv2.imwrite(name, region)
    bgsub("clip.mp4", "--out", "out", "--roi", name)
    assert masks_in(tmp_path / "out")[..., 45:].any()
    assert not masks_in(tmp_path / "out")[..., :45].any()


def test_settings_reach_the_model_and_a_saved_model_keeps_them(tmp_path):
    knobs = {
        "hold": np.inf,
        "sensitivity": 1.5,
        "initial_frames": 9,
        "forgetting": 0.9,
        "median": 3,
    }
    flags = [
        text for name, value in knobs.items() for text in (f"--{name.replace('_', '-')}", value)
    ]
    bgsub("clip.mp4", "--out", "a", "--save-model", "model", "--ranks", "3,3,2", *flags)
    again = ("--load-model", "model", "--save-model", "model", "--overwrite")
    bgsub("clip.mp4", "--out", "b", "--min-area", 5000, *again)
    expected = library.Settings(**knobs, ranks=(3, 3, 2), min_area=5000)
    assert library.Subtractor.load("model").settings == expected
    assert not masks_in(tmp_path / "b").any()


def test_the_background_goes_out_and_comes_back(tmp_path):
    bgsub("clip.mp4", "--out", "a", "--save-background", "scene.png")
    assert np.abs(cv2.imread("scene.png").astype(int) - images()[0]).mean() < 8
    write_video(tmp_path / "resting.mp4", [images()[15]] * 5)
    bgsub("resting.mp4", "--out", "b", "--background", "scene.png")
    assert masks_in(tmp_path / "b")[:, 14:26, 38:50].mean() > 200


@pytest.mark.parametrize(("matrix", "levels"), [(1, (143, 87, 83)), (9, (140, 89, 84))])
def test_pictures_match_a_bt709_or_bt2020_clip(tmp_path, matrix, levels):
    green = np.full((16, 16, 3), (60, 180, 70), np.uint8)
    cv2.imwrite("green.png", green)
    stored = np.full((1, 3, 16, 16), np.reshape(levels, (3, 1, 1)), np.uint8)
    with av.open("a.mkv", "w") as container:
        stream = container.add_stream("ffv1", 25, width=16, height=16, pix_fmt="yuv444p")
        stream.codec_context.colorspace = matrix
        container.mux(
            stream.encode(av.VideoFrame.from_ndarray(stored[0], "yuv444p")) + stream.encode()
        )
    clip = open_source("a.mkv").converter
    scene = pictures.read_background(tmp_path / "green.png", clip)
    luma, cb, cr = (int(plane[0, 0]) for plane in read("a.mkv")[0].planes.full_range())
    assert cv2.cvtColor(scene, cv2.COLOR_BGR2YCrCb)[0, 0].tolist() == pytest.approx(
        [luma, cr, cb], abs=2
    )
    pictures.write_background(tmp_path / "back.png", scene, clip)
    assert np.abs(cv2.imread("back.png").astype(int) - green).max() <= 1


def test_overwrite_removes_stale_results_and_nothing_else(tmp_path):
    out = tmp_path / "out"
    bgsub("clip.mp4", "--out", out)
    others = {
        out / name: b"mine" for name in ("notes.txt", "bin1.png", "binary.png", "bin000001.png.bak")
    }
    for path, data in others.items():
        path.write_bytes(data)
    before = contents(out)
    assert "--overwrite" in refusal("clip.mp4", "--out", out, "--end", 0.2)
    assert contents(out) == before
    bgsub("clip.mp4", "--out", out, "--overwrite", "--end", 0.2, "--masks", "video")
    assert not list(out.glob("bin??????.png"))
    assert contents(out).items() >= others.items()
    bgsub("clip.mp4", "--out", out, "--overwrite", "--end", 0.2)
    assert len(list(out.glob("bin??????.png"))) == 5
    assert not (out / "masks.mkv").exists()


def test_bad_options_are_refused_before_anything_is_lost(tmp_path):
    bgsub("clip.mp4", "--out", "out")
    write_stills(tmp_path, [np.zeros((HEIGHT, WIDTH), np.uint8), np.ones((9, 9), np.uint8)])
    before = contents(tmp_path)
    for arguments, cause in [
        ("clip.mp4 --start 5", "nearest is at 1.160 s"),
        ("clip.mp4 --start 1 --end 1", "before the end"),
        ("clip.mp4 --fps 0", "frame rate"),
        ("clip.mp4 --median 4", "odd"),
        ("clip.mp4 --roi 1.png", "all black"),
        ("clip.mp4 --roi 2.png", "2.png is 9x9, but the frames are 96x64"),
        ("clip.mp4 --roi absent.png", "absent.png: No such file"),
        ("clip.mp4 --roi out/bin000020.png", "name of an output"),
        ("clip.mp4 --background clip.mp4", "not a JPEG"),
        ("clip.mp4 --load-model 1.png", "1.png"),
        ("clip.mp4 --overlay clip.mp4", "is the input"),
        ("clip.mp4 --overlay a.gif", "must end in"),
        ("clip.mp4 --overlay clip.mp4/a.mp4", "clip.mp4"),
        ("clip.mp4 --overlay a.mp4 --save-model a.mp4", "same name"),
        ("clip.mp4 --out 1.png", "name a folder"),
        ("out", "choose another folder"),
    ]:
        assert cause in refusal("--out", "out", "--overwrite", *arguments.split())
        assert contents(tmp_path) == before


@pytest.mark.parametrize("options", ["", "--masks video", "--masks none --overlay a.mp4"])
def test_a_full_disk_gets_one_line_and_whole_files(tmp_path, options):
    """A limit on file size fails writes halfway, as a full disk does. Python ignores its signal."""
    write_video(tmp_path / "clip.mp4", images(200))
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (5000, limits[1]))
    try:
        line = refusal("clip.mp4", "--out", "out", *options.split())
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert line.endswith((".csv: File too large", ".mkv: File too large", "a.mp4: File too large"))
    assert all(mask.shape == (HEIGHT, WIDTH) for mask in masks_in(tmp_path / "out"))
    for path in tmp_path.glob("out/*.csv"):
        assert path.read_text().endswith("\n")
    assert not list(tmp_path.rglob(".partial*"))
    assert not (tmp_path / "a.mp4").exists()
    bgsub("clip.mp4", "--out", "out", *options.split())  # once there is room
    assert [row["frame"] for row in table(tmp_path / "out/frames.csv")] == list(range(1, 201))


def test_a_mask_that_does_not_fit_is_absent(tmp_path):
    reader, writer = os.pipe()  # of a file, the run's record would be the first not to fit
    with os.fdopen(writer, "wb") as pipe:
        pipe.write(write_video(tmp_path / "a.mkv", images(3)).read_bytes())
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (40, limits[1]))
    try:
        line = refusal(f"/dev/fd/{reader}", "--out", "out")
    finally:
        os.close(reader)
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert line.endswith("File too large")
    assert {path.suffix for path in (tmp_path / "out").iterdir()} == {".csv"}


@pytest.mark.parametrize("clips", ["clip.mp4", "."])
@pytest.mark.parametrize("option", ["--roi", "--background", "--load-model"])
def test_no_password_is_printed(clips, option):
    line = refusal(clips, "--out", "out", option, "rtsp://admin:secret@camera/a.png?token=secret")
    assert "camera/a.png" in line
    assert "secret" not in line


@pytest.mark.parametrize("clips", ["clip.mp4", "."])
@pytest.mark.parametrize("link", ["out", "out/clip", "out/events.csv", "out/.rhosvd"])
def test_an_output_that_links_to_itself_gets_one_line(tmp_path, clips, link):
    (tmp_path / link).parent.mkdir(exist_ok=True)
    (tmp_path / link).symlink_to(tmp_path / link)
    if (clips, link) in (("clip.mp4", "out/clip"), (".", "out/events.csv")):
        bgsub(clips, "--out", "out")  # no output has that name
    else:
        assert link.removeprefix("out/") in refusal(clips, "--out", "out")


def test_the_page_of_a_live_source_shows_an_event_while_the_run_goes_on(tmp_path, monkeypatch):
    monkeypatch.setattr(pipeline, "CHECKPOINT_SECONDS", (0, 0))
    stream = write_video(tmp_path / "a.ts", [*images(), *[images()[0]] * 250]).read_bytes()
    page, shown = tmp_path / "out/index.html", []
    os.mkfifo("camera")

    def send():
        with (tmp_path / "camera").open("wb", buffering=0) as pipe:
            pipe.write(stream)
            deadline = time.monotonic() + 30
            while time.monotonic() < deadline and not shown:
                time.sleep(0.01)
                shown.extend(re.findall("event0001.mp4", page.read_text()) if page.exists() else [])

    with ThreadPoolExecutor(1) as pool:
        pool.submit(send)
        bgsub("camera", "--out", "out", "--masks", "none", "--clips", "--timeout", 60)
    assert shown
    assert "--overwrite" in refusal("camera", "--out", "out")
