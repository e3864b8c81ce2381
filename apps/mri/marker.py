"""The .lossy.json that keeps a restored scan from being taken for an original."""

from __future__ import annotations

import json
import os
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from mri.filenames import existing_scan_files, marker_path

if TYPE_CHECKING:
    from mri.archive import Archive
    from mri.report import Report

_FIELDS = ("lossy", "note", "file", "archive", "voxels_crc32")
_ERROR_FIELDS = ("mode", "psnr", "rms_error", "max_error", "noise", "error_to_noise")
_UNREADABLE = (FileNotFoundError, ValueError, LookupError, TypeError)


def is_marked(scan: Path) -> bool:
    """An original scan.nii.gz shares the marker's name with a restored scan.nii beside it."""
    if not os.path.lexists(marker_path(scan)):
        return False
    try:
        restored = scan.with_name(_read(scan)["file"])
    except _UNREADABLE:
        return True
    return restored in existing_scan_files(scan) or not restored.exists()


def names_scan(scan: Path) -> bool:
    """Whether the marker beside `scan` was written for that very file."""
    try:
        return bool(_read(scan)["file"] == scan.name)
    except _UNREADABLE:
        return False


def is_edited(scan: Path) -> bool:
    """Whether a file in the place of the scan's marker holds more than a restore writes."""
    try:
        return not _read(scan).keys() <= {*_FIELDS, *_ERROR_FIELDS}
    except (*_UNREADABLE, AttributeError):
        return marker_path(scan).exists()


def marker_text(archive: Archive, report: Report) -> str:
    errors = _earlier_errors(archive) if report.lossless else report.as_json()
    marker = {
        "lossy": True,
        "note": "Restored from a lossy archive by mri-decompress. Not the original scan.",
        "file": Path(str(report.output)).name,
        "archive": archive.path.name,
        "voxels_crc32": archive.errors.decoded_checksum,
        **{key: errors.get(key) for key in _ERROR_FIELDS},
    }
    return json.dumps(marker, indent=2) + "\n"


def unmark(scan: Path, archive: Archive) -> None:
    """Remove the marker of a lossy scan that an exact one has just replaced."""
    with suppress(*_UNREADABLE):
        marker = _read(scan)
        replaced = marker["voxels_crc32"] != archive.errors.decoded_checksum
        if replaced and marker["file"] == scan.name:
            marker_path(scan).unlink()


def _earlier_errors(archive: Archive) -> dict[str, Any]:
    """What the marker beside an exact archive of a restored scan says, if it is still there."""
    with suppress(*_UNREADABLE):
        marker = _read(archive.path.with_name(archive.restored_name))
        if marker["voxels_crc32"] == archive.errors.decoded_checksum:
            return marker
    return {}


def _read(scan: Path) -> dict[str, Any]:
    if not os.path.lexists(path := marker_path(scan)):  # also where that name would be too long
        raise FileNotFoundError(path)
    return json.loads(path.read_bytes())
