"""What the inputs of mri-compress hold: scans, folders of DICOM files, and other files."""

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from _appkit.errors import EXPECTED
from _appkit.tree import absolute, walk_folders
from mri.filenames import existing_scan_files, has_scan_name, is_pair
from mri.formats.dicom import is_dicom
from mri.study.mirror import VERSION_CONTROL, Mirror


@dataclass
class Contents:
    scans: list[Path] = field(default_factory=list)  # a pair goes by its header
    series: dict[Path, list[Path]] = field(default_factory=dict)  # a folder's DICOM files
    others: list[Path] = field(default_factory=list)
    folders: list[Path] = field(default_factory=list)
    unlisted: list[Path] = field(default_factory=list)  # folders that cannot be read
    skipped: list[Path] = field(default_factory=list)  # of version control


def list_contents(
    inputs: Sequence[Path], mirror: Mirror, is_copied: Callable[[Path], bool] = lambda path: False
) -> Contents:
    """A file that the user names is a scan. `is_copied` keeps a DICOM file out of its series."""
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
        elif is_dicom(path) and not is_copied(path):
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
