"""No input in a folder is dropped in silence."""

import pytest

from bgsub.batches.search import clips_in, is_one_clip
from tests.bgsub.footage import bgsub, images, write_stills, write_video


def touch(folder, *names):
    folder.mkdir(parents=True, exist_ok=True)
    for name in names:
        (folder / name).touch()
    return [folder / name for name in names]


def test_what_recorders_write_is_a_clip(tmp_path, caplog):
    clips = touch(tmp_path, "a.MOD", "b.vob", "c.m2v", "d.f4v", "e.3g2", "f.nut", "g.MTS", "h.m2ts")
    touch(tmp_path, "a.MOI", "a.jpg", "notes.txt", ".hidden")
    assert clips_in(tmp_path, tmp_path / "out") == clips
    assert not caplog.text


def test_one_warning_names_what_else_could_be_footage(tmp_path, caplog):
    touch(tmp_path, "a.mp4", "b.g64", "lone.jpg", "no_suffix")
    assert not is_one_clip(str(tmp_path), tmp_path / "out")
    assert clips_in(tmp_path, tmp_path / "out") == [tmp_path / "a.mp4"]
    assert [caplog.text.count(name) for name in ("b.g64", "lone.jpg", "no_suffix")] == [1, 1, 1]


def test_a_clip_of_stills_names_them_too(tmp_path, caplog):
    touch(write_stills(tmp_path, images(3)), "b.g64")
    assert is_one_clip(str(tmp_path), tmp_path / "out")
    assert "b.g64" in caplog.text


@pytest.mark.parametrize("out", ["elsewhere", "night", "night/gate"])
def test_results_do_not_hide_the_clips_beside_them(tmp_path, caplog, out):
    gate = tmp_path / "night/gate"
    (below,) = touch(gate / "old", "b.mp4")
    clip = write_video(gate / "a.mp4")
    bgsub(clip, "--out", gate, "--overlay", gate / "seen.mp4", "--clips")
    caplog.clear()
    assert clips_in(tmp_path / "night", tmp_path / out) == [clip, below]
    assert not caplog.text


def test_a_video_among_unrecorded_results_in_the_output_is_named(tmp_path, caplog):
    clips = touch(tmp_path, "a.mp4")
    touch(tmp_path / "out/a", "frames.csv", "objects.csv", "bin000001.png", "seen.mp4")
    assert clips_in(tmp_path, tmp_path / "out") == clips
    assert "seen.mp4" in caplog.text
    assert "bin000001" not in caplog.text
