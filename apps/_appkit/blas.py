"""One BLAS thread for the length of a call, in a process that is not ours."""

import os
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cache
from typing import Any

_lock, _limit, _callers = threading.Lock(), ExitStack(), 0


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """For threads that work on small matrices. BLAS's own would spin, and take 2.5 times as long.

    The limit is the whole process's, so the last caller to leave lifts it. A user's setting stands.
    """
    global _callers
    with _lock:
        if not _callers and "OPENBLAS_NUM_THREADS" not in os.environ:
            _limit.enter_context(_libraries().limit(limits=1, user_api="blas"))
        _callers += 1
    try:
        yield
    finally:
        with _lock:
            _callers -= 1
            if not _callers:
                _limit.close()


@cache
def _libraries() -> Any:
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController()
