"""What the inputs of mri-compress hold: scans, folders of DICOM files, and other files."""

import os
from collections.abc import Container, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

from _appkit.errors import EXPECTED
from _appkit.tree import absolute, walk_folders
from mri.formats import dicom
from mri.formats.dicom import PACK_NAME, is_dicom
from mri.formats.filenames import existing_scan_files, has_scan_name, is_pair
from mri.study.mirror import VERSION_CONTROL, Mirror


@dataclass
class Contents:
    scans: list[Path] = field(default_factory=list)  # a pair goes by its header
    series: dict[Path, list[Path]] = field(default_factory=dict)  # a folder's DICOM files
    others: list[Path] = field(default_factory=list)
    folders: list[Path] = field(default_factory=list)
    unlisted: list[Path] = field(default_factory=list)  # folders that cannot be read
    skipped: list[Path] = field(default_factory=list)  # of version control


def list_contents(inputs: Sequence[Path], mirror: Mirror) -> Contents:
    """A file that the user names is a scan."""
    contents, named, seen = Contents(), set(inputs), set()

    def is_new(path: Path) -> bool:
        known = (location := absolute(path)) in seen
        seen.add(location)
        return not known

    def skip(path: Path) -> bool:
        if path.name == VERSION_CONTROL:
            contents.skipped.append(path)
        return mirror.skips(path)

    def add(path: Path, *, found: bool) -> None:
        if not found or _is_scan(path):
            header = existing_scan_files(path)[0]
            if path == header or not (header.exists() and (found or header in named)):
                contents.scans.append(path)
        elif is_dicom(path):
            contents.series.setdefault(path.parent, []).append(path)
        else:
            contents.others.append(path)

    for given in filter(Path.is_dir, inputs):
        for folder, files in walk_folders(given, skip):
            if is_new(folder):
                (contents.unlisted if files is None else contents.folders).append(folder)
                for path in filter(is_new, files or ()):
                    add(path, found=True)
    for given in inputs:
        if not given.is_dir() and is_new(given):
            add(given, found=False)
    return contents


def keep_as_stored(contents: Contents, mirror: Mirror, stored: Container[str]) -> None:
    """A file that was copied or packed stays so, whatever it now holds, lest it be held twice."""

    @cache
    def members(folder: Path) -> set[str]:
        if mirror.name(folder / PACK_NAME) in stored:
            with suppress(*EXPECTED):  # it is reported later
                return {each.name for each in dicom.Pack(mirror.place(folder / PACK_NAME)).members}
        return set()

    files = [(path, True) for series in contents.series.values() for path in series]
    files += [(path, False) for path in contents.others]
    contents.series, contents.others = {}, []
    for path, looks_like_dicom in files:
        if mirror.name(path) not in stored and (
            looks_like_dicom or path.name in members(path.parent)
        ):
            contents.series.setdefault(path.parent, []).append(path)
        else:
            contents.others.append(path)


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
