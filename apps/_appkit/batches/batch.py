"""A run over one output folder: its lock, its jobs, its indexes and its summary."""

import hashlib
import json
import os
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from _appkit.access import Access, mirror_folder
from _appkit.batches import rule, workers
from _appkit.batches.attempts import Result, attempt, failure
from _appkit.batches.journal import JOURNAL, Journal
from _appkit.batches.lock import hold
from _appkit.batches.records import Record
from _appkit.batches.staging import Stage
from _appkit.batches.stamps import hash_existing
from _appkit.batches.tally import Tally
from _appkit.errors import InputError
from _appkit.jobs import Job
from _appkit.outputs import STATE_FOLDER, atomic_output, check_output
from _appkit.tree import absolute, relative

_NAMED_ORPHANS = 20  # on the screen; summary.json has all


class Batch(Tally):
    """Holds the output folder `root`, which mirrors the folder `base`, while it is entered.

    A `portable` batch names its sources relative to `base`, so that its files hold no absolute
    path. `earlier` reads records that are kept outside the journal.
    """

    def __init__(
        self,
        root: Path,
        base: Path,
        *,
        overwrite: bool = False,
        as_json: bool = False,
        quiet: bool = False,
        portable: bool = False,
        journal: str = JOURNAL,
        earlier: Callable[[], Mapping[str, Record]] = dict,
    ) -> None:
        super().__init__(as_json=as_json, quiet=quiet)
        self.root, self.base = absolute(root), absolute(base)
        self.overwrite, self._portable, self._earlier = overwrite, portable, earlier
        self.records: dict[str, Record] = {}  # by target
        self.figures: dict[str, Any] = {}  # more fields of summary.json
        self.keeps_journal = self.keeps_summary = True  # once the run is over
        self._journal = Journal(self.root, journal)
        self._summary = self.root / STATE_FOLDER / "summary.json"
        self.is_orphan = lambda record: not os.path.lexists(self.base / record.source)
        self._sources: set[Path] = set()
        self._started = time.monotonic()

    def __enter__(self) -> "Batch":
        if os.path.lexists(self.root) and not self.root.is_dir():
            raise InputError(f"the output {self.root} is not a folder; name a folder")
        Access.of([self.base]).make_folder(self.root)
        with ExitStack() as stack:
            stack.enter_context(hold(self.root))
            self.records = self._journal.read(self._earlier())
            self._lock = stack.pop_all()
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        with self._lock:
            if not self.keeps_journal:
                self._journal.path.unlink(missing_ok=True)
            elif self.records:
                self._journal.write(self.records.values(), self._sources)
            if kind is None:
                self._summarise()
        super().__exit__(kind)

    def run(
        self, jobs: Sequence[Job], *, scheduler: str | None = None, parallel: bool = True
    ) -> None:
        self.include(path for job in jobs for path in (job.source, *job.files))
        super().run(jobs, scheduler=scheduler, parallel=parallel)

    def include(self, sources: Iterable[Path]) -> None:
        """Keep the journal and the indexes from those who may not read these."""
        self._sources.update(sources)
        self._journal.write(self.records.values(), self._sources)

    def write_index(self, name: str, content: bytes) -> bool:
        """Bring a file that lists other outputs up to date, unless somebody has edited it."""
        path, digest = self.root / name, hashlib.sha256(content).hexdigest()
        found = hash_existing(self.root, [name]).get(name)
        record = Record(name, outputs={name: digest})
        if found == digest:
            self.records[name] = record
            return True
        try:
            written = self.records[name].outputs.get(name) if name in self.records else None
            if found not in (None, written) and not self.overwrite:
                raise InputError(f"{path} is not as a run left it; {rule.REMEDY}")
            check_output(path, overwrite=True)
        except InputError as error:
            self.fail(path, str(error))
            return False
        stage = Stage(path, self.root)
        with atomic_output(stage.path) as partial_file:
            partial_file.write_bytes(content)
        self._commit(record, partial(stage.commit, Access.of([path, *self._sources])))
        return True

    def orphans(self) -> list[Record]:
        """The records whose source is gone."""
        return [record for record in self.records.values() if self.is_orphan(record)]

    def _task(self, job: Job) -> workers.Task:
        old = self.records.get(relative(job.target, self.root)) if job.target else None
        return partial(attempt, job, self.root, old, self.overwrite)

    def _finish(self, job: Job, result: Result) -> Result:
        if result.record is None:
            return result
        source = absolute(job.source)
        name = relative(source, self.base) if self._portable else str(source)
        record = replace(result.record, source=name)
        if staged := result.staged:
            try:
                for path in staged.new:  # another job may have written it since
                    check_output(path, overwrite=False)
                mirror_folder((self.root / record.target).parent, source.parent)
                self._commit(record, partial(staged.stage.commit, staged.access, staged.stale))
            except (InputError, OSError) as error:
                return failure(job.source, error)
        elif record != self.records.get(record.target):
            self._commit(record, lambda: None)
        return result

    def _commit(self, record: Record, move: Callable[[], None]) -> None:
        old = self.records.get(record.target)
        try:
            self._journal.append(record)
            move()
            self.records[record.target] = record
        except BaseException:
            self.records[record.target] = settled = self._journal.settle(old, record)
            self._journal.append(settled)
            raise

    def _summarise(self) -> None:
        orphans = sorted(r.target for r in self.orphans() if os.path.lexists(self.root / r.target))
        self.notes += [
            f"{self.root / name} is kept, though its source is gone"
            for name in orphans[:_NAMED_ORPHANS]
        ]
        if len(orphans) > _NAMED_ORPHANS:
            self.notes.append(f"and so are {len(orphans) - _NAMED_ORPHANS:,} more")
        self.notes += replaced_notes(self.root)
        if not self.keeps_summary:
            self._summary.unlink(missing_ok=True)
            return
        failures = [
            {key: self._relative(each[key]) for key in ("input", "error")}
            for each in self.failures()
        ]
        seconds = round(time.monotonic() - self._started, 3)
        summary = {**self.totals(), "seconds": seconds, "failures": failures, "orphans": orphans}
        with atomic_output(self._summary, like=self._sources) as partial_file:
            partial_file.write_text(json.dumps(summary | self.figures, indent=2) + "\n")
        self.notes.append(f"summary in {self._summary}")

    def _relative(self, text: str) -> str:
        folders = sorted(map(str, (self.root, self.base)), key=len, reverse=True)
        for folder in folders if self._portable else ():
            text = text.replace(folder + os.sep, "").replace(folder, ".")
        return text


def replaced_notes(root: Path) -> list[str]:
    folder = root / STATE_FOLDER / "replaced"
    note = f"{folder} holds old outputs that an earlier release set aside; delete it once checked"
    return [note] if folder.is_dir() and any(folder.iterdir()) else []
