"""mri-inspect over folders: is an archived study whole, and is it all of another folder?"""

import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path

import mri
from _appkit.batches.stamps import sha256
from _appkit.errors import EXPECTED, InputError
from _appkit.jobs import Job, Outcome
from _appkit.tree import walk_folders
from mri.formats import dicom, import_nibabel_alone
from mri.formats.bidsignore import ignoring_markers, lists_to_extend
from mri.formats.filenames import existing_scan_files, marker_path
from mri.study import storing, summary
from mri.study.holdings import UNLISTABLE, Held, Holdings, survey
from mri.study.mirror import VERSION_CONTROL, Mirror
from mri.study.running import Running


def verify(inputs: Sequence[Path], against: Path | None, running: Running) -> None:
    """`against` is the original or a restored folder, whose tree mirrors that of the inputs."""
    mirror = Mirror.of(inputs, against)
    holdings = survey(inputs, mirror.skips, needs_proof=against is None)
    faults = holdings.faults | holdings.extras
    verdicts = [f"{study} is whole, as its manifest lists it" for study in holdings.studies]
    if against is None:
        jobs = [job(held) for held in holdings.files if held.kind != "copy" or held.record]
    else:
        comparison = _Comparison(holdings, mirror)
        jobs = comparison.jobs
        if len(inputs) == 1 and inputs[0].is_dir():
            faults = dict(comparison.unarchived(inputs[0])) | faults
            holdings.notes += [
                f"{path} is not archived, as version control" for path in comparison.repositories
            ]
            verdicts += [f"{inputs[0]} matches {against}, file for file"] * (not mirror.in_place)
    with running.tally() as tally:
        for path, fault in faults.items():
            tally.fail(path, fault)
        running.run(tally, jobs)
        tally.notes += summary.notes({each["input"]: each for each in tally.results})
        tally.notes += holdings.notes
        if not tally.failures():
            tally.notes += verdicts


def job(held: Held, against: Path | None = None, *, with_markers: bool = False) -> Job:
    """`with_markers` says that `against` may be a .bidsignore as a restore leaves it."""
    against = against and against.absolute()
    if held.kind == "copy":
        work = partial(_verify_copy, held=held, against=against, with_markers=with_markers)
    else:
        each = inspect_scan if held.kind == "scan" else _verify_pack
        work = partial(each, held=held, against=against)
    return Job(held.path, None, work, is_brief=held.kind == "copy" and storing.is_brief(held.path))


class _Comparison:
    """Pairs each archived file with its counterpart in another folder."""

    def __init__(self, holdings: Holdings, mirror: Mirror) -> None:
        self._holdings, self._mirror = holdings, mirror
        self.repositories: list[Path] = []  # which `unarchived` has passed over
        restored = {held.path: held.restores_to() for held in holdings.files}
        marked = [path.with_name(found.name) for path, found in restored.items() if found.is_marked]
        self._lists = {mirror.place(path): path for path in lists_to_extend(restored, marked)}
        self._covered = {marker_path(mirror.place(path)) for path in marked}
        self._covered |= set(map(mirror.place, holdings.faults))
        self.jobs = [self._pair(held, restored[held.path].name) for held in holdings.files]

    def unarchived(self, archived: Path) -> Iterator[tuple[Path, str]]:
        """What the other folder has that the archived one lacks."""
        mirror, holdings = self._mirror, self._holdings
        listed = set(map(mirror.place, holdings.folders))
        for folder, files in walk_folders(mirror.root, Mirror(mirror.root, archived).skips):
            self.repositories += filter(os.path.lexists, [folder / VERSION_CONTROL])
            if files is None:
                yield folder, UNLISTABLE.format(folder)
            elif holdings.studies and folder not in listed and not any(folder.iterdir()):
                yield folder, f"the empty folder {folder} is missing from {archived}"
            for file in () if mirror.in_place else files or ():
                if file not in self._covered and not self._came_with_restoring(file):
                    yield file, f"{file} is missing from {archived}"

    def _pair(self, held: Held, name: str) -> Job:
        mirror = self._mirror
        other, twin = mirror.place(held.path.parent / name), mirror.place(held.path)
        if held.kind == "copy":
            self._covered.add(other)
            return job(held, other, with_markers=other in self._lists)
        self._covered.add(twin)  # an earlier archive beside its scan
        if held.kind == "scan":
            parts = list(existing_scan_files(other))
        else:
            parts = []
            with suppress(*EXPECTED):  # its job will say what is wrong
                parts = [other / member.name for member in dicom.Pack(held.path).members]
        self._covered.update(parts)
        if not mirror.in_place and twin.exists() and not any(map(os.path.lexists, parts)):
            return job(Held(held.path, "copy", held.record), twin)  # all that the study has of it
        return job(held, other)

    def _came_with_restoring(self, file: Path) -> bool:
        listed = self._lists.get(file)
        return bool(listed and file.is_file() and file.read_bytes() == ignoring_markers(listed))


def inspect_scan(
    source: Path,
    target: None,
    *,
    held: Held,
    against: Path | None,
    figure: Path | None = None,
    overwrite: bool = False,
) -> Outcome:
    held.check(source)
    import_nibabel_alone()
    report = mri.inspect(source, against=against, figure=figure, overwrite=overwrite)
    fields = {**report.as_json(), **held.original_size, "verified": True}
    return Outcome(f"{report}\n  checksums verified", fields)


def _verify_pack(source: Path, target: None, *, held: Held, against: Path | None) -> Outcome:
    """Its SHA-256 proves a pack whole, so only one that has none, or is compared, is decoded."""
    held.check(source)
    packed = dicom.Pack(source)
    if against:
        if names := [
            m.name for m in packed.members if not _holds(against / m.name, packed.read(m))
        ]:
            raise InputError(
                f"{source} holds files that {against} lacks or has changed: {', '.join(names)}"
            )
    elif not held.record:
        packed.verify()
    outcome = storing.describe_pack(packed, source)
    match = "\n  match  its files are in the folder given, byte for byte" if against else ""
    fields = {**outcome.fields, "matches": "original" if against else None, "verified": True}
    return Outcome(f"{outcome.text}{match}\n  checksums verified", fields)


def _holds(path: Path, blocks: Iterable[bytes]) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return all(file.read(len(block)) == block for block in blocks) and not file.read(1)


def _verify_copy(
    source: Path, target: None, *, held: Held, against: Path | None, with_markers: bool
) -> Outcome:
    held.check(source)
    if against and not against.is_file():
        raise InputError(f"{source} is missing from {against.parent}")
    if (
        against
        and sha256(source) != sha256(against)
        and not (with_markers and against.read_bytes() == ignoring_markers(source))
    ):
        raise InputError(f"{against} differs from its copy, {source}")
    return Outcome("", {**storing.describe_copy(source), "verified": True})
