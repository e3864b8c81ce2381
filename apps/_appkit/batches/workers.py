"""Where a batch's tasks run: here, in a process for each core, or on a Dask cluster.

Each runner yields `(index, result)` as tasks end. A task whose process died gives an exception
as its result. The tasks whose indices are in `followers` each wait for the one before to end.
"""

import multiprocessing
import os
import signal
import sys
import threading
from collections import deque
from collections.abc import Callable, Generator, Sequence, Set
from contextlib import suppress
from multiprocessing import resource_tracker
from multiprocessing.connection import Connection, wait
from multiprocessing.process import BaseProcess
from typing import Any, cast

from _appkit.errors import InputError
from _appkit.process import prepare_process
from accel.cores import THREADS_VARIABLE, core_count

Task = Callable[[], Any]
Results = Generator[tuple[int, Any], None, None]

_CONNECT_SECONDS = 10
_CLOSING_SECONDS = 5
_THREAD_VARIABLES = (
    THREADS_VARIABLE,
    "MKL_NUM_THREADS",
    "OMP_NUM_THREADS",
    "OPENBLAS_NUM_THREADS",
    "OPENCV_FOR_THREADS_NUM",
    "VECLIB_MAXIMUM_THREADS",
)


def in_turn(tasks: Sequence[Task]) -> Results:
    yield from enumerate(task() for task in tasks)


def in_processes(
    tasks: Sequence[Task], followers: Set[int] = frozenset(), *, quiet: bool
) -> Results:
    """A crash costs one task and no more. The workers are ended when the results are closed."""
    ready = deque(index for index in range(len(tasks)) if index not in followers)
    count = min(core_count(), len(ready))
    if count <= 1:
        yield from in_turn(tasks)
        return
    processes: list[BaseProcess] = []
    running: dict[Any, int] = {}  # a worker's pipe to the index of its task

    def feed(pipe: Connection | None) -> None:
        if ready:
            pipe = pipe or _start_worker(processes, core_count() // count, quiet)
            running[pipe] = ready.popleft()
            with suppress(OSError):  # it has died, as reading will tell
                pipe.send(tasks[running[pipe]])

    try:
        for _ in range(count):
            feed(None)
        while running:
            for pipe in cast(list[Connection], wait(running)):
                index = running.pop(pipe)
                try:
                    result = pipe.recv()
                except (EOFError, OSError):
                    result = InputError("its process was killed, perhaps for lack of memory")
                if index + 1 in followers:
                    ready.appendleft(index + 1)
                feed(None if isinstance(result, Exception) else pipe)
                yield index, result
    finally:
        for process in processes:
            process.terminate()  # a task that takes the signal may close its files
        for process in processes:
            process.join(_CLOSING_SECONDS)
            process.kill()
            process.join()


def _start_worker(processes: list[BaseProcess], threads: int, quiet: bool) -> Connection:
    """It inherits a mask that blocks Ctrl-C, so it never sees one, even while Python starts."""
    context = multiprocessing.get_context("spawn")
    ours, theirs = context.Pipe()
    process = context.Process(target=_serve, args=(theirs, threads, quiet), daemon=True)
    resource_tracker.ensure_running()  # or else `start` would, and that unblocks the signal
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
    try:
        with theirs:
            process.start()
        processes.append(process)
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)
    return ours


def _serve(pipe: Connection, threads: int, quiet: bool) -> None:
    os.environ.update(dict.fromkeys(_THREAD_VARIABLES, str(threads)))
    prepare_process(quiet=quiet)
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    with suppress(EOFError, ConnectionError, KeyboardInterrupt):
        while True:
            pipe.send(pipe.recv()())


def _exit_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)


def on_cluster(
    tasks: Sequence[Task], address: str, followers: Set[int] = frozenset(), *, quiet: bool
) -> Results:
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
        ready = [index for index in range(len(tasks)) if index not in followers]
        futures = client.map(_on_one_thread, [tasks[index] for index in ready], pure=False)
        indices = {future.key: index for index, future in zip(ready, futures, strict=True)}
        for future in (ending := as_completed(futures)):
            if future.cancelled():
                raise InputError(f"lost the Dask scheduler at {address}; rerun to finish")
            if (index := indices[future.key] + 1) in followers:
                follower = client.submit(_on_one_thread, tasks[index], pure=False)
                indices[follower.key] = index
                ending.add(follower)
            error = future.exception()
            if isinstance(error, KilledWorker):
                error = InputError("every worker that took it died, perhaps for lack of memory")
            yield indices[future.key], error or future.result()


def _on_one_thread(task: Task) -> Any:
    os.environ.setdefault(THREADS_VARIABLE, "1")  # Dask already runs a task on each core
    return task()
