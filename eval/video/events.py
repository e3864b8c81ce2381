"""Identity switches, and the precision and recall of events, on generated scenes.

    python -m eval.video.events [--seeds 3] [--first-seed 100] [--masks model|changed]

A staged scene has one kind of nuisance and four visits, seconds apart: a distant walker, a bird, an
animal that sits, and three walkers whose paths cross. The mixed scenes, four to a seed, are those
of data/scenes with a fixed camera: half have passers-by, and half only light, sway and weather.

A visit is a stretch with anyone in view, and is found if an event overlaps it. An event is right if
it overlaps a visit and reaches no more than a second beyond it. A visitor switches identity when
the real track on most of its pixels is another than the last; frames in which it shares a blob
with another visitor are not judged.

model    the masks are bgsub's, from a model that sees only the past
changed  the masks hold every pixel that was drawn on, so that only the tracker excuses anything
"""

import argparse
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from itertools import pairwise
from pathlib import Path

import cv2
import numpy as np

from bgsub.subtractor import Subtractor
from bgsub.tracking.blobs import BODY_X, LEFT
from bgsub.tracking.events import GAP_SECONDS
from bgsub.tracking.marks import Marks
from bgsub.tracking.tracker import Tracker
from data import scenes
from data.scenes import staged as staging
from data.scenes.staged import Shot
from eval.reporting import write_table

FPS, SECONDS, MIXED_FRAMES, SLACK = 25, 29, 150, 1.0
NUISANCES = ("none", "rain", "snow", "insects", "clock", "beam")
SURROUNDINGS = {"shadows", "exposure", "sun", "cloud", "beam", "sway", "water", "rain", "shake"}
SURROUNDINGS |= {"night", "haze", "grey", "noise", "blur"}


def staged(nuisance: str, seed: int) -> Iterator[Shot]:
    rng = np.random.default_rng([seed, NUISANCES.index(nuisance)])
    visitors = [staging.distant_walker(rng, 3), staging.bird(rng, 10), staging.sitter(rng, 13)]
    visitors += [staging.walker(rng, start) for start in (20, 20.5, 21)]
    nuisances = [] if nuisance == "none" else [getattr(staging, nuisance)(rng)]
    return staging.film(visitors, nuisances, SECONDS, FPS, seed)


def mixed(seed: int) -> Iterator[Shot]:
    kinds = scenes.random_kinds(np.random.default_rng(seed)) & SURROUNDINGS
    kinds |= {"passers"} if seed % 2 else set()
    for index, shot in enumerate(scenes.film(seed, kinds, fps=FPS, frames=MIXED_FRAMES)):
        changed = np.where(shot.identities, 255, 0).astype(np.uint8)
        yield Shot(index / FPS, shot.frame, shot.identities, changed)


def score(shots: Iterable[Shot], masks: str) -> Counter[str]:
    tracker, model = Tracker(FPS, Marks()), Subtractor(fps=FPS)
    findings, occupied, tracks = [], [], defaultdict(list)
    for number, shot in enumerate(shots, 1):
        mask = model.apply(shot.image) if masks == "model" else shot.changed
        luma = shot.image if shot.image.ndim == 2 else cv2.cvtColor(shot.image, cv2.COLOR_BGR2GRAY)
        found = tracker.add(number, shot.seconds, luma, mask, cut=model.cut)
        findings.append(found)
        if shot.identities.any():
            occupied.append(shot.seconds)
        boxes = (tuple(blob[LEFT:BODY_X]) for blob in found.blobs)
        numbers = dict(zip(boxes, found.numbers, strict=True))
        for visitor, box in _own_blobs(shot.identities, mask):
            tracks[visitor].append(numbers[box])
    findings.append(tracker.finish())

    real = {end.track.number for found in findings for end in found.ended if not end.left_out}
    events = [(e.start_seconds, e.end_seconds) for found in findings for e in found.events]
    counts = Counter(events=len(events), visitors=len(tracks))
    for visit in np.split(occupied, np.flatnonzero(np.diff(occupied) > GAP_SECONDS) + 1):
        if len(visit):
            near = [(start, end) for start, end in events if start <= visit[-1] and end >= visit[0]]
            right = sum(
                visit[0] - SLACK <= start and end <= visit[-1] + SLACK for start, end in near
            )
            counts.update(visits=1, found=int(bool(near)), right=int(right))
    for seen in tracks.values():
        counts["switches"] += sum(a != b for a, b in pairwise(n for n in seen if n in real))
    return counts


def _own_blobs(identities: np.ndarray, mask: np.ndarray) -> Iterator[tuple[int, tuple[int, ...]]]:
    """Each visitor with the box of its largest blob, unless another visitor is in that too."""
    both = (identities != 0) & (mask != 0)
    if not both.any():
        return
    _, labels, stats, _ = cv2.connectedComponentsWithStats(mask)
    visitors, blobs = identities[both], labels[both]
    for visitor in np.unique(visitors).tolist():
        label = np.bincount(blobs[visitors == visitor]).argmax()
        if (visitors[blobs == label] == visitor).all():
            yield visitor, tuple(stats[label, :4].tolist())


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--first-seed", type=int, default=100)
    parser.add_argument("--masks", choices=("model", "changed"), default="model")
    parser.add_argument("--out", type=Path, default=Path("results"))
    options = parser.parse_args()
    seeds = range(options.first_seed, options.first_seed + options.seeds)
    groups = {name: [staged(name, seed) for seed in seeds] for name in NUISANCES}
    groups["mixed"] = [mixed(4 * seed + part) for seed in seeds for part in range(4)]
    counts = {
        name: sum((score(shots, options.masks) for shots in group), Counter[str]())
        for name, group in groups.items()
    }
    counts["all"] = sum(counts.values(), Counter[str]())
    rows = [
        {
            "scenes": name,
            **{column: found[column] for column in ("visits", "events", "visitors", "switches")},
            "precision": found["right"] / max(found["events"], 1),
            "recall": found["found"] / max(found["visits"], 1),
        }
        for name, found in counts.items()
    ]
    write_table(rows, options.out / "events.tsv")


if __name__ == "__main__":
    main()
