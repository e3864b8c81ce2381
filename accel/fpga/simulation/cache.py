"""Files that take long to build, kept in the user's cache folder."""

import fcntl
import hashlib
import logging
import platform
import tempfile
from collections.abc import Callable, Iterable
from pathlib import Path

from accel.errors import DeviceError


def cached_file(
    name: str, key: Iterable[str], build: Callable[[Path], object], notice: str
) -> Path:
    """The file that `build(path)` writes, built once for each key, with `notice` in the log.

    `build` has the path's folder to itself. Other threads and processes wait for it, and the
    finished file is renamed into the cache, so none sees a part of one.
    """
    from platformdirs import user_cache_path  # of an extra, which the HLS export does not need

    digest = hashlib.sha256("\0".join([platform.machine(), *key]).encode()).hexdigest()[:24]
    path = user_cache_path("rhosvd") / f"{digest}-{name}"
    if path.exists():
        return path
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        lock = path.with_suffix(".lock").open("w")
    except OSError as error:
        raise DeviceError(
            f"cannot keep {name} in {path.parent}: {error.strerror}; "
            "set XDG_CACHE_HOME to a folder that you can write"
        ) from error
    logging.getLogger(__name__).info("%s; later runs reuse it", notice)
    with lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not path.exists():
            with tempfile.TemporaryDirectory(dir=path.parent) as folder:
                build(Path(folder, name))
                Path(folder, name).replace(path)
    return path
