"""mri-compress over folders: the jobs run between two updates of the study's manifest."""

import os
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from _appkit.access import mirror_folder
from _appkit.batches import Batch
from _appkit.batches.clashes import find_clashes
from _appkit.batches.journal import Journal
from _appkit.batches.records import Record
from _appkit.batches.stamps import hash_existing
from _appkit.batches.tally import Tally
from _appkit.errors import InputError
from _appkit.jobs import Job
from _appkit.tree import absolute
from mri.study import sealing, storing, summary
from mri.study.contents import Contents, keep_as_stored, list_contents
from mri.study.holdings import UNLISTABLE
from mri.study.manifest import (
    INDEXES,
    Manifest,
    enclosing_study,
    is_indexed,
    is_inside,
    read_indexes,
)
from mri.study.mirror import Mirror
from mri.study.planning import Coder, check_contents, is_archived_study, plan
from mri.study.running import Running


def preview(inputs: Sequence[Path], out: Path | None, coder: Coder, running: Running) -> None:
    """Tell the mode that each file would get."""
    mirror = Mirror.of(inputs, out)
    contents = list_contents(inputs, mirror)
    check_contents(contents, inputs)
    jobs, scans = plan(contents, mirror, coder, {}), set(contents.scans)
    clashes = find_clashes(jobs)

    def tell(job: Job) -> Job:
        settings = coder.settings if job.source in scans else None
        output = job.target
        work = partial(storing.preview, output=output, settings=settings) if output else job.work
        return Job(job.source, None, work)

    with running.tally() as tally:
        _report_unread(tally, contents)
        for index, error in clashes.items():
            tally.fail(jobs[index].source, str(error))
        running.run(tally, [tell(job) for index, job in enumerate(jobs) if index not in clashes])
        reports = {each["input"]: each for each in tally.results if "reason" in each}
        tally.notes += summary.mixed_modes(reports) if coder.settings.lossy else []


def archive(
    inputs: Sequence[Path], out: Path | None, coder: Coder, running: Running, *, hint: bool
) -> None:
    """Archive a study, or bring its archive up to date. `hint` mentions --lossy.

    Run in place on an archived study, it stores nothing, and only writes or checks the manifest.
    """
    mirror = _within_study(Mirror.of(inputs, out))
    root, had_indexes = mirror.root, is_indexed(mirror.root)
    contents = list_contents(inputs, mirror)
    is_whole = [absolute(path) for path in inputs] == [mirror.base]
    is_upkeep = mirror.in_place and is_whole and (had_indexes or is_archived_study(contents))
    if is_upkeep and not contents.scans:
        contents = Contents(folders=[] if had_indexes else contents.folders)
    else:
        check_contents(contents, inputs)
        is_upkeep = False
    if is_archived_study(contents) or (is_upkeep and not (had_indexes or running.overwrite)):
        _check_released_journal(mirror.base)
    study = _Study(mirror, is_upkeep)
    earlier = study.read if had_indexes else dict
    with running.batch(root, mirror.base, earlier=earlier) as batch:
        is_study = had_indexes or is_upkeep or bool(contents.folders and not mirror.in_place)
        if is_study:
            unlisted = [] if had_indexes else sealing.unlisted_files(mirror, batch.records)
            sealing.seal(root, batch.records, unlisted)
        keep_as_stored(contents, mirror, batch.records)
        jobs = plan(contents, mirror, coder, batch.records)
        for folder in contents.folders:
            mirror_folder(absolute(mirror.place(folder)), absolute(folder))
        if is_study:
            study.run(batch, contents, jobs, running)
        else:
            _report_unread(batch, contents)
            running.run(batch, jobs)
        reports = {record.source: record.fields for record in batch.records.values()}
        batch.figures |= summary.figures(reports)
        batch.notes += summary.notes(reports)
        if coder.settings.lossy:
            batch.notes += summary.mixed_modes(reports)
        elif hint and contents.scans:
            batch.notes.append(summary.LOSSY_HINT)


class _Study:
    """The manifest's side of a run."""

    def __init__(self, mirror: Mirror, is_upkeep: bool) -> None:
        self.mirror, self.is_upkeep = mirror, is_upkeep
        self.manifest = Manifest()

    def read(self) -> dict[str, Record]:
        reading = read_indexes(self.mirror.root)
        self.manifest = reading.manifest
        indexes = {name: Record(name, outputs={name: d}) for name, d in reading.sound.items()}
        return self.manifest.files | indexes

    def run(self, batch: Batch, contents: Contents, jobs: list[Job], running: Running) -> None:
        """The first update lists what is to come, so that a killed run cannot pass as whole."""
        mirror = self.mirror
        targets = {os.path.relpath(job.target, mirror.root) for job in jobs if job.target}
        times = {mirror.name(folder): folder.stat().st_mtime_ns for folder in contents.folders}

        def is_orphan(record: Record) -> bool:
            was_listed = record.source in times  # as a folder, with no DICOM file left in it
            gone = was_listed or not os.path.lexists(mirror.base / record.source)
            return gone and record.target not in targets and not self.is_upkeep

        batch.is_orphan = is_orphan
        batch.include([*contents.folders, *(p for job in jobs for p in (job.source, *job.files))])
        if self.is_upkeep:
            batch.include(batch.root / name for name in batch.records)
        self._check_unvisited(batch)
        self.manifest.folders = times | self.manifest.folders
        is_updated = self._update(batch, contents, jobs)
        _report_unread(batch, contents)
        try:
            running.run(batch, jobs)
        finally:
            changed = {
                os.path.dirname(name) or "."  # noqa: PTH120
                for name, record in _files(batch).items()
                if record.content != self.manifest.files.get(name, Record(name)).content
            }
            self.manifest.folders |= {name: times[name] for name in changed & times.keys()}
            batch.keeps_journal = not (is_updated and self._update(batch, contents, jobs))

    def _check_unvisited(self, batch: Batch) -> None:
        """Files with no source can only be checked. --overwrite forgets those that were deleted."""
        root, base = batch.root, self.mirror.base
        for name, record in _files(batch).items():
            if not (self.is_upkeep or batch.is_orphan(record)):
                continue
            found = hash_existing(root, [name])
            if not found and batch.overwrite:
                del batch.records[name]
                batch.notes.append(f"{root / name} is withdrawn from the manifest")
            elif not found:
                remedy = "put it back, or pass --overwrite to withdraw it from the study"
                batch.fail(root / name, f"{root / name} is missing, and has no source; {remedy}")
            elif found != record.outputs:
                remedy = "put a good copy in its place, or delete it"
                batch.fail(root / name, f"{root / name} was edited or damaged; {remedy}")
        if batch.overwrite:
            folders = self.manifest.folders
            for name in [n for n in folders if not ((root / n).is_dir() or (base / n).is_dir())]:
                del folders[name]
        if not self.is_upkeep:
            self.manifest.missing = [n for n in self.manifest.missing if os.path.lexists(base / n)]
        elif batch.overwrite:
            self.manifest.missing = []

    def _update(self, batch: Batch, contents: Contents, jobs: list[Job]) -> bool:
        manifest, mirror = self.manifest, self.mirror
        manifest.files = {
            name: _as_listed(record, manifest.files.get(name))
            for name, record in _files(batch).items()
        }
        stored = {record.source for record in manifest.files.values()}
        ended = {each["input"] for each in batch.results if each["status"] != "failed"}
        pending = {mirror.name(job.source): job for job in jobs}
        visited = pending.keys() | map(mirror.name, contents.folders)
        manifest.missing = [
            *(set(manifest.missing) - visited | set(map(mirror.name, contents.unlisted))),
            *(
                name
                for name, job in pending.items()
                if name not in stored and job.target and str(job.source) not in ended
            ),
        ]
        return all(batch.write_index(name, text) for name, text in manifest.indexes().items())


def _files(batch: Batch) -> dict[str, Record]:
    records = batch.records
    return {name: records[name] for name in records if name not in INDEXES and is_inside(name)}


def _as_listed(record: Record, listed: Record | None) -> Record:
    if listed and (listed.content, listed.outputs) == (record.content, record.outputs):
        return replace(record, stamps=listed.stamps)  # copying a tree may give it new times
    if "dicom_files" in record.fields:  # a pack has its own list
        return replace(record, stamps={})
    return record


def _check_released_journal(study: Path) -> None:
    """That of a study that 0.2.0 archived knows which files are no longer what it wrote."""
    for record in Journal(study).read().values():
        if record.recipe and hash_existing(study, record.outputs) != record.outputs:
            path = study / record.target
            raise InputError(
                f"{path} is missing, or not as it was archived; put a good copy there, or delete "
                f"it and withdraw it with `mri-compress {study} --overwrite`"
            )


def _report_unread(tally: Tally, contents: Contents) -> None:
    for folder in contents.unlisted:
        tally.fail(folder, UNLISTABLE.format(folder))
    tally.notes += [f"{path} is left out, as version control" for path in contents.skipped]


def _within_study(mirror: Mirror) -> Mirror:
    """`study/sub-02 -o archived/sub-02` adds to the study in `archived`."""
    root = absolute(mirror.root)
    if not is_indexed(root) and (study := enclosing_study(root)):
        below = root.relative_to(study).parts
        if mirror.base.parts[-len(below) :] == below:
            return Mirror(mirror.base.parents[len(below) - 1], study)
    return mirror
