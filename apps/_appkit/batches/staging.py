"""Outputs are made in a private folder, and take their places only once they are all whole."""

import errno
import os
import shutil
import tempfile
from collections.abc import Iterable
from pathlib import Path

from _appkit.access import Access
from _appkit.batches.lock import STAGES
from _appkit.outputs import atomic_output


class Stage:
    """Stands in for the folder that holds `target`. The caller holds the lock on `root`."""

    def __init__(self, target: Path, root: Path) -> None:
        (root / STAGES).mkdir(exist_ok=True)
        self.folder = Path(tempfile.mkdtemp(prefix="", dir=root / STAGES)).absolute()
        self.path, self._home = self.folder / target.name, target.parent

    def files(self) -> dict[Path, Path]:
        """Where each file is to go, and where it is."""
        staged = (at + os.sep + name for at, _, names in os.walk(self.folder) for name in names)
        return {Path(self.rename_in(path)): Path(path) for path in staged}

    def rename_in(self, text: str) -> str:
        """Text that names staged files, with the names that they are to have."""
        return text.replace(str(self.folder), str(self._home))

    def commit(self, access: Access, stale: Iterable[Path] = ()) -> None:
        """`stale` are earlier outputs, which go unless a new file takes their place."""
        files = self.files()
        for folder in sorted({path.parent for path in files}):
            access.make_folder(folder)
        # Longest names first: a scan's marker is there before the scan.
        for path in sorted(files, key=lambda path: -len(path.name)):
            access.restrict(files[path])
            _move(files[path], path)
        for path in set(stale) - files.keys():
            path.unlink(missing_ok=True)
        self.discard()

    def discard(self) -> None:
        shutil.rmtree(self.folder, ignore_errors=True)


def _move(staged: Path, path: Path) -> None:
    try:
        staged.replace(path)
    except OSError as error:
        if error.errno != errno.EXDEV:  # a link or a mount in the output leads to another disk
            raise OSError(error.errno, error.strerror, str(path)) from None
        with atomic_output(path, like=staged) as partial:
            shutil.copy2(staged, partial)
