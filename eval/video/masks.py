"""Masks against ground truth, by CDnet's protocol, with OpenCV's subtractors beside ours.

    python -m eval.video.masks DATA... [--methods bgsub causal mog2 ...]

Each DATA is a clip or a tree of clips. A clip is a folder with `input/` or `input.mp4`,
`groundtruth/gt000001.png` onwards and, if only some frames count, `temporalROI.txt`. Its data set
is the folder that holds it. F is taken over all of a clip's frames, then averaged over clips.

The shipped network has seen the clips that it was trained on. For those, give the same DATA as to
the training, and its --folds: each clip is then scored by weights that never saw it, and left out
if there are none.

bgsub    the command's default: a file is scouted first
causal   Subtractor.apply, which sees only the past
fps10    bgsub --fps 10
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

from bgsub.model import network
from bgsub.settings import SCOUT_FRAMES, SCOUT_SECONDS, Settings
from bgsub.sources import open_source
from bgsub.sources.timing import Timing
from bgsub.subtractor import Subtractor
from eval.reporting import new_figure, write_table
from eval.video import labels as folds
from eval.video.labels import IGNORED, find_clips, footage_of, labels_of, read_label
from eval.video.plain_tensor import INITIAL_FRAMES, PlainTensor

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
    labels = labels_of(clip)
    counts = [
        count(mask, read_label(labels[number]))
        for number, mask in enumerate(masks, 1)
        if number in labels
    ]
    if not labels or len(counts) < len(labels):
        raise SystemExit(f"{clip} has {len(labels)} labelled frames, and {len(counts)} masks")
    return Counts(*map(sum, zip(*counts, strict=True)))


def frames_of(footage: Path) -> Iterator[np.ndarray]:
    """Frames as a user of OpenCV reads them."""
    if footage.is_dir():
        for path in sorted(footage.iterdir()):
            if (image := cv2.imread(str(path), cv2.IMREAD_ANYCOLOR)) is not None:
                yield image
        return
    capture = cv2.VideoCapture(str(footage))
    while (grabbed := capture.read())[0]:
        yield grabbed[1]


def scouted(footage: Path, fps: float | None = None, **settings: Any) -> Iterator[np.ndarray]:
    with closing(open_source(footage, Timing(fps=fps))) as source:
        model = Subtractor(fps=source.fps, **settings)
        model.scout((f.seconds, f.planes) for f in source.scout(SCOUT_FRAMES, SCOUT_SECONDS))
        for frame in source.frames():
            yield model.apply_planes(frame.planes, frame.seconds)


def causal(footage: Path) -> Iterator[np.ndarray]:
    with closing(open_source(footage)) as source:
        model = Subtractor(fps=source.fps)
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
    "fps10": partial(scouted, fps=10),
    "rank0": partial(scouted, ranks=NO_SUBSPACE),
    "learned": partial(scouted, features="learned"),
    "paper": paper,
    "mog2": partial(opencv, cv2.createBackgroundSubtractorMOG2),
    "knn": partial(opencv, cv2.createBackgroundSubtractorKNN),
}


def evaluate(clip: Path, method: str) -> dict[str, Any]:
    counts = score(clip, METHODS[method](footage_of(clip)))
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
    parser.add_argument("--folds", type=Path, metavar="DIR")
    parser.add_argument("--sets", nargs="+", help="score only these")
    parser.add_argument("--out", type=Path, default=Path("results"))
    options = parser.parse_args(arguments)
    clips = find_clips(options.data)
    if not clips:
        parser.error("no folder there holds a groundtruth folder")
    rows = []
    for clip in clips:
        if options.folds:
            network.WEIGHTS = folds.fold_weights(options.folds, folds.fold_of(clip, clips))
        if network.WEIGHTS.exists() and (not options.sets or clip.parent.name in options.sets):
            rows += [evaluate(clip, method) for method in options.methods]
    write_table(rows, options.out / "masks.tsv")
    write_table(means_of(rows), options.out / "masks-means.tsv")
    plot(rows, options.methods, options.out / "masks.png")


if __name__ == "__main__":
    main()
