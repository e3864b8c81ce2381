import csv
import json
import os
import shutil
from hashlib import sha256
from pathlib import Path

import cv2
import numpy as np
import pytest

from bgsub.batches import jobs
from bgsub.outputs.event_table import read_events
from tests.bgsub.footage import (
    bgsub,
    images,
    masks_in,
    packet_spans,
    refusal,
    table,
    write_stills,
    write_video,
)


@pytest.fixture(autouse=True)
def site(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("RHOSVD_THREADS", "1")
    write_stills(tmp_path / "site/gate/stills", images(6))
    for name in ("gate/mon.mp4", "gate/tue.mp4", "yard.mp4", "yard.mkv"):
        write_video(tmp_path / "site" / name, images(8))
    write_stills(tmp_path / "site/gate", images(1), "mon.jpg")
    (tmp_path / "site/notes.txt").touch()


def statuses(*arguments, code=0):
    lines = bgsub(*arguments, "--json", code=code).stdout.splitlines()
    return {row["input"].rpartition("site/")[2]: row["status"] for row in map(json.loads, lines)}


def results(out):
    return sorted(str(path.parent.relative_to(out)) for path in out.rglob("frames.csv"))


def test_a_folder_of_clips_is_mirrored_by_worker_processes(tmp_path, monkeypatch):
    monkeypatch.setenv("RHOSVD_THREADS", "2")
    bgsub("site", "--out", "out", "--overlay", "seen.mp4")
    assert results(tmp_path / "out") == [
        "gate/mon",
        "gate/stills",
        "gate/tue",
        "yard.mkv",
        "yard.mp4",
    ]
    assert len(list(tmp_path.glob("out/**/seen.mp4"))) == 5
    bgsub("site/gate/mon.mp4", "--out", "one")
    np.testing.assert_array_equal(masks_in(tmp_path / "out/gate/mon"), masks_in(tmp_path / "one"))


def test_inputs_of_one_name_stay_apart(tmp_path):
    write_video(tmp_path / "site/mon.mp4", images(3))
    bgsub("site/mon.mp4", "site/gate/mon.mp4", "site/gate/stills", "./site/mon.mp4", "--out", "out")
    assert results(tmp_path / "out") == ["gate/mon", "gate/stills", "mon"]


def test_a_rerun_does_only_what_is_left(tmp_path):
    (tmp_path / "site/gate/tue.mp4").write_text("broken")
    run = ("site/gate", "--out", "site/gate/out")
    first = {"gate/mon.mp4": "done", "gate/stills": "done", "gate/tue.mp4": "failed"}
    assert statuses(*run, code=1) == first
    write_video(tmp_path / "site/gate/tue.mp4", images(8))
    (tmp_path / "site/gate/out/stills/bin000002.png").unlink()
    assert statuses(*run) == {
        "gate/mon.mp4": "skipped",
        "gate/stills": "done",
        "gate/tue.mp4": "done",
    }
    assert set(statuses(*run, "--min-area", 9, code=1).values()) == {"failed"}
    assert set(statuses(*run, "--min-area", 9, "--overwrite").values()) == {"done"}
    assert set(statuses(*run, "--min-area", 9, "--overwrite").values()) == {"skipped"}
    assert len(statuses("site/gate", "--out", "elsewhere")) == 3  # earlier masks are no clips


def test_a_night_gives_one_list_of_events(tmp_path):
    (tmp_path / "night").mkdir()
    *_, cut = (write_video(tmp_path / f"night/{name}.mkv") for name in ("9", "10", "=a, b"))
    cut.write_bytes(cut.read_bytes()[: packet_spans(cut)[20][0] + 9])
    assert "3 events in" in bgsub("night", "--out", "out", "--masks", "none", code=1).stdout
    listed = tmp_path / "out/all_events.csv"
    rows = list(csv.DictReader(listed.read_text().splitlines()))
    for row, name in zip(rows, ("9", "10", "=a, b"), strict=True):
        assert row.pop("clip") == str(tmp_path / f"night/{name}.mkv")
        assert [row | {"continued": "0"}] == read_events(tmp_path / "out" / name)

    cut.unlink()
    again = ("night", "--out", "out", "--masks", "none")
    summary = bgsub(*again).stdout
    assert "3 events in" in summary
    assert "=a, b is kept, though its source is gone" in summary
    listed.write_text("my notes")
    assert "all_events.csv" in refusal(*again)
    assert listed.read_text() == "my notes"
    assert "3 events in" in bgsub(*again, "--overwrite").stdout


def test_ctrl_c_still_lists_the_finished_clips(tmp_path, monkeypatch):
    def stop_at_the_second(clip, *arguments, **options):
        if clip.stem == "b":
            raise KeyboardInterrupt
        return run_clip(clip, *arguments, **options)

    run_clip = jobs._run_in_folder
    monkeypatch.setattr(jobs, "_run_in_folder", stop_at_the_second)
    clips = [write_video(tmp_path / f"{name}.mkv") for name in "ab"]
    bgsub(*clips, "--out", "out", code=130)
    rows = csv.DictReader((tmp_path / "out/all_events.csv").read_text().splitlines())
    assert [row["clip"] for row in rows] == [str(clips[0])]


def test_photographs_do_not_hide_the_videos_beside_them(tmp_path):
    write_stills(tmp_path / "site", images(30), "IMG_{}.jpg")
    bgsub("site", "--out", "out")
    assert {"site", "yard.mp4", "gate/mon"} < set(results(tmp_path / "out"))


def test_many_clips_cannot_share_an_overlay():
    assert "bare name" in refusal("site", "--out", "out", "--overlay", "out/a.mp4")


@pytest.mark.parametrize(
    "option", [("--device", "fpga"), ("--roi", "absent.png"), ("--load-model", "absent.model")]
)
def test_what_every_clip_needs_fails_once(tmp_path, option):
    assert option[1] in refusal("site", "--out", "out", *option)
    assert not (tmp_path / "out").exists()


def listed(out="out"):
    with Path(out, "all_events.csv").open(newline="") as file:
        return list(csv.DictReader(file))


def clips_listed(out="out"):
    return [os.path.relpath(row["clip"]) for row in listed(out)]


def film(name, frames=None):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    return write_video(name, frames, "ffv1")


@pytest.mark.parametrize("inputs", [("night/gate", "night"), ("night", "night/gate", "night")])
def test_a_camera_and_its_night_list_each_clip_once(tmp_path, inputs):
    film("night/gate/a.mkv")
    film("night/a.mkv", images(20))
    for name in inputs:
        bgsub(name, "--out", "out", "--masks", "none")
    assert clips_listed() == ["night/a.mkv", "night/gate/a.mkv"]
    assert [row["end_frame"] for row in listed()] == ["20", "30"]

    Path("night").rename("moved")
    Path("out").rename("too")
    assert set(statuses("moved", "--out", "too", "--masks", "none").values()) == {"skipped"}
    assert clips_listed("too") == ["moved/a.mkv", "moved/gate/a.mkv"]


def test_a_reused_name_costs_no_events():
    film("night/a.mkv")
    bgsub("night", "--out", "out")
    last_night = listed()
    film("night/a.mkv", images(20))
    film("night/b.mkv")
    assert statuses("night", "--out", "out", code=1) == {
        "night/a.mkv": "failed",
        "night/b.mkv": "done",
    }
    assert listed()[:1] == last_night
    Path("night/a.mkv").unlink()
    film("night/a.avi", images(20))
    bgsub("night", "--out", "out", "--overwrite")
    assert last_night[0] in listed()
    assert len(listed()) == 3


def test_names_and_notes_stay_text_in_the_list():
    name = 'night/a\r=1+1,"b\n.mkv'
    film(name)
    bgsub("night", "--out", "out")
    assert clips_listed() == [name]
    (events,) = Path("out").glob("*/events.csv")
    events.write_text(events.read_text().replace(listed()[0]["start_time"], "=HYPERLINK(0)"))
    refusal("night", "--out", "out")
    assert listed()[0]["start_time"] == "'=HYPERLINK(0)"


def test_the_page_follows_the_batch_unless_it_was_edited():
    film("night/a.mkv")
    bgsub("night", "--out", "out", "--clips")
    film("night/b.mkv")
    bgsub("night", "--out", "out", "--clips")
    assert "b/clips/event0001.mp4" in Path("out/index.html").read_text()
    Path("out/index.html").write_text("mine")
    assert "index.html" in refusal("night", "--out", "out", "--clips")
    assert Path("out/index.html").read_text() == "mine"


@pytest.mark.parametrize(("threads", "later"), [(1, False), (1, True), (2, False)])
def test_with_continue_an_event_that_spans_files_is_one(monkeypatch, threads, later):
    """With `later`, the recorder writes the last file after the first run, and deletes the rest."""
    monkeypatch.setenv("RHOSVD_THREADS", str(threads))
    run, frames = ("night", "--out", "out", "--continue"), images(30)
    film("night/yard/1.mkv")
    film("night/gate/9.mkv", frames[:12])
    film("night/gate/10.mkv", frames[12:20])
    if later:
        bgsub(*run)
        shutil.rmtree("night/gate")
    film("night/gate/11.mkv", frames[20:])
    bgsub(*run)
    assert clips_listed() == ["night/gate/9.mkv", "night/yard/1.mkv"]
    joined, (first,) = listed()[0], read_events(Path("out/gate/9"))
    assert (joined["start_frame"], first["end_frame"]) == (first["start_frame"], "12")
    assert (joined["end_frame"], joined["end_seconds"]) == ("30", "1.160000")
    assert set(statuses(*run).values()) == {"skipped"}


def test_with_continue_the_model_carries_over():
    film("night/1.mkv", images(16))
    film("night/2.mkv", [images(16)[15]] * 8)  # the square rests throughout
    bgsub("night", "--out", "apart")
    bgsub("night", "--out", "out", "--continue")
    assert not masks_in(Path("apart/2")).any()
    assert masks_in(Path("out/2"))[:, 14:26, 38:50].mean() > 200
    assert "--start" in refusal("night", "--out", "late", "--continue", "--start", 1)


@pytest.mark.parametrize("is_one_file", [True, False])
def test_a_change_of_size_carries_on_with_regions_rescaled(caplog, is_one_file):
    Path("night").mkdir()
    large = [cv2.resize(image, None, fx=2, fy=2) for image in images()]
    parts = [write_video("night/1.ts"), write_video("night/2.ts", large)]
    options = ("--out", "out", "--region", "45,0,96,64")
    if is_one_file:
        Path("a.ts").write_bytes(b"".join(Path(part).read_bytes() for part in parts))
        bgsub("a.ts", *options)
        assert [row["frame"] for row in table(Path("out/frames.csv")) if row["cut"]] == [31]
    else:
        bgsub("night", *options, "--continue")
    masks = [cv2.imread(str(path), 0) for path in sorted(Path("out").rglob("bin*.png"))]
    for part, edge in ((np.array(masks[:30]), 45), (np.array(masks[30:]), 90)):
        assert part.shape == (30, 64 * edge // 45, 96 * edge // 45)
        assert np.flatnonzero(part.any(axis=(0, 1)))[0] == edge
    assert caplog.text.count("size changes from 96x64 to 192x128") == 1


def test_results_of_release_0_2_are_kept_and_listed(tmp_path):
    """The journal is written here as that release wrote it, since it holds the clip's ctime."""
    clip, events = tmp_path / film("night/a.mkv"), tmp_path / "out/a/events.csv"
    events.parent.mkdir(parents=True)
    events.write_text(
        "event,start_frame,end_frame,start_seconds,end_seconds,peak_frame,peak_area\n"
        "1,4,30,0.120000,1.160000,9,270\n"
    )
    settings = (
        "[('background', None), ('bitstream', None), ('device', 'cpu'), ('end', inf), "
        "('fps', None), ('load_model', None), ('masks', 'none'), ('min_area', 9), "
        "('overlay', None), ('roi', None), ('save_background', None), ('save_model', None), "
        "('skip_damage', False), ('start', 0.0), ('timeout', 15.0)]"
    )
    status = clip.stat()
    state = [settings, [["a.mkv", status.st_size, status.st_mtime_ns, status.st_ctime_ns]]]
    entry = {
        "target": "a",
        "source": str(clip),
        "recipe": sha256(json.dumps(state).encode()).hexdigest(),
        "outputs": {"a": sha256(b"events.csv" + events.read_bytes()).hexdigest()},
        "fields": {"events": 1},
        "settings": settings,
    }
    Path("out/.rhosvd").mkdir()
    Path("out/.rhosvd/journal.jsonl").write_text("\n" + json.dumps(entry))
    run = ("night", "--out", "out", "--masks", "none", "--min-area", 9)
    for _ in range(2):
        assert statuses(*run) == {"night/a.mkv": "skipped"}
        assert [row["peak_area"] for row in listed()] == ["270"]
    assert "--overwrite" in refusal(*run[:-1], 10)
    assert statuses(*run, "--overwrite") == {"night/a.mkv": "done"}
    assert Path("out/a/tracks.csv").exists()


@pytest.mark.cluster
def test_a_cluster_takes_a_recordings_files_in_order(dask_cluster):
    for number in range(3):
        film(f"night/{number}.mkv", images()[10 * number : 10 * number + 10])
    bgsub("night", "--out", "out", "--continue", "--scheduler", dask_cluster.address)
    assert [(Path(row["clip"]).name, row["end_frame"]) for row in listed()] == [("0.mkv", "30")]
