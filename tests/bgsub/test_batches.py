import csv
import json

import numpy as np
import pytest

from bgsub import batches
from bgsub.outputs.event_table import read_events
from tests.bgsub.footage import (
    bgsub,
    images,
    masks_in,
    packet_spans,
    refusal,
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

    run_clip = batches._run_in_folder
    monkeypatch.setattr(batches, "_run_in_folder", stop_at_the_second)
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
