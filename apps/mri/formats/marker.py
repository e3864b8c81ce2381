"""The .lossy.json that keeps a restored scan from being taken for an original."""

import json
import os
from contextlib import suppress
from pathlib import Path
from typing import Any

from mri.formats.filenames import existing_scan_files, marker_path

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


def marker_text(scan: Path, archive: Path, checksum: int, errors: dict[str, Any]) -> str:
    marker = {
        "lossy": True,
        "note": "Restored from a lossy archive by mri-decompress. Not the original scan.",
        "file": scan.name,
        "archive": archive.name,
        "voxels_crc32": checksum,
        **{key: errors.get(key) for key in _ERROR_FIELDS},
    }
    return json.dumps(marker, indent=2) + "\n"


def unmark(scan: Path, checksum: int) -> None:
    """Remove the marker of a lossy scan that an exact one, with this checksum, has replaced."""
    with suppress(*_UNREADABLE):
        marker = _read(scan)
        replaced = marker["voxels_crc32"] != checksum
        if replaced and marker["file"] == scan.name:
            marker_path(scan).unlink()


def marked_errors(scan: Path, checksum: int) -> dict[str, Any]:
    """What the marker of the scan with this checksum says, if it is still there."""
    with suppress(*_UNREADABLE):
        marker = _read(scan)
        if marker["voxels_crc32"] == checksum:
            return marker
    return {}


def _read(scan: Path) -> dict[str, Any]:
    if not os.path.lexists(path := marker_path(scan)):  # also where that name would be too long
        raise FileNotFoundError(path)
    return json.loads(path.read_bytes())
