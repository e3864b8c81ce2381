import csv
import subprocess
import sys
from pathlib import Path

import cv2
import numpy as np
import pytest

from eval.video import speed
from tests.bgsub.footage import played


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    folder = tmp_path_factory.mktemp("demo")
    script = Path(__file__).parents[2] / "data" / "make_clip.py"
    subprocess.run(
        [sys.executable, script, folder, "--frames=40", "--size", "160", "90"], check=True
    )
    return folder


def test_the_ground_truth_marks_what_has_changed_since_the_empty_first_frame(demo):
    frames = played(demo / "input.mp4", "bgr24")[0].astype(int)
    labels = np.array(
        [cv2.imread(str(demo / f"groundtruth/gt{n:06d}.png"), 0) for n in range(1, 41)]
    )
    assert (demo / "temporalROI.txt").read_text().split() == ["1", str(len(frames))]
    assert not labels[0].any()
    assert set(np.unique(labels)) == {0, 50, 255}
    changed = np.abs(frames - frames[0]).max(axis=3) > 25
    assert changed[labels == 255].mean() > 0.9
    assert changed[labels == 0].mean() < 0.02


def test_the_benchmark_writes_its_tables(demo, tmp_path):
    speed.main([str(demo / "input.mp4"), "--repeats=1", f"--out={tmp_path}"])
    process, apply, memory = (
        next(
            csv.DictReader(
                (tmp_path / f"bgsub_{name}.tsv").read_text().splitlines(), delimiter="\t"
            )
        )
        for name in ("process", "apply", "memory")
    )
    assert (process["frames"], memory["frames"], memory["long_frames"]) == ("40", "40", "400")
    assert min(float(process["times_as_fast"]), float(apply["share_of_mog2"])) > 0
