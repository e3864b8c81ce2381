"""The columns of events.csv, and its rows read back. Loads nothing heavy."""

from __future__ import annotations

import csv
import logging
import re
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import TypeVar

from bgsub.results.filenames import EVENTS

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
    """The rows that have an event's number, as they stand, with a warning of any others."""
    rows, fault = _read(folder, lambda row: row["event"].isdecimal())
    if fault:
        _log.warning("%s", fault)
    return rows


def read_checked(folder: Path) -> tuple[list[Row], str | None]:
    """The rows whose numbers can all be read, and what to say of the others."""
    return _read(folder, _is_sound)


def _read(folder: Path, is_usable: Callable[[Row], bool]) -> tuple[list[Row], str | None]:
    """Every row has all of COLUMNS. Those that an earlier release did not write are empty."""
    path = folder / EVENTS
    if not path.is_file():  # the clip failed before its first frame
        return [], None
    with path.open(encoding="utf-8-sig", errors="replace", newline="") as file:
        delimiter = ";" if file.readline().startswith("event;") else ","  # as a spreadsheet saves
        file.seek(0)
        try:
            rows = [_filled(row) for row in csv.DictReader(file, delimiter=delimiter)]
        except csv.Error as error:
            return [], f"{path}: {error}"
    sound = [row for row in rows if row and is_usable(row)]
    if others := sum(map(bool, rows)) - len(sound):
        return sound, f"{path}: left out {others} of its rows, which are not as bgsub wrote them"
    return sound, None


def _filled(row: Row) -> Row:
    """Empty for a blank row."""
    cells = {name: row.get(name) or "" for name in COLUMNS}
    cells |= {name: cells[name].replace(",", ".") for name in _FRACTIONAL}
    return cells if any(row.values()) else {}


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


def text_cell(name: str) -> str:
    """A cell that no spreadsheet takes for a formula, and no reader for several cells."""
    if name.lstrip().startswith(("=", "+", "-", "@")) or name.startswith(("\t", "\r")):
        name = "'" + name
    return '"' + name.replace('"', '""') + '"' if set(name) & set(',;"\t\r\n') else name
