"""The line in a restored study's .bidsignore that keeps its markers from BIDS validators."""

import codecs
import os
from collections.abc import Iterable
from pathlib import Path

from mri.formats.filenames import DATASET_DESCRIPTION, MARKER_SUFFIX

BIDS_IGNORE = ".bidsignore"
_PATTERN = f"*{MARKER_SUFFIX}"
_ENCODINGS = {  # UTF-32's mark begins with UTF-16's
    codecs.BOM_UTF32_LE: "utf-32-le",
    codecs.BOM_UTF32_BE: "utf-32-be",
    codecs.BOM_UTF16_LE: "utf-16-le",
    codecs.BOM_UTF16_BE: "utf-16-be",
}


def lists_to_extend(files: Iterable[Path], marked: Iterable[Path]) -> list[Path]:
    """The .bidsignore, there or not, of each BIDS study that holds one of the `marked` files."""
    folders = {folder for path in marked for folder in path.parents}
    studies = (path.parent for path in files if path.name == DATASET_DESCRIPTION)
    return [study / BIDS_IGNORE for study in studies if study in folders]


def ignoring_markers(path: Path) -> bytes:
    """The list, which need not exist, with that line in its own encoding and line ending."""
    listed = path.read_bytes() if os.path.lexists(path) else b""
    encoding = _encoding(listed)
    text = listed.decode(encoding, "replace").removeprefix("\ufeff")
    if _PATTERN in map(str.strip, text.splitlines()):
        return listed
    end = next((end for end in ("\r\n", "\n", "\r") if end in text), "\n")
    start = end if text and not text.endswith(("\n", "\r")) else ""
    return listed + (start + _PATTERN + end).encode(encoding)


def _encoding(listed: bytes) -> str:
    for mark, encoding in _ENCODINGS.items():
        if listed.startswith(mark):
            return encoding
    if b"\0" in listed[:2]:
        return "utf-16-le" if listed[0] else "utf-16-be"
    return "utf-8"
