"""Settings for a process that runs a command, which a library must leave to its caller."""

import atexit
import gc
import io
import logging
import os
import sys

_ALLOCATIONS_PER_COLLECTION = 200_000


def prepare_process(*, quiet: bool) -> None:
    for name in ("accel", "_appkit.jit"):  # their notices, such as a first run's compilation
        log = logging.getLogger(name)
        log.setLevel(logging.WARNING if quiet else logging.INFO)
        log.handlers = [logging.StreamHandler()]
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # file names need not be valid text
    # Numba makes some 400,000 objects. Walking them as they load, and again at exit, would be a
    # quarter of a short command's time.
    gc.set_threshold(_ALLOCATIONS_PER_COLLECTION)
    atexit.register(gc.freeze)


def use_one_blas_thread() -> None:
    """For work on small matrices, where BLAS's idle threads would spin on the cores that ours need.

    Call it before NumPy loads. A user's own setting stands.
    """
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
