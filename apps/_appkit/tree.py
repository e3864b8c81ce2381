"""The files under a folder that a batch takes as input."""

import os
from collections.abc import Callable, Iterator
from pathlib import Path

from _appkit.journal import STATE_FOLDER
from _appkit.outputs import PARTIAL_PREFIX


def absolute(path: Path) -> Path:
    """Without any `..`, but with links left as they are named."""
    return Path(os.path.normpath(path.absolute()))


def walk(folder: Path, skip: Callable[[Path], bool] = lambda path: False) -> Iterator[Path]:
    """Every file below a folder, in order, following links but never round a loop.

    A link with no content and a folder that cannot be listed are yielded too, so that opening
    them reports them. What batches keep for themselves is left out, as is what `skip` names.
    """
    return _walk(folder, skip, frozenset())


def _walk(folder: Path, skip: Callable[[Path], bool], above: frozenset[Path]) -> Iterator[Path]:
    real = folder.resolve()
    if real in above:
        return
    if not os.access(folder, os.R_OK | os.X_OK):
        yield folder
        return
    for path in sorted(folder.iterdir()):
        if path.name == STATE_FOLDER or path.name.startswith(PARTIAL_PREFIX) or skip(path):
            continue
        if path.is_dir():
            yield from _walk(path, skip, above | {real})
        else:
            yield path
