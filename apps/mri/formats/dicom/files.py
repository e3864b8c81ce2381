"""Which files are DICOM or packs, and the hash by which a pack knows its files."""

import hashlib
import os
from collections.abc import Iterable
from pathlib import Path

from _appkit.batches import stamps

PACK_SUFFIX = ".tkd"
PACK_NAME = f"dicom{PACK_SUFFIX}"

_PREAMBLE = 128  # bytes before "DICM"
_FIRST_GROUPS = (b"\2\0", b"\x08\0", b"\0\x08")  # of a file with no preamble, in either byte order
_UID_ROOT = b"1.2.840.10008."  # of the standard's own UIDs, one of which says what the file is
_SNIFFED = 1024  # bytes


def is_dicom(path: Path) -> bool:
    """By content, since scanners give their files any suffix or none."""
    if not path.is_file() or not os.access(path, os.R_OK):
        return False
    with path.open("rb") as file:
        start = file.read(_SNIFFED)
    bare = start.startswith(_FIRST_GROUPS) and _UID_ROOT in start
    return bare or start.startswith(b"DICM", _PREAMBLE)


def is_pack(path: Path) -> bool:
    """macOS leaves a ._dicom.tkd beside dicom.tkd on other file systems."""
    return path.suffix.lower() == PACK_SUFFIX and not path.name.startswith("._")


def digest(files: Iterable[Path]) -> str:
    """What `Pack.digest` is for a pack of these files, in any order."""
    return combine({path.name: bytes.fromhex(stamps.sha256(path)) for path in files})


def sha256(blocks: Iterable[bytes]) -> bytes:
    running = hashlib.sha256()
    for block in blocks:
        running.update(block)
    return running.digest()


def combine(hashes: dict[str, bytes]) -> str:
    """One hash of files' names and hashes."""
    return sha256(sorted(os.fsencode(name) + b"\0" + each for name, each in hashes.items())).hex()
