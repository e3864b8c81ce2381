"""Where a batch's tasks run: here, in a process for each core, or on a Dask cluster.

Each runner yields `(index, result)` as tasks end. A task whose process died gives an exception
as its result.
"""

import multiprocessing
import os
import signal
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ProcessPoolExecutor, wait
from concurrent.futures.process import BrokenProcessPool
from typing import Any

from _appkit.errors import InputError
from _appkit.process import prepare_process
from accel.cores import THREADS_VARIABLE, core_count

Task = Callable[[], Any]
Results = Iterator[tuple[int, Any]]

_CONNECT_SECONDS = 10
_THREAD_VARIABLES = (
    THREADS_VARIABLE,
    "MKL_NUM_THREADS",
    "OMP_NUM_THREADS",
    "OPENBLAS_NUM_THREADS",
    "OPENCV_FOR_THREADS_NUM",
    "VECLIB_MAXIMUM_THREADS",
)


def in_turn(tasks: Sequence[Task]) -> Results:
    return enumerate(task() for task in tasks)


def in_processes(tasks: Sequence[Task], *, quiet: bool) -> Results:
    """Each worker is a pool of its own, so that a crash costs one task and no more."""
    count = min(core_count(), len(tasks))
    if count <= 1:
        yield from in_turn(tasks)
        return
    threads = core_count() // count
    waiting = iter(enumerate(tasks))
    running: dict[Future[Any], tuple[int, ProcessPoolExecutor]] = {}

    def feed(worker: ProcessPoolExecutor | None) -> None:
        if (item := next(waiting, None)) is not None:
            context = multiprocessing.get_context("spawn")
            worker = worker or ProcessPoolExecutor(1, context, _prepare_worker, (threads, quiet))
            running[worker.submit(_interruptible, item[1])] = item[0], worker
        elif worker:
            worker.shutdown(wait=False)

    try:
        for _ in range(count):
            feed(None)
        while running:
            for future in wait(running, return_when=FIRST_COMPLETED).done:
                index, worker = running.pop(future)
                died = isinstance(future.exception(), BrokenProcessPool)
                feed(None if died else worker)
                reason = InputError("its process was killed, perhaps for lack of memory")
                yield index, reason if died else future.result()
    finally:
        for _, worker in running.values():
            worker.shutdown()


def _prepare_worker(threads: int, quiet: bool) -> None:
    os.environ.update(dict.fromkeys(_THREAD_VARIABLES, str(threads)))
    prepare_process(quiet=quiet)
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=_exit_with_parent, daemon=True).start()


def _interruptible(task: Task) -> Any:
    """Ctrl-C stops a task, which then tidies up, but prints no traceback from an idle worker."""
    signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        return task()
    finally:
        signal.signal(signal.SIGINT, signal.SIG_IGN)


def _exit_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)


def on_cluster(tasks: Sequence[Task], address: str, *, quiet: bool) -> Results:
    """The scheduler gives a dead worker's tasks to another."""
    try:
        from distributed import Client, KilledWorker, as_completed
    except ImportError:
        raise InputError("--scheduler needs Dask; install rhosvd's cluster extra") from None
    try:
        client = Client(address, timeout=_CONNECT_SECONDS)
    except OSError:
        raise InputError(f"no Dask scheduler answers at {address}") from None
    with client:
        if not quiet and not client.nthreads():  # as when SLURM has yet to start them
            print(f"waiting for workers to join {address}", file=sys.stderr)
        futures = client.map(_on_one_thread, tasks, pure=False)
        indices = {future.key: index for index, future in enumerate(futures)}
        for future in as_completed(futures):
            if future.cancelled():
                raise InputError(f"lost the Dask scheduler at {address}; rerun to finish")
            error = future.exception()
            if isinstance(error, KilledWorker):
                error = InputError("every worker that took it died, perhaps for lack of memory")
            yield indices[future.key], error or future.result()


def _on_one_thread(task: Task) -> Any:
    os.environ.setdefault(THREADS_VARIABLE, "1")  # Dask already runs a task on each core
    return task()
