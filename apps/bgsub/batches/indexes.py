"""What lists all the clips in a batch's folder: the table of their events, and the page."""

import os
from collections import Counter
from contextlib import suppress

from _appkit.batches import Batch
from bgsub.outputs.event_table import COLUMNS, Row, join_events, read_events, text_cell
from bgsub.outputs.page import Entry, render_page
from bgsub.report import count, describe_left_out
from bgsub.results.filenames import EVENTS, PAGE
from bgsub.results.ledger import checkpoint_in
from bgsub.sources.names import counting_order

ALL_EVENTS = "all_events.csv"
ALL_COLUMNS = ("clip", *(name for name in COLUMNS if name != "continued"))


def write_indexes(batch: Batch, *, page: bool) -> None:
    """With the clips of earlier runs, and what failed ones gave. Adds to the batch's summary."""
    errors = {os.path.abspath(each["input"]): each["error"] for each in batch.failures()}  # noqa: PTH100
    folders = {r.source: batch.root / r.target for r in batch.records.values() if r.source}
    entries = [
        Entry(source, folders[source], errors.get(source))
        for source in sorted(folders, key=recording_order)
        if source in errors or (folders[source] / EVENTS).is_file()
    ]
    events = join_events((entry, read_events(entry.folder)) for entry in entries)
    rows = [[row[name] for name in ALL_COLUMNS] for row in map(_joined, events)]
    text = "".join(",".join(map(text_cell, row)) + "\n" for row in (ALL_COLUMNS, *rows))
    if batch.write_index(ALL_EVENTS, text.encode(errors="backslashreplace")):
        batch.notes.append(f"{count(len(rows), 'event')} in {batch.root / ALL_EVENTS}")

    left_out = sum((Counter(each.get("left_out", {})) for each in batch.results), Counter[str]())
    if left_out:
        batch.notes.append(describe_left_out(dict(left_out.most_common())))
    page = page or (PAGE in batch.records and (batch.root / PAGE).exists())
    if page and batch.write_index(PAGE, render_page(batch.root, entries).encode()):
        batch.notes.append(f"review them in {batch.root / PAGE}")


def recording_order(source: str) -> tuple[object, ...]:
    """Folder by folder, so that the files of a recording follow one another."""
    folder, name = os.path.split(source)
    return counting_order(folder), folder, counting_order(os.path.splitext(name)[0]), name  # noqa: PTH122


def _joined(parts: list[tuple[Entry, Row]]) -> Row:
    """One row for an event. Its frames and seconds count on from the clip in which it starts."""
    (entry, first), *later = parts
    row = first | {"clip": entry.source}
    frames, seconds = 0, 0.0
    with suppress(ValueError):  # a cell that the user has changed
        for (before, _), (_, part) in zip(parts, later, strict=False):
            if (end := checkpoint_in(before.folder)) is None:
                break
            frames, seconds = frames + end.last_frame, seconds + end.last_seconds + 1 / end.fps
            row["end_frame"] = str(frames + int(part["end_frame"]))
            row["end_seconds"] = f"{seconds + float(part['end_seconds']):.6f}"
            row["tracks"] = str(int(row["tracks"]) + int(part["tracks"]))
            row["importance"] = f"{float(row['importance']) + float(part['importance']):.3f}"
            if int(part["peak_area"]) > int(row["peak_area"]):
                row["peak_frame"] = str(frames + int(part["peak_frame"]))
                row["peak_area"] = part["peak_area"]
    return row
