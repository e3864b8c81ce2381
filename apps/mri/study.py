"""Inputs and folders as jobs: scans and archives are converted, and every other file is copied."""

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from _appkit.errors import EXPECTED, InputError
from _appkit.jobs import Job, Outcome
from mri import mirror, work
from mri.filenames import (
    ARCHIVE_SUFFIX,
    DATASET_DESCRIPTION,
    MARKER_SUFFIX,
    archive_name,
    existing_scan_files,
    has_scan_name,
    is_archive,
    is_pair,
)
from mri.mirror import Entry
from mri.settings import Settings

Work = Callable[..., Outcome]


@dataclass(frozen=True)
class Plan:
    jobs: list[Job]
    root: Path | None  # where a batch keeps its journal
    is_batch: bool
    folders: dict[Path, Path] = field(default_factory=dict)  # output folder to the one it mirrors

    def make_folders(self) -> None:
        """A study that is closed to others stays closed."""
        for folder, source in sorted(self.folders.items()):
            folder.mkdir(source.stat().st_mode & 0o777 | 0o700, parents=True, exist_ok=True)


def plan_compression(
    inputs: Sequence[Path], output: str | None, compress: Work, settings: str
) -> Plan:
    """`settings` is text that differs whenever `compress` would write other archives."""
    if single := mirror.single_output(inputs, output):
        return Plan([Job(inputs[0], single, compress, settings)], single.parent, False)
    named = set(inputs)

    def job(entry: Entry) -> Job | None:
        source = entry.source
        if entry.found and not _is_scan(source):
            return _copy_job(entry)
        files = existing_scan_files(source)
        if source != files[0] and files[0].exists() and (entry.found or files[0] in named):
            return None  # a pair goes by its header
        target = entry.folder / archive_name(source)
        return Job(source, target, compress, settings, tuple(filter(Path.exists, files[1:])))

    out = None if output is None else Path(output)
    entries = list(mirror.entries(inputs, out))
    jobs = list(filter(None, map(job, entries)))
    scans = {each.target: each.source for each in jobs if each.work is compress}
    if not scans and not any(each.source.is_dir() for each in jobs):
        raise InputError(f"there is no NIfTI scan in {inputs[0]}; convert DICOM with dcm2niix")
    for index, each in enumerate(jobs):
        if each.work is work.copy and each.target in scans:
            beside = partial(work.leave_out, scan=scans[each.target].absolute())
            jobs[index] = Job(each.source, None, beside)
    return _mirroring(jobs, inputs, entries, out)


def as_dry_run(plan: Plan, settings: Settings) -> Plan:
    """A plan of compression that only tells what it would do."""
    from _appkit.batch import find_clashes

    clashes = find_clashes(plan.jobs)

    def preview(index: int, job: Job) -> Job:
        if index in clashes:
            return _refusal(job.source, str(clashes[index]))
        if job.target is None:
            return job
        scan_settings = None if job.work is work.copy else settings
        each = partial(work.preview, output=job.target, settings=scan_settings)
        return Job(job.source, None, each)

    return Plan([preview(*each) for each in enumerate(plan.jobs)], None, plan.is_batch)


def plan_decompression(inputs: Sequence[Path], output: str | None) -> Plan:
    if single := mirror.single_output(inputs, output):
        return Plan([Job(inputs[0], single, work.decompress)], single.parent, False)
    out = None if output is None else Path(output)
    entries = list(mirror.entries(inputs, out))
    archives = {e.source: _peek(e.source) for e in entries if not e.found or is_archive(e.source)}
    lossy = [path for path, (_, is_lossy) in archives.items() if is_lossy]
    folders = {folder for path in lossy for folder in path.parents}
    studies = [
        entry
        for entry in entries
        if entry.found
        and entry.source.name == DATASET_DESCRIPTION
        and entry.source.parent in folders
    ]
    rewritten = {path.with_suffix(MARKER_SUFFIX) for path in lossy}
    rewritten |= {entry.source.with_name(work.BIDS_IGNORE) for entry in studies}

    def job(entry: Entry) -> Job | None:
        if entry.source in archives:
            return Job(entry.source, entry.folder / archives[entry.source][0], work.decompress)
        return None if entry.source in rewritten else _copy_job(entry)

    jobs = list(filter(None, map(job, entries)))
    if not archives and not any(each.source.is_dir() for each in jobs):
        raise InputError(f"there is no {ARCHIVE_SUFFIX} archive in {inputs[0]}")
    return _mirroring([*jobs, *map(_ignore_job, studies)], inputs, entries, out)


def plan_inspection(inputs: Sequence[Path], against: Path | None, figure: Path | None) -> Plan:
    """`against` is a scan for one archive, or a folder whose tree mirrors that of the archives."""
    is_batch = mirror.is_batch(inputs)
    if is_batch and figure:
        raise InputError("--figure draws one archive; name just one")
    if is_batch and against and not against.is_dir():
        raise InputError(f"several archives cannot all be of {against}; give --against a folder")
    jobs = [
        Job(
            entry.source,
            None,
            partial(work.inspect, against=_original(entry, against), figure=figure),
        )
        for entry in mirror.entries(inputs, against, skip_out=False)
        if not entry.found or is_archive(entry.source) or entry.source.is_dir()
    ]
    if not jobs:
        raise InputError(f"there is no {ARCHIVE_SUFFIX} archive in {inputs[0]}")
    if against and len(inputs) == 1 and inputs[0].is_dir():
        jobs += _completeness_checks(against, inputs[0])
    return Plan(jobs, None, is_batch)


def _original(entry: Entry, against: Path | None) -> Path | None:
    """The scan to measure an archive against; None if the study holds only this same archive."""
    if against is None or not against.is_dir():
        return against and against.absolute()
    scan = entry.folder.absolute() / _peek(entry.source)[0]
    is_copy = not entry.in_place and (entry.folder / entry.source.name).exists()
    return None if is_copy and not os.path.lexists(scan) else scan


def _completeness_checks(study: Path, archived: Path) -> Iterator[Job]:
    """Neither folder may lack anything of the other's, nor any copy differ."""
    for entry in mirror.entries([archived], study):
        counterpart = entry.folder / entry.source.name
        if not is_archive(entry.source) and not os.path.lexists(counterpart):
            yield _refusal(entry.source, f"{entry.source} is missing from {study}")
    for job in plan_compression([study], str(archived), work.compress, "").jobs:
        source, target = job.source, job.target
        if target is None or _came_with_restoring(source, target):
            continue
        if not target.is_file():
            yield _refusal(source, f"{source} is missing from {archived}")
        elif job.work is work.copy:
            yield Job(source, None, partial(work.verify_copy, copied=target.absolute()))
        elif (other := source.with_name(_peek(target)[0])) != source and other.exists():
            yield _refusal(
                source, f"{source} is missing from {archived}: {target} is of {other.name}"
            )


def _came_with_restoring(file: Path, archived: Path) -> bool:
    """Whether this file of a study is a marker, or the list that ignores them, as restored."""
    if file.name == work.BIDS_IGNORE:
        return file.is_file() and file.read_bytes() == work.ignoring_markers(archived)
    stem = file.name.removesuffix(MARKER_SUFFIX)
    return stem != file.name and _peek(archived.with_name(stem + ARCHIVE_SUFFIX))[1]


def _mirroring(
    jobs: list[Job], inputs: Sequence[Path], entries: Iterable[Entry], out: Path | None
) -> Plan:
    if out is None:
        return Plan(jobs, mirror.common_folder(inputs[:1]), mirror.is_batch(inputs))
    return Plan(jobs, out, mirror.is_batch(inputs), mirror.mirrored_folders(entries, out))


def _refusal(source: Path, message: str) -> Job:
    return Job(source, None, partial(work.refuse, message=message))


def _copy_job(entry: Entry) -> Job | None:
    if entry.in_place and not entry.source.is_dir():
        return None
    return Job(entry.source, entry.folder / entry.source.name, work.copy)


def _ignore_job(description: Entry) -> Job:
    if description.in_place:  # the list is its own source, so there is nothing to resume
        return Job(description.source, None, work.ignore_markers)
    listed = tuple(filter(Path.exists, [description.source.with_name(work.BIDS_IGNORE)]))
    target = description.folder / work.BIDS_IGNORE
    return Job(description.source, target, work.ignore_markers, inputs=listed)


def _is_scan(path: Path) -> bool:
    """Half of a pair with no other half is a scan, and a fault, only if it is the header."""
    if not (has_scan_name(path) and is_pair(path)):
        return has_scan_name(path)
    from mri.formats.nifti import is_nifti
    from mri.formats.nifti_file import read_start

    header = existing_scan_files(path)[0]
    try:  # Analyze 7.5, Interfile and ENVI also end their headers' names in .hdr
        return os.path.lexists(header) and is_nifti(read_start(header))
    except EXPECTED:  # its job will say what is wrong
        return True


def _peek(path: Path) -> tuple[str, bool]:
    """The name of an archive's scan, and whether that scan gets a marker."""
    from mri.archive import Archive

    try:
        archive = Archive(path)
    except EXPECTED:  # its job will say what is wrong
        return f"{path.stem}.nii", False
    return archive.restored_name, not archive.holds_original
