"""Progress on stderr: a bar on a terminal, and a few whole lines in a log."""

import shutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from math import inf
from time import monotonic

_GAP_SECONDS = 0.5  # between drawings of a bar; shorter work shows nothing
_LONGEST_GAP_SECONDS = 600.0  # between lines of a log, whose gaps double up to this
_WIPE = "\r\x1b[K"


class Progress:
    def __init__(self, label: str, total: int | None, unit: str, *, quiet: bool) -> None:
        self._label, self._total, self._unit = label, total, unit
        self._count, self._started, self._drawn = 0, monotonic(), False
        self._due = inf if quiet else _GAP_SECONDS

    def update(self, count: int = 1) -> None:
        self._count += count
        if (elapsed := monotonic() - self._started) >= self._due:
            self._show(elapsed)

    def clear(self) -> None:
        """Make way for other text, until the next drawing."""
        if self._drawn:
            print(_WIPE, end="", file=sys.stderr, flush=True)
            self._drawn = False

    def _show(self, elapsed: float) -> None:
        from tqdm import tqdm  # 30 ms, which short work is spared

        self._drawn = sys.stderr.isatty()
        columns = shutil.get_terminal_size().columns - 1 if self._drawn else 0  # 0: no bar
        line = tqdm.format_meter(
            self._count, self._total or 0, elapsed, columns, self._label, unit=self._unit
        )
        print(_WIPE + line if self._drawn else line + "\n", end="", file=sys.stderr, flush=True)
        self._due = elapsed + (_GAP_SECONDS if self._drawn else min(elapsed, _LONGEST_GAP_SECONDS))


@contextmanager
def progress_bar(label: str, total: int | None, unit: str, *, quiet: bool) -> Iterator[Progress]:
    progress = Progress(label, total, unit, quiet=quiet)
    try:
        yield progress
    finally:
        progress.clear()
