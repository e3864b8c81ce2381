"""Where the output of each of a command's inputs goes."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from _appkit.errors import InputError
from _appkit.tree import absolute, common_folder, relative
from mri.formats.filenames import is_archive, names_folder, split_name

VERSION_CONTROL = ".git"  # with git-annex, it holds every scan a second time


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


@dataclass(frozen=True)
class Mirror:
    """The folder `root` has the tree of the folder `base`."""

    base: Path  # absolute
    root: Path

    @classmethod
    def of(cls, inputs: Sequence[Path], out: Path | None) -> "Mirror":
        """With no `out`, each output goes beside its input."""
        base = common_folder(inputs if out else inputs[:1])
        return cls(base, out or base)

    @cached_property
    def in_place(self) -> bool:
        return self._real_root == os.path.realpath(self.base)

    def name(self, path: Path) -> str:
        return relative(absolute(path), self.base)

    def place(self, path: Path) -> Path:
        """What stands for this input in the output."""
        return path if self.in_place else self.root / self.name(path)

    def skips(self, path: Path) -> bool:
        """Whether something that lies among the inputs is none of them."""
        return path.name == VERSION_CONTROL or (
            os.path.isdir(path) and os.path.realpath(path) == self._real_root  # noqa: PTH112
        )

    @cached_property
    def _real_root(self) -> str:
        return os.path.realpath(self.root)
