"""Output files that are whole or absent, and never take the place of an input."""

import hashlib
import os
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from _appkit.access import Access
from _appkit.errors import InputError

PARTIAL_PREFIX = ".partial-"
_PARTIAL = re.compile(re.escape(PARTIAL_PREFIX) + "[0-9a-f]{16}-[0-9]")
STATE_FOLDER = ".rhosvd"  # in an output folder: what runs keep for themselves


def check_output(path: Path, *, overwrite: bool, sources: Iterable[Path] = ()) -> None:
    """Refuse an output that is a source, a link to one, or in the way."""
    for source in sources:
        if path.exists() and source.exists() and path.samefile(source):
            raise InputError(f"the output {path} is the input {source}; choose another output")
    if path.is_dir():
        raise InputError(f"the output {path} is a folder; name a file")
    if path.exists() and not path.is_file():
        raise InputError(f"the output {path} is not a regular file; name a file")
    if os.path.lexists(path) and not overwrite:
        raise InputError(f"{path} exists; pass --overwrite to replace it")


def partial_path(path: Path) -> Path:
    """Where this process writes `path` until it is whole: hidden, beside it, same last suffix."""
    return path.with_name(f"{_partial_prefix(path)}{os.getpid()}{path.suffix}")


def is_partial(path: Path) -> bool:
    return _PARTIAL.match(path.name) is not None


def discard_partials(path: Path) -> None:
    """Remove what killed processes left of `path`."""
    for leftover in path.parent.glob(f"{_partial_prefix(path)}*"):
        leftover.unlink(missing_ok=True)


def _partial_prefix(path: Path) -> str:
    # A digest, since the name itself may already be as long as the file system allows.
    return f"{PARTIAL_PREFIX}{hashlib.sha256(os.fsencode(path.name)).hexdigest()[:16]}-"


def flush(path: Path) -> None:
    """Wait until a file is on the disk."""
    with path.open("rb+") as written:
        os.fsync(written.fileno())


@contextmanager
def atomic_output(path: Path, *, like: Path | Iterable[Path] | None = None) -> Iterator[Path]:
    """Yield a path to write to. It becomes `path` on success, and is removed on failure.

    Nobody may read it who may not read `like`, which is one source or several.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = partial_path(path)
    try:
        if like is not None:
            access = Access.of([like] if isinstance(like, Path) else like)
            partial.touch(access.file_mode)
            access.restrict(partial)
        yield partial
        flush(partial)
        partial.replace(path)
    except OSError as error:
        if error.strerror and error.filename in (None, partial, str(partial)):
            error.filename = str(path)
        raise
    finally:
        partial.unlink(missing_ok=True)
