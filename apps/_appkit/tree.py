"""The files under a folder that a batch takes as input."""

import os
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

from _appkit.outputs import STATE_FOLDER, is_partial


def absolute(path: Path) -> Path:
    """Without any `..`, but with links left as they are named."""
    path = path.absolute()
    return Path(os.path.normpath(path)) if ".." in path.parts else path


def relative(path: Path, folder: Path) -> str:
    """As `os.path.relpath`, and many times faster for a path that is spelled as in `folder`."""
    text, prefix = str(path), f"{folder}{os.sep}"
    is_below = text.startswith(prefix) and ".." not in text
    return text[len(prefix) :] if is_below else os.path.relpath(text, folder)


def common_folder(inputs: Iterable[Path]) -> Path:
    """The deepest folder that is or holds every input. A batch's output mirrors it."""
    return Path(os.path.commonpath([absolute(p if p.is_dir() else p.parent) for p in inputs]))


def walk(folder: Path, skip: Callable[[Path], bool] = lambda path: False) -> Iterator[Path]:
    """Every file below a folder, in order, following links but never round a loop.

    A link with no content and a folder that cannot be listed are yielded too, so that opening
    them reports them. What batches keep for themselves is left out, as is what `skip` names.
    """
    for place, files in walk_folders(folder, skip):
        yield from [place] if files is None else files


def walk_folders(
    folder: Path, skip: Callable[[Path], bool] = lambda path: False, above: tuple[Path, ...] = ()
) -> Iterator[tuple[Path, list[Path] | None]]:
    """As `walk`, but each folder with its own files, or with None if it cannot be listed."""
    real = folder.resolve()
    if real in above:
        return
    if not os.access(folder, os.R_OK | os.X_OK):
        yield folder, None
        return
    files: list[Path] = []
    folders: list[Path] = []
    for path in sorted(folder.iterdir(), key=lambda path: path.name):
        if not (path.name == STATE_FOLDER or is_partial(path) or skip(path)):
            (folders if os.path.isdir(path) else files).append(path)  # noqa: PTH112, never raises
    yield folder, files
    for path in folders:
        yield from walk_folders(path, skip, (*above, real))
