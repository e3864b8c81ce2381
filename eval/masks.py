"""Masks against ground truth, by CDnet's protocol, with OpenCV's subtractors beside ours.

    python eval/masks.py DATA... [--methods bgsub causal mog2 ...]

Each DATA is a clip or a tree of clips. A clip is a folder with `input/` or `input.mp4`,
`groundtruth/gt000001.png` onwards and, if only some frames count, `temporalROI.txt`. Its data set
is the folder that holds it. F is taken over all of a clip's frames, then averaged over clips.

bgsub    the command's default: a file is scouted first
causal   Subtractor.apply, which sees only the past
rank0    bgsub with the subspace switched off
learned  bgsub --features learned
paper    the paper's plain whole-frame method
mog2     OpenCV's MOG2 and a 5x5 median, with shadows as background; knn likewise
"""

import argparse
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing
from functools import partial
from itertools import islice
from pathlib import Path
from statistics import fmean
from typing import Any, NamedTuple

import cv2
import numpy as np
from plain_tensor import INITIAL_FRAMES, PlainTensor
from reporting import new_figure, write_table

from bgsub.settings import SCOUT_FRAMES, SCOUT_SECONDS, Settings
from bgsub.sources import open_source
from bgsub.subtractor import Subtractor

IGNORED = (85, 170)  # outside the region of interest; unknown
NO_SUBSPACE = (*Settings().ranks[:2], 0)


class Counts(NamedTuple):
    hits: int
    false_alarms: int
    misses: int

    @property
    def precision(self) -> float:
        return self.hits / max(self.hits + self.false_alarms, 1)

    @property
    def recall(self) -> float:
        return self.hits / max(self.hits + self.misses, 1)

    @property
    def f_measure(self) -> float:
        return 2 * self.hits / max(2 * self.hits + self.false_alarms + self.misses, 1)


def count(mask: np.ndarray, truth: np.ndarray) -> Counts:
    scored = (truth != IGNORED[0]) & (truth != IGNORED[1])
    real, flagged = (truth >= 128) & scored, (mask >= 128) & scored
    hits = int(np.count_nonzero(real & flagged))
    return Counts(hits, int(np.count_nonzero(flagged)) - hits, int(np.count_nonzero(real)) - hits)


def score(clip: Path, masks: Iterable[np.ndarray]) -> Counts:
    """Sum over the clip's labelled frames, which `masks` must all reach."""
    labels = {int(path.stem[2:]): path for path in (clip / "groundtruth").glob("gt*.png")}
    if (span := clip / "temporalROI.txt").exists():
        first, last = map(int, span.read_text().split())
        labels = {number: path for number, path in labels.items() if first <= number <= last}
    counts = [
        count(mask, _read(labels[number], cv2.IMREAD_GRAYSCALE))
        for number, mask in enumerate(masks, 1)
        if number in labels
    ]
    if not labels or len(counts) < len(labels):
        raise SystemExit(f"{clip} has {len(labels)} labelled frames, and {len(counts)} masks")
    return Counts(*map(sum, zip(*counts, strict=True)))


def _read(path: Path, flags: int) -> np.ndarray:
    if (image := cv2.imread(str(path), flags)) is None:
        raise SystemExit(f"{path} is not an image")
    return image


def frames_of(footage: Path) -> Iterator[np.ndarray]:
    """Frames as a user of OpenCV reads them."""
    if footage.is_dir():
        for path in sorted(footage.iterdir()):
            if cv2.haveImageReader(str(path)):
                yield _read(path, cv2.IMREAD_ANYCOLOR)
        return
    capture = cv2.VideoCapture(str(footage))
    while (grabbed := capture.read())[0]:
        yield grabbed[1]


def scouted(footage: Path, **settings: Any) -> Iterator[np.ndarray]:
    with closing(open_source(footage)) as source:
        model = Subtractor(source.fps, **settings)
        model.scout((f.seconds, f.planes) for f in source.scout(SCOUT_FRAMES, SCOUT_SECONDS))
        for frame in source.frames():
            yield model.apply_planes(frame.planes, frame.seconds)


def causal(footage: Path) -> Iterator[np.ndarray]:
    with closing(open_source(footage)) as source:
        model = Subtractor(source.fps)
    return map(model.apply, frames_of(footage))


def paper(footage: Path) -> Iterator[np.ndarray]:
    model = PlainTensor(list(islice(frames_of(footage), INITIAL_FRAMES)))
    return map(model.apply, frames_of(footage))


def opencv(create: Callable[[], Any], footage: Path) -> Iterator[np.ndarray]:
    model = create()  # it marks shadows 127, which scores as background
    return (cv2.medianBlur(model.apply(frame), 5) for frame in frames_of(footage))


METHODS: dict[str, Callable[[Path], Iterator[np.ndarray]]] = {
    "bgsub": scouted,
    "causal": causal,
    "rank0": partial(scouted, ranks=NO_SUBSPACE),
    "learned": partial(scouted, features="learned"),
    "paper": paper,
    "mog2": partial(opencv, cv2.createBackgroundSubtractorMOG2),
    "knn": partial(opencv, cv2.createBackgroundSubtractorKNN),
}


def evaluate(clip: Path, method: str) -> dict[str, Any]:
    footage = clip / "input" if (clip / "input").is_dir() else clip / "input.mp4"
    counts = score(clip, METHODS[method](footage))
    return {
        "set": clip.parent.name,
        "clip": clip.name,
        "method": method,
        "precision": counts.precision,
        "recall": counts.recall,
        "F": counts.f_measure,
    }


def means_of(rows: list[dict[str, Any]]) -> list[dict[str, Any]]:
    scores: dict[str, dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
    for row in rows:
        scores[row["method"]][row["set"]].append(row["F"])
    return [
        {"mean F": method} | {name: fmean(values) for name, values in sets.items()}
        for method, sets in scores.items()
    ]


def plot(rows: list[dict[str, Any]], methods: list[str], path: Path) -> None:
    figure = new_figure(8, 1.5 + 0.22 * len(rows) / len(methods))
    axes = figure.subplots()
    for method in methods:
        own = [row for row in rows if row["method"] == method]
        names = [f"{row['set']}/{row['clip']}" for row in own]
        axes.plot([row["F"] for row in own], names, "o", label=method)
    axes.set(xlabel="F", xlim=(0, 1))
    axes.invert_yaxis()
    axes.grid(alpha=0.3)
    figure.legend(loc="outside upper center", ncols=len(methods))
    figure.savefig(path)


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("data", nargs="+", type=Path)
    parser.add_argument(
        "--methods", nargs="+", choices=METHODS, default=["bgsub", "causal", "mog2", "knn"]
    )
    parser.add_argument("--out", type=Path, default=Path("results"))
    options = parser.parse_args(arguments)
    clips = [
        truth.parent
        for root in options.data
        for truth in sorted(root.resolve().rglob("groundtruth"))
    ]
    if not clips:
        parser.error("no folder there holds a groundtruth folder")
    rows = [evaluate(clip, method) for clip in clips for method in options.methods]
    write_table(rows, options.out / "masks.tsv")
    write_table(means_of(rows), options.out / "masks-means.tsv")
    plot(rows, options.methods, options.out / "masks.png")


if __name__ == "__main__":
    main()
