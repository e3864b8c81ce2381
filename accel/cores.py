"""How many threads this process should run."""

import os

THREADS_VARIABLE = "RHOSVD_THREADS"


def core_count() -> int:
    """The cores that this process may use, or fewer if `RHOSVD_THREADS` says so."""
    if limit := os.environ.get(THREADS_VARIABLE):
        if not limit.strip().isdecimal():
            raise ValueError(f"{THREADS_VARIABLE} must be a whole number, not {limit!r}")
        return max(1, int(limit))
    if hasattr(os, "sched_getaffinity"):  # only Linux has it
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1
