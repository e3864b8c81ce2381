"""A span that is run by itself, with --start and --end, learns from the footage around it."""

import numpy as np
import pytest

from bgsub.sources import open_source
from bgsub.sources.timing import Timing
from tests.bgsub.footage import LOSSLESS, bgsub, masks_in, write_stills, write_video
from tests.bgsub.model.scenes import f_measure, scenery, shoot

SCENE = scenery(size=(64, 96))
BOX = [(40, 20, 20)]


def replayed(clip, path, tmp_path):
    """The F of frames 41 to 50, run alone at 5 frames a second."""
    frames = [frame for frame, _ in clip]
    if path.suffix:
        write_video(path, frames, options=LOSSLESS)
    else:
        write_stills(path, frames)
    bgsub(path, "--out", tmp_path / "out", "--fps", 5, "--start", 8, "--end", 10)
    return f_measure(np.array(masks_in(tmp_path / "out")) > 0, clip[40:50])


@pytest.mark.parametrize("name", ["clip.mp4", "stills"])
@pytest.mark.parametrize("present", [range(30, 70), range(55)], ids=["arrived", "leaves"])
def test_what_stands_throughout_the_span_is_foreground(tmp_path, name, present):
    clip = [shoot(SCENE, i, BOX if i in present else []) for i in range(70)]
    assert replayed(clip, tmp_path / name, tmp_path) > 0.95


@pytest.mark.parametrize("cut", [35, 40])
def test_another_scene_before_the_start_is_not_learnt(tmp_path, cut):
    other = scenery(7, size=(64, 96))
    clip = [shoot(other if i < cut else SCENE, i, BOX if 40 <= i < 50 else []) for i in range(75)]
    assert replayed(clip, tmp_path / "clip.mp4", tmp_path) > 0.95


def test_a_pan_before_the_start_does_not_shift_the_background(tmp_path):
    world = scenery(size=(64, 140))
    views = [world[:, min(i, 40) :][:, :96] for i in range(75)]
    clip = [shoot(view, i, BOX if 40 <= i < 50 else []) for i, view in enumerate(views)]
    assert replayed(clip, tmp_path / "clip.mp4", tmp_path) > 0.95


@pytest.mark.parametrize("spoilt", [b"not an image", b"P5 1 1 255 x"], ids=["damaged", "resized"])
def test_a_bad_still_before_the_start_does_not_stop_the_scouting(tmp_path, spoilt):
    (write_stills(tmp_path) / "3.png").write_bytes(spoilt)
    numbers = [frame.number for frame in open_source(tmp_path, Timing(0.8)).scout(30, 30)]
    assert numbers[-10:] == list(range(21, 31))
