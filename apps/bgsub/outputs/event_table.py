"""The columns of events.csv, and its rows read back. Loads nothing heavy."""

from __future__ import annotations

import csv
import logging
import re
from collections.abc import Iterable
from pathlib import Path
from typing import TypeVar

from _appkit.errors import InputError
from bgsub.outputs.names import EVENTS

COLUMNS = (
    *("event", "start_frame", "end_frame", "start_seconds", "end_seconds"),
    *("peak_frame", "peak_area", "start_time", "time_estimated", "tracks", "importance"),
    "continued",
)
_FIRST_COLUMNS = COLUMNS[:7]  # which every release has written
_FRACTIONAL = ("start_seconds", "end_seconds", "importance")
_log = logging.getLogger(__name__)

Row = dict[str, str]
Clip = TypeVar("Clip")


def read_events(folder: Path) -> list[Row]:
    """The rows of a folder's table, or none and a warning if it was changed past reading."""
    try:
        return read_whole(folder)
    except InputError as error:
        _log.warning("%s", error)
        return []


def read_whole(folder: Path) -> list[Row]:
    """Every row has all of COLUMNS. Those that an earlier release did not write are empty."""
    path = folder / EVENTS
    try:
        with path.open(encoding="utf-8-sig", errors="replace", newline="") as file:
            reader = csv.DictReader(file)
            rows = [{name: row.get(name) or "" for name in COLUMNS} for row in reader]
            is_ours = set(_FIRST_COLUMNS) <= set(reader.fieldnames or COLUMNS)
    except (FileNotFoundError, NotADirectoryError):  # the clip failed before its first frame
        return []
    except csv.Error:
        is_ours = False
    if is_ours:
        rows = [row for row in rows if any(row.values())]
        if all(_is_sound(row) for row in rows):
            return rows
    raise InputError(
        f"{path} is no longer as bgsub wrote it, so its events are not listed; "
        "delete its folder and run again"
    )


def _is_sound(row: Row) -> bool:
    cells = {name: row[name] for name in _FIRST_COLUMNS}
    cells |= {name: row[name] or "0" for name in ("tracks", "importance")}
    return all(
        re.fullmatch(r"[0-9]+(\.[0-9]*)?" if name in _FRACTIONAL else "[0-9]+", cell)
        for name, cell in cells.items()
    )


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
