"""mri-decompress over folders: what is intact is restored, and the rest is named."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

import mri
from _appkit.access import mirror_folder
from _appkit.errors import EXPECTED, InputError, describe
from _appkit.jobs import Job, Outcome
from _appkit.outputs import atomic_output
from _appkit.tree import absolute
from mri.formats import dicom, import_nibabel_alone
from mri.formats.bidsignore import ignoring_markers, lists_to_extend
from mri.formats.filenames import DATASET_DESCRIPTION, marker_path, scan_files
from mri.formats.marker import names_scan
from mri.study import storing, summary
from mri.study.holdings import Held, Holdings, survey
from mri.study.mirror import Mirror
from mri.study.running import Running

_JOURNAL = "restoring.jsonl"  # the folder may also be the output of mri-compress


def restore(inputs: Sequence[Path], out: Path | None, running: Running) -> None:
    """A finished restore leaves nothing of its own, so a rerun knows files by their content."""
    mirror = Mirror.of(inputs, out)
    holdings = survey(inputs, mirror.skips)
    jobs = _plan(holdings, mirror)
    faults = holdings.faults | ({} if mirror.in_place else holdings.extras)
    folders = {} if mirror.in_place else holdings.folders
    has_run = False
    try:
        with running.batch(mirror.root, mirror.base, journal=_JOURNAL) as batch:
            for folder in sorted(folders):
                mirror_folder(absolute(mirror.place(folder)), absolute(folder))
            for path, fault in faults.items():
                batch.fail(path, fault)
            running.run(batch, jobs)
            batch.notes += summary.notes({each["input"]: each for each in batch.results})
            batch.notes += holdings.notes
            batch.keeps_journal = batch.keeps_summary = bool(batch.failures())
            has_run = True
    finally:  # last of all, since every change in a folder sets its time
        for folder, time in folders.items() if has_run else ():
            if time is not None:
                with suppress(PermissionError):  # it was there before, and is somebody else's
                    storing.set_time(mirror.place(folder), time)


def _plan(holdings: Holdings, mirror: Mirror) -> list[Job]:
    by_path = {held.path: held for held in holdings.files}
    restored = {path: held.restores_to() for path, held in by_path.items()}
    marked = [path.with_name(found.name) for path, found in restored.items() if found.is_marked]
    lists = lists_to_extend(by_path, marked)
    rewritten = {*map(marker_path, marked), *lists}
    jobs = []
    for path, held in by_path.items():
        target = mirror.place(path.parent / restored[path].name)
        if held.kind == "scan":
            marker = by_path.get(marker_path(path.with_name(target.name)))
            jobs.append(scan_job(held, target, marker))
        elif held.kind == "dicom":
            work, existing = partial(_unpack, held=held), partial(_members, pack=path.absolute())
            jobs.append(Job(path, target, work, keeps_partial=True, existing=existing))
        elif not (mirror.in_place or path in rewritten):
            jobs.append(
                Job(path, target, partial(_copy, held=held), is_brief=storing.is_brief(path))
            )
        elif held.record and path not in lists:
            jobs.append(Job(path, None, partial(_check, held=held)))
    for path in lists:
        own = by_path.get(path)
        source = path if own else path.with_name(DATASET_DESCRIPTION)
        work = partial(_extend_list, listed=path.absolute(), held=own)
        if not mirror.in_place:
            jobs.append(Job(source, mirror.place(path), work, "with markers"))
        elif not (own and own.record):  # a file that the manifest lists is never changed
            jobs.append(Job(source, None, work))
    return jobs


def scan_job(held: Held, target: Path, marker: Held | None = None) -> Job:
    marker = marker and replace(marker, path=marker.path.absolute())
    work, adopt = partial(_decode, held=held, marker=marker), partial(_adopt_scan, held=held)
    return Job(held.path, target, work, existing=_scan_outputs, adopt=adopt, guard=_protect)


def _decode(source: Path, target: Path, *, held: Held, marker: Held | None) -> Outcome:
    held.check(source)
    import_nibabel_alone()
    report = mri.decompress(source, target)
    if marker and report.lossless and marker_path(target).exists():  # the study had this one
        with suppress(InputError):  # another job reports it
            _copy(marker.path, marker_path(target), held=marker)
    for file, time in zip(scan_files(target), held.times, strict=False):
        storing.set_time(file, time)
    return Outcome(str(report), report.as_json() | held.original_size)


def _adopt_scan(source: Path, target: Path, *, held: Held) -> Outcome | None:
    from mri.archive import Archive
    from mri.decompression import is_restored

    held.check(source)
    if not is_restored(target, Archive(source)):
        return None
    return Outcome("", mri.inspect(source).as_json() | held.original_size)


def _scan_outputs(target: Path) -> list[Path]:
    return [*scan_files(target), *[marker_path(target)] * names_scan(target)]


def _protect(source: Path, target: Path) -> None:
    from mri.archive import Archive
    from mri.decompression import protect_original

    protect_original(target, Archive(source))


def _unpack(source: Path, target: Path, *, held: Held) -> Outcome:
    """Its blocks have checksums, so a damaged pack still gives the files that are whole."""
    packed, faults, lost = dicom.Pack(source), [], []
    try:
        held.check(source)
    except InputError as error:
        if not held.record or held.record.fields.get("digest") != packed.digest:
            raise
        faults.append(describe(error))
    target.mkdir(exist_ok=True)
    for member in packed.members:
        path = target / member.name
        try:
            with path.open("wb") as file:
                file.writelines(packed.read(member))
            path.chmod(member.mode & 0o777 | 0o600)
            storing.set_time(path, member.mtime_ns)
        except Exception as error:  # the stage is kept after a failure, so all in it must be whole
            path.unlink(missing_ok=True)
            if not isinstance(error, InputError):
                raise
            lost.append(member.name)
    if lost or faults:
        named = f"; could not restore {', '.join(lost)}" if lost else ""
        raise InputError(next(iter(faults), f"{source} is damaged") + named)
    return storing.describe_pack(packed, source, target)


def _members(target: Path, *, pack: Path) -> list[Path]:
    with suppress(*EXPECTED):
        return [target / member.name for member in dicom.Pack(pack).members]
    return []


def _copy(source: Path, target: Path, *, held: Held) -> Outcome:
    held.check(source)
    return storing.copy(source, target, mtime_ns=next(iter(held.times), None))


def _check(source: Path, target: None, *, held: Held) -> Outcome:
    held.check(source)
    return Outcome("", {"mode": storing.COPY, "verified": True})


def _extend_list(source: Path, target: Path | None, *, listed: Path, held: Held | None) -> Outcome:
    if held:
        held.check(listed)
    with atomic_output(target or listed, like=source) as partial_file:
        partial_file.write_bytes(ignoring_markers(listed))
        for time in held.times if held else ():
            storing.set_time(partial_file, time)
    return Outcome("", {"output": str(target or listed), "mode": storing.COPY})
