"""What tracks and events add to a run's CPU time.

    python -m eval.video.tracking_cost CLIP...

Each clip is run with no masks written, which makes the share largest, after a short run that loads
the compiled code. The time inside the tracker includes finding the blobs for objects.csv.
"""

import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from unittest.mock import patch

import bgsub
from bgsub.tracking.tracker import Findings, Tracker


def measure(clip: Path, end: float) -> tuple[float, float, int]:
    """CPU seconds in the tracker and in the rest of the run, and the frames."""
    add, spent = Tracker.add, []

    def timed(*arguments: Any, **options: Any) -> Findings:
        began = time.thread_time()
        found = add(*arguments, **options)
        spent.append(time.thread_time() - began)
        return found

    with patch.object(Tracker, "add", timed), TemporaryDirectory() as folder:
        began = time.process_time()
        bgsub.subtract(clip, folder, masks="none", end=end)
        return sum(spent), time.process_time() - began - sum(spent), len(spent)


def main() -> None:
    print("| Clip | Tracker, ms a frame | The rest, ms a frame | Added |")
    print("| --- " * 4 + "|")
    for clip in map(Path, sys.argv[1:]):
        measure(clip, end=1)
        tracker, rest, frames = measure(clip, end=60)
        times = f"{1e3 * tracker / frames:.2f} | {1e3 * rest / frames:.2f}"
        print(f"| {clip.name} | {times} | {tracker / rest:.0%} |")


if __name__ == "__main__":
    main()
