"""Keeps a study's manifest true while its jobs run."""

import os
from dataclasses import replace

from _appkit.batches import Batch
from _appkit.batches.records import Record
from _appkit.batches.stamps import hash_existing
from _appkit.jobs import Job
from _appkit.tree import relative
from mri.study.contents import Contents
from mri.study.holdings import NEVER_ARCHIVED
from mri.study.manifest import (
    INDEXES,
    Manifest,
    is_inside,
    read_indexes,
)
from mri.study.mirror import Mirror
from mri.study.running import Running


class Listing:
    """In upkeep there are no sources: the files that are there are only listed or checked."""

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
        targets = {relative(job.target, mirror.root) for job in jobs if job.target}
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
        self._check_missing(batch)
        self.manifest.folders = times | self.manifest.folders
        is_updated = self._update(batch, contents, jobs)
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

    def _check_missing(self, batch: Batch) -> None:
        """What was never archived is forgotten only aloud. A killed run has stored some of it."""
        stored = {r.source for name, r in batch.records.items() if name not in self.manifest.files}
        missing, self.manifest.missing = self.manifest.missing, []
        for name in (name for name in missing if name not in stored):
            path = batch.root / name
            has_source = os.path.lexists(self.mirror.base / name)
            is_withdrawn = batch.overwrite if self.is_upkeep else not has_source
            if is_withdrawn:
                batch.notes.append(f"{path} was never archived, and is withdrawn from the manifest")
                continue
            self.manifest.missing.append(name)
            if self.is_upkeep:
                batch.fail(path, NEVER_ARCHIVED.format(path))

    def _update(self, batch: Batch, contents: Contents, jobs: list[Job]) -> bool:
        manifest, mirror = self.manifest, self.mirror
        manifest.files = {
            name: _as_listed(record, manifest.files.get(name))
            for name, record in _files(batch).items()
        }
        stored = {record.source for record in manifest.files.values()}
        failed = {each["input"] for each in batch.failures()}
        pending = {mirror.name(job.source): job for job in jobs}
        visited = pending.keys() | map(mirror.name, contents.folders)
        manifest.missing = [
            *(set(manifest.missing) - visited | set(map(mirror.name, contents.unlisted))),
            *(
                name
                for name, job in pending.items()
                if name not in stored and (job.target or str(job.source) in failed)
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
