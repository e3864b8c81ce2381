"""Running the stages before and after the model on threads, with bounded queues between."""

from __future__ import annotations

import threading
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing, suppress
from functools import partial
from queue import Empty, SimpleQueue
from typing import Generic, TypeVar

T = TypeVar("T")
R = TypeVar("R")


class ReadAhead(Generic[T]):
    """Runs a generator on a thread, from now on, at most `depth` items ahead of the reader.

    With a `timeout` in seconds, a longer wait for an item raises TimeoutError.
    """

    def __init__(self, items: Generator[T], depth: int, *, timeout: float | None = None) -> None:
        self._queue: SimpleQueue[tuple[T] | BaseException | None] = SimpleQueue()
        self._room = threading.Semaphore(depth)
        self._timeout = timeout
        self._closed = False
        # A daemon, since a read from a pipe or a camera cannot be cancelled.
        self._thread = threading.Thread(target=self._fill, args=(items,), daemon=True)
        self._thread.start()

    def __iter__(self) -> Iterator[T]:
        wait = None if self._timeout is None or self._timeout > 1e6 else self._timeout  # or inf
        while True:
            try:
                entry = self._queue.get(timeout=wait)
            except Empty:
                raise TimeoutError from None
            if entry is None:
                return
            if isinstance(entry, BaseException):
                raise entry
            self._room.release()
            yield entry[0]

    def close(self) -> None:
        """Stop the generator. One that can stall is given only a moment."""
        self._closed = True
        self._room.release()
        self._thread.join(None if self._timeout is None else 0.25)
        with suppress(Empty):
            while True:
                self._queue.get_nowait()

    def _fill(self, items: Generator[T]) -> None:
        try:
            with closing(items):
                for item in items:
                    self._queue.put((item,))
                    self._room.acquire()
                    if self._closed:
                        return
        except BaseException as error:
            self._queue.put(error)
        else:
            self._queue.put(None)


class WriteBehind(Generic[T]):
    """Calls `write` on a thread, in order, at most `depth` items behind; with 0, at once.

    After a failure it writes nothing more, and the next call raises the error.
    """

    def __init__(self, write: Callable[[T], None], depth: int) -> None:
        self._write, self._depth = write, depth
        self._pool = ThreadPoolExecutor(1)
        self._pending: deque[Future[None]] = deque()
        self._failed = False

    def put(self, item: T) -> None:
        if self._depth == 0:
            self._write(item)
            return
        self._pending.append(self._pool.submit(self._attempt, item))
        while self._pending and (len(self._pending) > self._depth or self._pending[0].done()):
            self._pending.popleft().result()

    def wait(self) -> None:
        """Until all is written."""
        while self._pending:
            self._pending.popleft().result()

    def close(self) -> None:
        self._pool.shutdown()
        self.wait()

    def _attempt(self, item: T) -> None:
        if not self._failed:
            self._failed = True
            self._write(item)
            self._failed = False


def computed_ahead(
    function: Callable[[T], R], items: Iterable[T], threads: int
) -> Generator[Callable[[], R]]:
    """For each item in order, a call that gives `function`'s result or raises its error."""
    if threads == 1:
        yield from (partial(function, item) for item in items)
        return
    pending: deque[Future[R]] = deque()
    with ThreadPoolExecutor(threads) as pool:
        for item in items:
            pending.append(pool.submit(function, item))
            if len(pending) > threads:
                yield pending.popleft().result
        yield from (future.result for future in pending)


def batched(items: Iterable[T], size: int) -> Generator[list[T]]:
    """Lists of `size` items. If `items` fails, those read before the failure still come out."""
    batch: list[T] = []
    try:
        for item in items:
            batch.append(item)
            if len(batch) == size:
                yield batch
                batch = []
    except Exception:
        if batch:
            yield batch
        raise
    if batch:
        yield batch
