"""Jobs that run side by side, go on past failures, and end in a summary."""

import sys
from collections import Counter
from collections.abc import Sequence
from contextlib import closing
from dataclasses import replace
from functools import partial
from itertools import chain, repeat
from pathlib import Path
from typing import Any, TypeVar

from _appkit.batches import workers
from _appkit.batches.attempts import Result, attempt, failure, flushed
from _appkit.batches.clashes import find_clashes
from _appkit.errors import InputError
from _appkit.jobs import Job, show
from _appkit.progress import progress_bar
from _appkit.tree import absolute

_GROUP = 100  # brief jobs
_T = TypeVar("_T", bound="Tally")


class Tally:
    """Runs jobs that write nothing. On leaving, prints a summary, and exits with 1 on a failure."""

    def __init__(self, *, as_json: bool = False, quiet: bool = False) -> None:
        self.as_json, self.quiet = as_json, quiet
        self.results: list[dict[str, Any]] = []  # as --json prints them
        self.notes: list[str] = []  # lines of the summary

    def __enter__(self: _T) -> _T:
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        if not self.quiet and (kind is None or self.notes):
            line = ", ".join(f"{count} {status}" for status, count in self.totals().items())
            print(line, *self.notes, sep="\n", file=sys.stderr if self.as_json else sys.stdout)
        if kind is None and self.failures():
            raise SystemExit(1)

    def totals(self) -> dict[str, int]:
        counts = Counter(each["status"] for each in self.results)
        return {status: counts[status] for status in ("done", "skipped", "failed")}

    def failures(self) -> list[dict[str, Any]]:
        return [each for each in self.results if each["status"] == "failed"]

    def fail(self, path: Path, message: str) -> None:
        """Report a fault that no job found."""
        self._show(path, failure(path, InputError(message)))

    def run(
        self, jobs: Sequence[Job], *, scheduler: str | None = None, parallel: bool = True
    ) -> None:
        """`parallel` is False for a device that serves one process at a time."""
        clashes = find_clashes(jobs)
        groups = _group([job for index, job in enumerate(jobs) if index not in clashes])
        tasks = [
            partial(_in_order, [self._task(_absolute(job)) for job in each]) for each in groups
        ]
        followers = {index for index, group in enumerate(groups) if group[0].follows and index}
        if scheduler:
            results = workers.on_cluster(tasks, scheduler, followers, quiet=self.quiet)
        elif parallel:
            results = workers.in_processes(tasks, followers, quiet=self.quiet)
        else:
            results = workers.in_turn(tasks)
        ended = (
            pair
            for index, got in results
            for pair in zip(
                groups[index], repeat(got) if isinstance(got, Exception) else got, strict=False
            )
        )
        with closing(results), progress_bar("files", len(jobs), "file", quiet=self.quiet) as bar:
            for job, result in chain(((jobs[i], error) for i, error in clashes.items()), ended):
                if isinstance(result, Exception):
                    result = failure(job.source, result)
                result = self._finish(job, result)
                bar.clear()
                self._show(job.source, result)
                bar.update()

    def _task(self, job: Job) -> workers.Task:
        return partial(attempt, job, None, None, False)

    def _finish(self, job: Job, result: Result) -> Result:
        return result

    def _show(self, source: Path, result: Result) -> None:
        fields = {"input": str(source), **result.outcome.fields, "status": result.status}
        self.results.append(fields)
        if result.status == "failed":
            print(f"error: {fields['error']}", file=sys.stderr)
        show(replace(result.outcome, fields=fields), as_json=self.as_json, quiet=self.quiet)


def _group(jobs: Sequence[Job]) -> list[list[Job]]:
    """Brief jobs go to a worker together, and each of the others alone."""
    groups = [[job] for job in jobs if not job.is_brief]
    brief = [job for job in jobs if job.is_brief]
    return groups + [brief[start : start + _GROUP] for start in range(0, len(brief), _GROUP)]


def _in_order(tasks: Sequence[workers.Task]) -> list[Result]:
    return flushed([task() for task in tasks])


def _absolute(job: Job) -> Job:
    """A cluster's workers have working folders of their own."""
    return replace(
        job,
        source=job.source.absolute(),
        target=job.target and absolute(job.target),
        inputs=tuple(path.absolute() for path in job.inputs),
        files=tuple(path.absolute() for path in job.files),
    )
