"""The CSV files: a row for each frame, blob, track, event, crossing and visit to a zone."""

from __future__ import annotations

import math
import os
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, closing
from datetime import datetime
from functools import partial
from pathlib import Path
from typing import NamedTuple

from _appkit.access import Access
from bgsub.outputs import event_table
from bgsub.outputs.event_table import text_cell
from bgsub.results.filenames import CROSSINGS, EVENTS, FRAMES, OBJECTS, TRACKS, ZONES
from bgsub.sources.source import Frame
from bgsub.tracking.blobs import AREA
from bgsub.tracking.events import Event
from bgsub.tracking.marks import Marks
from bgsub.tracking.tracker import Ended, Findings

COLUMNS = {
    FRAMES: "frame,seconds,foreground_share,objects,cut",
    OBJECTS: "frame,seconds,object,x,y,area,left,top,width,height,track",
    TRACKS: (
        "track,start_frame,end_frame,start_seconds,end_seconds,frames,start_x,start_y,end_x,end_y,"
        "distance,net_travel,speed,peak_area,left_out"
    ),
    EVENTS: ",".join(event_table.COLUMNS),
    CROSSINGS: "line,track,frame,seconds,direction",
    ZONES: "zone,track,start_seconds,seconds,entries",
}
_BLOB = "%s,%d,%.2f,%.2f,%d,%d,%d,%d,%d,%d"  # the quickest form, for the longest table


class Began(NamedTuple):
    """When a source's frame 1 was filmed."""

    time: float  # Unix time
    is_estimate: bool


class Tables:
    """With `lengths`, in bytes, the tables are there already, and go on from those lengths."""

    def __init__(
        self, folder: Path, marks: Marks, began: Began, access: Access, lengths: Mapping[str, int]
    ) -> None:
        self._began = began
        unused = [name for name, has in ((CROSSINGS, marks.lines), (ZONES, marks.zones)) if not has]
        with ExitStack() as files:
            self._tables = {
                name: files.enter_context(
                    closing(_Table(folder / name, columns, access, lengths.get(name)))
                )
                for name, columns in COLUMNS.items()
                if name not in unused
            }
            self._files = files.pop_all()

    def add_frame(self, frame: Frame, found: Findings, *, cut: bool) -> None:
        share = sum(blob[AREA] for blob in found.blobs) / frame.planes.luma.size
        when = f"{frame.number},{frame.seconds:.6f}"
        self._tables[FRAMES].rows.append(f"{when},{share:.8f},{len(found.blobs)},{cut:d}")
        self._tables[OBJECTS].rows += [
            _BLOB % (when, index, *blob[:7], track)
            for index, (blob, track) in enumerate(zip(found.blobs, found.numbers, strict=True), 1)
        ]

    def add_findings(self, found: Findings) -> None:
        for ended in found.ended:
            self._tables[TRACKS].rows.append(_track_row(ended))
            for zone, (entries, seconds, start) in ended.tally.zones.items():
                if not ended.left_out:
                    row = f"{ended.track.number},{start:.6f},{seconds:.3f},{entries}"
                    self._tables[ZONES].rows.append(f"{text_cell(zone)},{row}")
        for line, track, frame, seconds, direction in found.crossings:
            row = f"{text_cell(line)},{track},{frame},{seconds:.6f},{direction}"
            self._tables[CROSSINGS].rows.append(row)
        self._tables[EVENTS].rows += map(self._event_row, found.events)

    def flush(self) -> dict[str, int]:
        """Write what has been added, so that another program can follow. Returns the lengths."""
        return {name: table.flush() for name, table in self._tables.items()}

    def close(self) -> None:
        self._files.close()

    def _event_row(self, event: Event) -> str:
        start = datetime.fromtimestamp(self._began.time + event.start_seconds).astimezone()
        return (
            f"{event.number},{event.start_frame},{event.end_frame},{event.start_seconds:.6f},"
            f"{event.end_seconds:.6f},{event.peak_frame},{event.peak_area},"
            f"{start.isoformat(timespec='seconds')},{self._began.is_estimate:d},{event.tracks},"
            f"{max(event.importance, 0):.3f},{event.continued:d}"
        )


def _track_row(ended: Ended) -> str:
    track, tally, left_out = ended
    distance = abs(tally.distance)  # not -0.00, from rounding
    net = math.hypot(track.x - tally.start_x, track.y - tally.start_y)
    seconds = tally.end_seconds - tally.start_seconds
    return (
        f"{track.number},{tally.start_frame},{tally.end_frame},{tally.start_seconds:.6f},"
        f"{tally.end_seconds:.6f},{tally.frames},{tally.start_x:.2f},{tally.start_y:.2f},"
        f"{track.x:.2f},{track.y:.2f},{distance:.2f},{net:.2f},"
        f"{distance / seconds if seconds else 0:.2f},{tally.peak_area},{left_out}"
    )


class _Table:
    """A file that ends with a whole row, even on a full disk."""

    def __init__(self, path: Path, columns: str, access: Access, length: int | None) -> None:
        self._path, self._length = path, length or 0
        self.rows: list[str] = [columns] if length is None else []
        how = "xb" if length is None else "r+b"
        self._file = open(path, how, 0, opener=partial(os.open, mode=access.file_mode))  # noqa: SIM115
        access.restrict(path)
        self._file.seek(self._file.truncate(self._length))

    def flush(self) -> int:
        rows, self.rows = self.rows, []
        text, written = _encode(rows), 0
        try:
            while written < len(text):
                written += self._file.write(text[written:])
        except OSError as error:
            for row in rows:
                size = len(_encode([row]))
                if (written := written - size) < 0:
                    break
                self._length += size
            self._file.seek(self._file.truncate(self._length))
            raise OSError(error.errno, error.strerror, str(self._path)) from None
        self._length += written
        return self._length

    def close(self) -> None:
        with self._file:
            self.flush()


def _encode(rows: Sequence[str]) -> bytes:
    return "\n".join([*rows, ""]).encode(errors="backslashreplace")
