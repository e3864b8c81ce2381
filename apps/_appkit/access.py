"""Who may read an output: nobody who cannot read its sources."""

import os
import stat
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

_OWNER, _GROUP, _OTHERS = stat.S_IRWXU, stat.S_IRWXG, stat.S_IRWXO


@dataclass(frozen=True)
class Access:
    """The widest permissions that an output may have, written as a folder's."""

    mode: int = 0o777
    group: int | None = None  # whom the group's bits are for, where they give more than others'

    @classmethod
    def of(cls, sources: Iterable[Path]) -> "Access":
        """What all the sources allow. One that is not there forbids nothing."""
        mode, groups = 0o777, set()
        for source in sources:
            with suppress(OSError):
                status = source.stat()
                mode &= (allowed := _as_folder(status.st_mode))
                if allowed != _without_group(allowed):
                    groups.add(status.st_gid)
        if len(groups) != 1 or mode == _without_group(mode):
            return cls(_without_group(mode))
        return cls(mode, groups.pop())

    @property
    def file_mode(self) -> int:
        """To create a file with. Only `restrict` gives it the right group."""
        return self.mode & 0o666

    def restrict(self, path: Path) -> None:
        """Take from a file or folder what its sources do not allow, and give it their group."""
        status, allowed = path.stat(), self.mode
        if self.group not in (None, status.st_gid):
            try:
                os.chown(path, -1, self.group)
            except OSError:  # we are no member of it
                allowed = _without_group(allowed)
        if excess := status.st_mode & 0o777 & ~allowed:
            with suppress(PermissionError):  # FAT and SMB mounts fix the permissions of all files
                path.chmod(stat.S_IMODE(status.st_mode) & ~excess)

    def make_folder(self, path: Path) -> None:
        """One that exists is left as it is."""
        if not path.is_dir():
            path.mkdir(self.mode, parents=True, exist_ok=True)
            self.restrict(path)


def mirror_folder(folder: Path, source: Path) -> None:
    """Make a folder like its source, and any that is missing above it like the source's parent."""
    if not folder.is_dir():
        mirror_folder(folder.parent, source.parent)
        Access.of([source]).make_folder(folder)


def _as_folder(mode: int) -> int:
    if stat.S_ISDIR(mode):  # without x, nothing in it can be read
        return mode & (mode & 0o111) * 7 | _OWNER
    return mode & 0o777 | (mode & 0o444) >> 2 | _OWNER


def _without_group(mode: int) -> int:
    """With only what is given to both the group and others, so that the group does not matter."""
    shared = mode & (mode & _GROUP) >> 3 & _OTHERS
    return mode & _OWNER | shared << 3 | shared
