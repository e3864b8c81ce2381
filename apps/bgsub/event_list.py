"""The events of all the clips in a batch's folder, as one table."""

import csv
from pathlib import Path

from _appkit.journal import Entry, Journal, digest, is_intact, set_aside
from _appkit.outputs import atomic_output
from bgsub.destination import EVENTS
from bgsub.events import Event
from bgsub.report import count
from bgsub.sources.folders import counting_order

ALL_EVENTS = "all_events.csv"


def gather_events(root: Path) -> str:
    """Write the table, with earlier runs' clips and what failed ones gave. Returns a summary."""
    journal, path = Journal(root), root / ALL_EVENTS
    entries = journal.read()
    earlier = entries.pop(ALL_EVENTS, None)
    rows = []
    for entry in sorted(entries.values(), key=lambda entry: counting_order(entry.source)):
        if (events := root / entry.target / EVENTS).is_file():
            _, *lines = events.read_text("utf-8", "replace").splitlines() or [""]
            # The path is absolute, so no spreadsheet takes it for a formula.
            rows += [(entry.source, *row) for row in csv.reader(lines)]
    if path.exists() and not (earlier and is_intact(root, earlier, ALL_EVENTS)):
        set_aside(root, path)
    with (
        atomic_output(path) as partial,
        partial.open("w", encoding="utf-8", errors="backslashreplace", newline="") as file,
    ):
        csv.writer(file, lineterminator="\n").writerows([("clip", "event", *Event._fields), *rows])
    journal.append([Entry(ALL_EVENTS, "", outputs={ALL_EVENTS: digest(path)})])
    return f"{count(len(rows), 'event')} in {path}"
