"""eval/video/masks.py."""

import csv

import cv2
import numpy as np
import pytest

from eval.video import masks
from tests.bgsub.model.scenes import crossing, scenery, shoot


def test_labels_count_as_cdnet_says():
    truth = np.array([255, 255, 200, 0, 50, 100, 85, 170, 170], np.uint8)
    mask = np.array([255, 0, 255, 255, 255, 0, 255, 255, 0], np.uint8)
    counts = masks.count(mask, truth)
    assert counts == (2, 2, 1)
    assert (counts.precision, counts.recall, counts.f_measure) == (1 / 2, 2 / 3, 4 / 7)


@pytest.fixture
def clip(tmp_path):
    folder, scene = tmp_path / "set" / "box", scenery()
    for part in ("input", "groundtruth"):
        (folder / part).mkdir(parents=True)
    for i in range(24):
        frame, truth = shoot(scene, i, crossing(i + 5), colour=(250, 250, 250))
        label = truth * 255 if i >= 10 else np.full_like(truth, 255, int)  # wrong, but not scored
        cv2.imwrite(str(folder / "input" / f"in{i + 1:06}.png"), frame)
        cv2.imwrite(str(folder / "groundtruth" / f"gt{i + 1:06}.png"), label.astype(np.uint8))
    (folder / "temporalROI.txt").write_text("11 24\n")
    return folder


def test_it_writes_a_row_per_clip_and_method_and_a_plot(clip, tmp_path):
    methods = ["bgsub", "causal", "rank0", "paper", "mog2"]
    masks.main([str(clip.parent), "--out", str(tmp_path), "--methods", *methods])
    with (tmp_path / "masks.tsv").open() as file:
        scores = {row["method"]: float(row["F"]) for row in csv.DictReader(file, delimiter="\t")}
    assert list(scores) == methods
    assert scores["bgsub"] > 0.95
    assert 0 < scores["paper"] < scores["bgsub"]
    assert cv2.imread(str(tmp_path / "masks.png")) is not None


def test_too_few_masks_are_an_error(clip):
    with pytest.raises(SystemExit, match="14 labelled frames, and 2 masks"):
        masks.score(clip, np.zeros((12, 120, 160), np.uint8))
