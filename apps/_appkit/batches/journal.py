"""The records of an output folder, as one JSON object a line. The last line for a target counts.

A record is appended before its outputs are moved into place, so none is ever there unrecorded.
"""

import json
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from _appkit.batches import released
from _appkit.batches.records import Record
from _appkit.batches.stamps import Stamp, hash_existing
from _appkit.outputs import STATE_FOLDER, atomic_output

JOURNAL = "journal.jsonl"


class Journal:
    def __init__(self, root: Path, name: str = JOURNAL) -> None:
        self.root, self.path = root, root / STATE_FOLDER / name

    def read(self, earlier: Mapping[str, Record] | None = None) -> dict[str, Record]:
        """`earlier` has records that are kept elsewhere, and that the journal's supersede."""
        records, lines = dict(earlier or {}), list(self._lines())
        for line in {line["target"]: line for line in lines[:-1]}.values():
            records[line["target"]] = self._record(line)
        for last in map(self._record, lines[-1:]):  # which a kill may have cut off from its files
            records[last.target] = self.settle(records.get(last.target), last)
        return records

    def settle(self, old: Record | None, new: Record) -> Record:
        """Which record holds, if replacing the outputs may have been stopped."""

        def is_intact(record: Record) -> bool:
            return hash_existing(self.root, record.outputs) == record.outputs

        return old if old and old.outputs and not is_intact(new) and is_intact(old) else new

    def append(self, record: Record) -> None:
        with self.path.open("a") as file:
            file.write(_line(record))

    def write(self, records: Iterable[Record], like: Iterable[Path]) -> None:
        with atomic_output(self.path, like=[self.path, *like]) as partial:
            partial.write_text("".join(map(_line, records)))

    def _lines(self) -> Iterator[dict[str, Any]]:
        for text in self.path.read_bytes().splitlines() if self.path.exists() else ():
            with suppress(ValueError, TypeError):  # a line cut short by a kill
                Record(**(line := json.loads(text)))
                yield line

    def _record(self, line: dict[str, Any]) -> Record:
        if released.is_released(line):
            return released.upgrade(line, self.root)
        stamps = {name: Stamp(*stamp) for name, stamp in line["stamps"].items()}
        return Record(**{**line, "stamps": stamps})


def _line(record: Record) -> str:
    return "\n" + json.dumps(vars(record))
