"""Identity switches, and the precision and recall of events, on generated scenes.

    python eval/events.py [--seeds 3] [--first-seed 100] [--masks model|changed]

Each scene has four visits, seconds apart, under one kind of nuisance: a distant walker, a bird, an
animal that sits, and three walkers whose paths cross. A visit is found if an event overlaps it. An
event is right if it overlaps a visit and reaches no more than a second beyond it. A visitor
switches identity when the real track on most of its pixels is another than the last; frames in
which it shares a blob with another visitor are not judged.

model    the masks are bgsub's, from a model that sees only the past
changed  the masks hold every pixel that was drawn on, so that only the tracker excuses anything
"""

import argparse
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from itertools import pairwise

import cv2
import event_scenes as scenes
import numpy as np

from bgsub.subtractor import Subtractor
from bgsub.tracking.blobs import BODY_X, LEFT
from bgsub.tracking.marks import Marks
from bgsub.tracking.tracker import Tracker

FPS, SECONDS, SLACK = 25, 29, 1.0
VISITS = {"distant walker": (1,), "bird": (2,), "sitter": (3,), "walkers": (4, 5, 6)}
NUISANCES = ("none", "rain", "snow", "insects", "clock", "beam")


def scene(nuisance: str, seed: int) -> Iterator[scenes.Shot]:
    rng = np.random.default_rng([seed, NUISANCES.index(nuisance)])
    visitors = [scenes.distant_walker(rng, 3), scenes.bird(rng, 10), scenes.sitter(rng, 13)]
    visitors += [scenes.walker(rng, start) for start in (20, 20.5, 21)]
    nuisances = [] if nuisance == "none" else [getattr(scenes, nuisance)(rng)]
    return scenes.film(visitors, nuisances, SECONDS, FPS, seed)


def score(shots: Iterable[scenes.Shot], masks: str) -> Counter[str]:
    tracker, model = Tracker(FPS, Marks()), Subtractor(fps=FPS)
    findings, times, tracks = [], defaultdict(list), defaultdict(list)
    for number, shot in enumerate(shots, 1):
        mask = model.apply(shot.image) if masks == "model" else shot.changed
        found = tracker.add(number, shot.seconds, shot.image, mask)
        findings.append(found)
        for visitor in np.unique(shot.identities[shot.identities != 0]).tolist():
            times[visitor].append(shot.seconds)
        boxes = (tuple(blob[LEFT:BODY_X]) for blob in found.blobs)
        numbers = dict(zip(boxes, found.numbers, strict=True))
        for visitor, box in _own_blobs(shot.identities, mask):
            tracks[visitor].append(numbers[box])
    findings.append(tracker.finish())

    real = {end.track.number for found in findings for end in found.ended if not end.left_out}
    events = [(e.start_seconds, e.end_seconds) for found in findings for e in found.events]
    counts = Counter(events=len(events), visits=len(VISITS), visitors=len(times))
    for name, visitors in VISITS.items():
        first, last = min(times[v][0] for v in visitors), max(times[v][-1] for v in visitors)
        near = [(start, end) for start, end in events if start <= last and end >= first]
        counts["found" if near else f"missed {name}"] += 1
        counts["right"] += sum(
            first - SLACK <= start and end <= last + SLACK for start, end in near
        )
    for numbers_seen in tracks.values():
        counts["switches"] += sum(a != b for a, b in pairwise(n for n in numbers_seen if n in real))
    return counts


def _own_blobs(identities: np.ndarray, mask: np.ndarray) -> Iterator[tuple[int, tuple[int, ...]]]:
    """Each visitor with the box of its largest blob, unless another visitor is in that too."""
    _, labels, stats, _ = cv2.connectedComponentsWithStats(mask)
    both = (identities != 0) & (mask != 0)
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
    options = parser.parse_args()
    seeds = range(options.first_seed, options.first_seed + options.seeds)
    print("| Nuisance | Events | Precision | Recall | Switches | Visitors | Missed |")
    print("| --- " * 7 + "|")
    total: Counter[str] = Counter()
    for nuisance in NUISANCES:
        counts = sum(
            (score(scene(nuisance, seed), options.masks) for seed in seeds), Counter[str]()
        )
        total += counts
        _print_row(nuisance, counts)
    _print_row("all", total)


def _print_row(name: str, counts: Counter[str]) -> None:
    missed = [f"{n} {key[7:]}" for key, n in counts.items() if key.startswith("missed ")]
    print(
        f"| {name} | {counts['events']} | {counts['right'] / max(counts['events'], 1):.2f} "
        f"| {counts['found'] / counts['visits']:.2f} | {counts['switches']} "
        f"| {counts['visitors']} | {', '.join(missed)} |"
    )


if __name__ == "__main__":
    main()
