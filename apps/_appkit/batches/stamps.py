"""Files by their content, so that a tree may be moved or copied between runs."""

import hashlib
import json
import os
import stat
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import NamedTuple

from _appkit.errors import InputError

UNREADABLE = "unreadable"  # in place of the SHA-256 of a folder, a broken link and the like
_BLOCK = 1 << 20
# Opening a pipe would otherwise wait for ever.
_READ = os.O_RDONLY | getattr(os, "O_NONBLOCK", 0) | getattr(os, "O_BINARY", 0)
_HEADER = 1 << 14  # bytes at a recording's start, where a recorder fills in lengths as it closes


class Stamp(NamedTuple):
    size: int
    sha256: str
    mtime_ns: int
    ctime_ns: int = 0
    body: str = ""  # of a file that may grow: the SHA-256 of what follows its header

    def is_current(self, status: os.stat_result) -> bool:
        """Whether nothing has touched the file. No program can set ctime back."""
        ours = self.size, self.mtime_ns, self.ctime_ns
        return ours == (status.st_size, status.st_mtime_ns, status.st_ctime_ns)


def sha256(path: Path | str, start: int = 0, end: int | None = None) -> str:
    """Without Python's paths and files, which would take most of the time for a small mask."""
    file = os.open(path, _READ)
    try:
        status = os.fstat(file)
        if not stat.S_ISREG(status.st_mode):
            raise InputError(f"{path} is not a regular file")
        hashed = hashlib.sha256()
        left = (status.st_size if end is None else end) - (start and os.lseek(file, start, 0))
        while left > 0 and (block := os.read(file, min(left, _BLOCK))):
            hashed.update(block)
            left -= len(block)
        return hashed.hexdigest()
    finally:
        os.close(file)


def hash_existing(root: Path, names: Iterable[str]) -> dict[str, str]:
    """The SHA-256 of each of these files that is there."""
    found, folder = {}, os.fspath(root)
    for name in names:
        path = os.path.join(folder, name)  # noqa: PTH118
        try:
            found[name] = sha256(path)
        except (InputError, OSError):
            if os.path.lexists(path):
                found[name] = UNREADABLE
    return found


def stamp_files(
    files: Mapping[str, Path], known: Mapping[str, Stamp], *, grows: bool = False
) -> dict[str, Stamp]:
    """Reads only the files that were touched since `known` was taken."""
    stamps = {}
    for name, path in files.items():
        status = path.stat()
        if name in known and known[name].is_current(status):
            stamps[name] = known[name]
        else:
            size = status.st_size
            body = _body(path, size) if grows else ""
            digest = sha256(path, end=_header(size) if grows else size)
            if grows:  # of both parts, so that a long recording is read only once
                digest = hashlib.sha256((digest + body).encode()).hexdigest()
            times = status.st_mtime_ns, status.st_ctime_ns
            stamps[name] = Stamp(size, digest, *times, body)
    return stamps


def content_digest(stamps: Mapping[str, Stamp]) -> str:
    """One SHA-256 of the names and contents of some files."""
    listed = sorted((name, stamp.sha256) for name, stamp in stamps.items())
    return hashlib.sha256(json.dumps(listed).encode()).hexdigest()


def has_only_grown(
    old: Mapping[str, Stamp], new: Mapping[str, Stamp], files: Mapping[str, Path]
) -> bool:
    """Whether every old file is still there, as it was or with more at its end."""

    def holds(name: str, stamp: Stamp) -> bool:
        longer = new[name].size > stamp.size
        return new[name].sha256 == stamp.sha256 or (
            longer and _body(files[name], stamp.size) == stamp.body
        )

    return bool(old) and all(name in new and holds(name, stamp) for name, stamp in old.items())


def _body(path: Path, size: int) -> str:
    return sha256(path, _header(size), size)


def _header(size: int) -> int:
    return min(size // 2, _HEADER)
