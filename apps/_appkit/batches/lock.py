"""One run at a time in an output folder."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from _appkit.errors import InputError
from _appkit.outputs import STATE_FOLDER

STAGES = Path(STATE_FOLDER, "partial")  # what is not whole yet; only the lock's holder writes there


@contextmanager
def hold(folder: Path) -> Iterator[None]:
    """The system frees the lock of a killed run. Its unfinished files are removed here."""
    from filelock import FileLock, Timeout

    state = folder / STATE_FOLDER
    state.mkdir(parents=True, exist_ok=True)
    try:
        lock = FileLock(state / "lock").acquire(timeout=0)
    except Timeout:
        raise InputError(f"another run is writing to {folder}; wait for it to end") from None
    with lock:
        shutil.rmtree(folder / STAGES, ignore_errors=True)
        try:
            yield
        finally:
            shutil.rmtree(folder / STAGES, ignore_errors=True)
            with suppress(OSError):
                (state / "lock").unlink()
                state.rmdir()
