"""The CSV files: a row for each frame, each blob and each event."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import ExitStack
from datetime import datetime
from pathlib import Path

import numpy as np

from bgsub.blobs import Blob, find_blobs
from bgsub.destination import EVENTS, FRAMES, OBJECTS
from bgsub.events import Event, EventFinder
from bgsub.sources.source import Frame


class Tables:
    """With `began`, the Unix time of frame 1, events are given the time of day too."""

    def __init__(self, folder: Path, fps: float, began: float | None) -> None:
        self._began = began
        clock = () if began is None else ("start_time",)
        with ExitStack() as files:
            self._frames, self._objects, self._events = self._tables = [
                files.enter_context(_Table(folder / name, columns))
                for name, columns in (
                    (FRAMES, ("frame", "seconds", "foreground_share", "objects")),
                    (OBJECTS, ("frame", "seconds", "object", *Blob._fields)),
                    (EVENTS, ("event", *Event._fields, *clock)),
                )
            ]
            self._files = files.pop_all()
        self._finder = EventFinder(fps)
        self.event_count = 0

    def write(self, frames: Sequence[Frame], masks: Sequence[np.ndarray]) -> None:
        for frame, blobs in zip(frames, map(find_blobs, masks), strict=True):
            area = sum(blob.area for blob in blobs)
            when = f"{frame.number},{frame.seconds:.6f}"
            self._frames.add(f"{when},{area / masks[0].size:.8f},{len(blobs)}")
            for index, blob in enumerate(blobs, 1):
                self._objects.add("{},{},{:.2f},{:.2f},{},{},{},{},{}".format(when, index, *blob))
            self._report(self._finder.add(frame.number, frame.seconds, area))
        for table in self._tables:
            table.flush()  # so that another program can follow the run

    def close(self) -> None:
        with self._files:
            self._report(self._finder.finish())

    def _report(self, event: Event | None) -> None:
        if event is None:
            return
        self.event_count += 1
        row = "{},{},{},{:.6f},{:.6f},{},{}".format(self.event_count, *event)
        if self._began is not None:
            start = datetime.fromtimestamp(self._began + event.start_seconds).astimezone()
            row += "," + start.isoformat(timespec="seconds")
        self._events.add(row)


class _Table:
    """A file of numbers that ends with a whole row, even on a full disk."""

    def __init__(self, path: Path, columns: tuple[str, ...]) -> None:
        self._path = path
        self._file = path.open("xb", buffering=0)
        self._rows = [",".join(columns)]

    def __enter__(self) -> _Table:
        return self

    def __exit__(self, *_: object) -> None:
        with self._file:
            self.flush()

    def add(self, row: str) -> None:
        self._rows.append(row)

    def flush(self) -> None:
        if not self._rows:
            return
        text = "".join(f"{row}\n" for row in self._rows).encode()
        self._rows.clear()
        start, written = self._file.tell(), 0
        try:
            while written < len(text):
                written += self._file.write(text[written:])
        except OSError as error:
            self._file.seek(self._file.truncate(start + text.rfind(b"\n", 0, written) + 1))
            raise OSError(error.errno, error.strerror, str(self._path)) from None
