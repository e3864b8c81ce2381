"""The files that a command's inputs stand for, and where each one's output goes."""

import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from _appkit.errors import InputError
from _appkit.tree import absolute, walk
from mri.filenames import is_archive, names_folder, split_name

_VERSION_CONTROL = ".git"  # with git-annex, it holds every scan a second time


@dataclass(frozen=True)
class Entry:
    source: Path
    folder: Path  # for its output
    found: bool  # in a folder, and not named by the user

    @property
    def in_place(self) -> bool:
        return self.folder.resolve() == self.source.parent.resolve()


def is_batch(inputs: Sequence[Path]) -> bool:
    return len(inputs) > 1 or inputs[0].is_dir()


def single_output(inputs: Sequence[Path], output: str | None) -> Path | None:
    """The output, if it names a file. Several inputs need a folder."""
    if output is None:
        return None
    path = Path(output)
    if not is_batch(inputs):
        is_folder = path.is_dir() if path.exists() else not path.suffix
        return None if is_folder or names_folder(output) else path
    if not path.is_dir() and (path.exists() or split_name(path)[1] or is_archive(path)):
        raise InputError(f"several outputs cannot all be {path}; name a folder")
    return None


def entries(inputs: Sequence[Path], out: Path | None, *, skip_out: bool = True) -> Iterator[Entry]:
    """`out` mirrors the tree below the deepest folder that holds all the inputs."""
    base = common_folder(inputs)
    skipped = out.resolve() if out and skip_out else None

    def skip(path: Path) -> bool:
        return path.name == _VERSION_CONTROL or (path.is_dir() and path.resolve() == skipped)

    seen = set()
    for given in inputs:
        found = given.is_dir()
        for source in walk(given, skip) if found else [given]:
            if (location := absolute(source)) not in seen:
                seen.add(location)
                folder = out / location.parent.relative_to(base) if out else source.parent
                yield Entry(source, folder, found)


def common_folder(inputs: Sequence[Path]) -> Path:
    return Path(os.path.commonpath([absolute(p if p.is_dir() else p.parent) for p in inputs]))


def mirrored_folders(listed: Iterable[Entry], out: Path) -> dict[Path, Path]:
    """Each output folder that stands for an input folder, with that folder."""
    folders: dict[Path, Path] = {}
    for entry in listed:
        depth = len(entry.folder.relative_to(out).parts) + 1 if entry.found else 0
        mirrors = [entry.folder, *entry.folder.parents][:depth]
        folders.update(zip(mirrors, absolute(entry.source).parents, strict=False))
    return folders
