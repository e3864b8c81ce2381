"""The columns of events.csv, and its rows read back. Loads nothing heavy."""

from __future__ import annotations

import csv
from collections.abc import Iterable
from pathlib import Path
from typing import TypeVar

from bgsub.outputs.names import EVENTS

COLUMNS = (
    *("event", "start_frame", "end_frame", "start_seconds", "end_seconds"),
    *("peak_frame", "peak_area", "start_time", "time_estimated", "tracks", "importance"),
    "continued",
)

Row = dict[str, str]
Clip = TypeVar("Clip")


def read_events(folder: Path) -> list[Row]:
    """Every row has all of COLUMNS. Those that an earlier release did not write are empty."""
    try:
        with (folder / EVENTS).open(encoding="utf-8-sig", errors="replace", newline="") as file:
            rows = list(csv.DictReader(file))
    except (OSError, csv.Error):
        return []
    return [{name: row.get(name) or "" for name in COLUMNS} for row in rows if row.get("event")]


def join_events(clips: Iterable[tuple[Clip, list[Row]]]) -> list[list[tuple[Clip, Row]]]:
    """Each event as its parts, from clips in the order in which they were recorded."""
    events: list[list[tuple[Clip, Row]]] = []
    before: list[Row] = []
    for clip, rows in clips:
        for row in rows:
            if row["continued"] == "1" and before:
                events[-1].append((clip, row))
            else:
                events.append([(clip, row)])
        before = rows
    return events
