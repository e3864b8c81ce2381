"""What the inputs of mri-decompress and mri-inspect should hold, and what they lack."""

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal, NamedTuple

from _appkit.batches.batch import replaced_notes
from _appkit.batches.journal import Journal
from _appkit.batches.records import Record
from _appkit.batches.stamps import sha256
from _appkit.errors import EXPECTED, InputError
from _appkit.outputs import STATE_FOLDER
from _appkit.tree import absolute, walk, walk_folders
from mri.formats import import_nibabel_alone
from mri.formats.dicom import is_pack
from mri.formats.filenames import (
    ARCHIVE_SUFFIX,
    DATASET_DESCRIPTION,
    has_scan_name,
    is_archive,
    is_pair,
)
from mri.formats.placeholders import check_fetched
from mri.study.manifest import (
    INDEXES,
    MANIFEST,
    SUMS,
    Reading,
    enclosing_study,
    is_indexed,
    read_indexes,
)
from mri.study.storing import COPY

UNLISTABLE = "the folder {} cannot be listed; check its permissions"
NEVER_ARCHIVED = "{} was never archived; run mri-compress on the original again, which says why"


class Peek(NamedTuple):
    name: str  # of what an archive restores; "." for the files of a pack
    is_marked: bool  # its scan gets a .lossy.json


@dataclass(frozen=True)
class Held:
    """A file in an archived study."""

    path: Path
    kind: Literal["scan", "dicom", "copy"]
    record: Record | None = None  # from the manifest

    @property
    def times(self) -> list[int]:
        """When the original's files were last changed, in ns: a pair's header, then its image."""
        return [stamp.mtime_ns for stamp in self.record.stamps.values()] if self.record else []

    @property
    def original_size(self) -> dict[str, int]:
        """As a field of its report, where the manifest has it."""
        size = self.record.fields.get("input_bytes") if self.record else None
        return {"input_bytes": size} if size else {}

    def restores_to(self) -> Peek:
        source = Path(self.record.source if self.record else self.path.name)
        if self.kind == "copy":
            return Peek(source.name, False)
        found = peek(self.path)
        is_named = self.kind == "scan" and self.record and has_scan_name(source)
        return found._replace(name=source.name) if is_named else found

    def check(self, path: Path) -> None:
        """Raise unless the file, by a path that a worker can open, is what the manifest lists."""
        if self.record and sha256(path) != self.record.outputs[self.record.target]:
            check_fetched(path)
            raise InputError(f"{path} was edited or damaged: its SHA-256 is not the one listed")


@dataclass
class Holdings:
    files: list[Held] = field(default_factory=list)
    folders: dict[Path, int | None] = field(default_factory=dict)  # with the original's times
    faults: dict[Path, str] = field(default_factory=dict)  # indexes and files that are not there
    extras: dict[Path, str] = field(default_factory=dict)
    studies: list[Path] = field(default_factory=list)  # the folders that a manifest covers
    notes: list[str] = field(default_factory=list)


def peek(path: Path) -> Peek:
    if is_pack(path):
        return Peek(".", False)
    import_nibabel_alone()
    from mri.archive import Archive

    try:
        archive = Archive(path)
    except EXPECTED:  # its job will say what is wrong
        return Peek(f"{path.stem}.nii", False)
    return Peek(archive.restored_name, not archive.holds_original)


def survey(
    inputs: Sequence[Path], skip: Callable[[Path], bool], *, needs_proof: bool = False
) -> Holdings:
    """A folder may be an archived study, lie in one, hold several, or have no manifest at all.

    With `needs_proof`, one that could be a study without its indexes is taken for that.
    """
    holdings = Holdings()
    for given in inputs:
        if not given.is_dir():
            holdings.files.append(Held(given, "dicom" if is_pack(given) else "scan"))
        elif is_indexed(given):
            _add_study(holdings, given, read_indexes(given), "", skip)
        elif not _add_part_of_study(holdings, given, skip):
            _add_loose(holdings, given, skip, needs_proof)
    first = {absolute(held.path): held for held in reversed(holdings.files)}
    holdings.files = [held for held in holdings.files if first[absolute(held.path)] is held]
    if not (holdings.studies or holdings.faults or any(h.kind != "copy" for h in holdings.files)):
        raise InputError(f"there is no {ARCHIVE_SUFFIX} archive in {inputs[0]}")
    return holdings


def _add_part_of_study(holdings: Holdings, folder: Path, skip: Callable[[Path], bool]) -> bool:
    if study := enclosing_study(absolute(folder)):
        reading, name = read_indexes(study), os.path.relpath(folder, study)
        if name in reading.manifest.folders:
            _add_study(holdings, folder, reading, f"{name}/", skip)
            return True
    return False


def _add_study(
    holdings: Holdings, folder: Path, reading: Reading, prefix: str, skip: Callable[[Path], bool]
) -> None:
    """`prefix` is how the manifest's names begin that lie in `folder`."""
    manifest = reading.manifest

    def within(names: Sequence[str]) -> dict[str, Path]:
        return {n: folder / n[len(prefix) :] for n in names if f"{n}/".startswith(prefix)}

    listed = within(list(manifest.files))
    holdings.studies.append(folder)
    holdings.folders |= {p: manifest.folders[n] for n, p in within(list(manifest.folders)).items()}
    holdings.faults |= {folder / name: fault for name, fault in reading.faults.items()}
    for path in within(manifest.missing).values():
        holdings.faults[path] = NEVER_ARCHIVED.format(path)
    for name, path in listed.items():
        if os.path.lexists(path):
            record = manifest.files[name]
            is_copy = record.fields.get("mode") == COPY
            holdings.files.append(Held(path, "copy" if is_copy else _kind(path), record))
        else:
            holdings.faults[path] = f"{path} is missing"
    known = {*listed.values(), *(folder / name for name in INDEXES if not prefix)}
    journalled = {folder / name for name in Journal(folder).read()}
    for path in walk(folder, skip):
        if path.is_dir():
            holdings.faults[path] = UNLISTABLE.format(path)
        elif path not in known:
            holdings.extras[path] = (
                f"{path} is not in the manifest yet; run the unfinished mri-compress again"
                if path in journalled
                else f"{path} is extra: the manifest does not list it"
            )
    scans = [manifest.files[name] for name, path in listed.items() if is_archive(path)]
    sealed = sum(
        not (r.content and (r.source != r.target or r.fields["mode"] == COPY)) for r in scans
    )
    if sealed and MANIFEST in reading.sound:
        holdings.notes.append(
            f"{folder} gained its manifest without the originals of {sealed:,} of its scans, "
            "so what it had lost before then would not show"
        )
    holdings.notes += replaced_notes(folder)


def _add_loose(
    holdings: Holdings, folder: Path, skip: Callable[[Path], bool], needs_proof: bool
) -> None:
    def skip_studies(path: Path) -> bool:
        if not skip(path) and os.access(path, os.X_OK) and path.is_dir() and is_indexed(path):
            _add_study(holdings, path, read_indexes(path), "", skip)
            return True
        return skip(path)

    loose, places = [], []
    for place, files in walk_folders(folder, skip_studies):
        if files is None:
            holdings.faults[place] = UNLISTABLE.format(place)
        else:
            holdings.folders[place] = None
            places.append(place)
            loose += [Held(path, _kind(path)) for path in files]
    holdings.files += loose
    marks = (DATASET_DESCRIPTION, STATE_FOLDER)  # of a study's top
    tops = [place for place in places if any(os.path.lexists(place / name) for name in marks)]
    lost = _without_indexes(tops, loose) or _without_indexes([folder] * needs_proof, loose)
    for study in lost:
        holdings.faults[study / MANIFEST] = (
            f"{study} has no {MANIFEST} or {SUMS}, so a missing file would not show; put them "
            f"back, or accept it as it is with `mri-compress {study}`"
        )
    if loose and not lost:
        holdings.notes.append(
            f"{folder} has no manifest, so its completeness is unproven; "
            f"`mri-compress {folder}` gives it one"
        )
    holdings.notes += replaced_notes(folder)


def _without_indexes(tops: Sequence[Path], loose: Sequence[Held]) -> list[Path]:
    """0.2.0 wrote no manifest. Since then a study has one, and any other batch has a journal.

    So a folder with neither, that holds an archive of a later release and no scans, has lost them
    unless its archives were made one by one.
    """
    below: dict[Path, list[Held]] = {top: [] for top in tops}
    for held in loose:
        for top in [folder for folder in held.path.parents if folder in below][-1:]:
            below[top].append(held)

    def needs_manifest(held: Held) -> bool:
        journals = (Journal(folder).path for folder in absolute(held.path).parents)
        return held.kind != "copy" and not any(map(os.path.lexists, journals)) and _is_later(held)

    return [
        top
        for top, files in below.items()
        if not any(has_scan_name(held.path) and not is_pair(held.path) for held in files)
        and any(map(needs_manifest, files))
    ]


def _is_later(held: Held) -> bool:
    """Whether an archive is in a format that 0.2.0 did not write."""
    import_nibabel_alone()
    from mri.archive import Archive

    try:
        return held.kind == "dicom" or Archive(held.path).version > 1
    except EXPECTED:  # its job will say what is wrong
        return False


def _kind(path: Path) -> Literal["scan", "dicom", "copy"]:
    return "scan" if is_archive(path) else "dicom" if is_pack(path) else "copy"
