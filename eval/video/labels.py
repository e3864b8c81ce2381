"""Labelled clips in CDnet's layout, and the folds that they fall into."""

from pathlib import Path

import cv2
import numpy as np

IGNORED = (85, 170)  # outside the region of interest; unknown
SHADOW = 50
FOLDS = 3


def find_clips(roots: list[Path]) -> list[Path]:
    return sorted(truth.parent for root in roots for truth in root.resolve().rglob("groundtruth"))


def fold_of(clip: Path, clips: list[Path]) -> int:
    """Clips are dealt out in the order of their paths. Each is taken to be a scene of its own."""
    return clips.index(clip) % FOLDS


def fold_weights(folder: Path, fold: int) -> Path:
    return folder / f"fold{fold}.onnx"


def footage_of(clip: Path) -> Path:
    return clip / "input" if (clip / "input").is_dir() else clip / "input.mp4"


def labels_of(clip: Path) -> dict[int, Path]:
    """The label of each frame that is scored, by the frame's number."""
    labels = {int(path.stem[2:]): path for path in (clip / "groundtruth").glob("gt*.png")}
    if (span := clip / "temporalROI.txt").exists():
        first, last = map(int, span.read_text().split())
        return {number: path for number, path in labels.items() if first <= number <= last}
    return labels


def read_label(path: Path) -> np.ndarray:
    if (label := cv2.imread(str(path), cv2.IMREAD_GRAYSCALE)) is None:
        raise SystemExit(f"{path} is not an image")
    return label
